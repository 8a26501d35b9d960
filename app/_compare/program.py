"""The rows of one program. The work is done in a sandbox, so that every failure becomes a row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from insitu import _sandbox
from insitu._compare import peer, runs
from insitu._compare.details import Detail
from insitu._compare.judge import Answer, Verdict
from insitu._compare.request import ONE_SHOT, ONE_SHOT_BEST, PEERS, Request, on_the_heap
from insitu._compare.rows import Row
from insitu._compare.runs import File
from insitu._compare.summary import STEPS, ratio_of
from insitu._provenance import insitu_version
from insitu.rules.options import GREEDY_ORDERS, LIBERTIES, TRADING, EveryMove, Options

_TRADE_OFF_STEPS = 16  # at most, from the peak of the least traffic down to the lowest
_WORK_STEPS = 6  # limits, from the lowest peak without trades down to the lowest with them
_GRACE_SECONDS = 5  # for the sandbox to stop a tool that is out of time

Answers = tuple[list[Row], dict[str, Detail]]
Run = Callable[[File, Request, Row], Iterator[Answer]]
Producer = Callable[[Sequence[Row]], Callable[[], Iterator[Answer]]]  # given the rows still wanted


def compare_program(run: str, request: Request, file: File, known: Sequence[Row] = ()) -> Answers:
    """If some rows are `known` from an earlier run, only the parts of the gap are added to them."""
    contest = Contest(run, request, file)
    rows = list(known) or contest.rows()
    return rows + (contest.parts() if request.parts else []), contest.details


class Contest:
    """One program, and those who bufferize it."""

    def __init__(self, run: str, request: Request, file: File) -> None:
        self._run, self._request, self._file = run, request, file
        # The default objective depends on other options, and must not change with them here.
        self._options = replace(request.options, objective=request.options.criteria)
        self._solved: dict[tuple[Options, bool, str], Row] = {}
        self.details: dict[str, Detail] = {}

    def rows(self) -> list[Row]:
        request = self._request
        ours = [name for name in request.strategies if name not in PEERS]
        rows = self._solve(ours, detailed=request.detailed)
        rows += [self.row(name) for name in PEERS if name in request.strategies]
        rows += [self.row(name) for name in request.names if name not in request.strategies]
        rows = self._against(rows[0], rows, "strategies")
        if request.each_move and rows[0].cost:
            rows += self._each_move(ours)
        if request.trade_off and rows[0].cost:
            rows += self._trade_off() + self._work_trade_off(ours)
        return rows

    def row(self, name: str) -> Row:
        """Of one contender, not yet set against the optimum."""
        request = self._request
        if name == ONE_SHOT:
            return self._default_pipeline
        if name == ONE_SHOT_BEST:
            return self._best_pipeline[1]
        if name in request.strategies:
            return self._solve([name])[0]
        if (command := request.tools.get(name)) is not None:
            blank = replace(self._blank(name), pipeline=command if command != name else "")
            return self._foreign(blank, request, runs.tool, _GRACE_SECONDS)
        return self._one(self._blank(name, request.options), request, runs.contender)

    def parts(self) -> list[Row]:
        """A row for each of the steps from One-Shot's default to the optimum with liberties."""
        pipeline, best = self._best_pipeline
        options = replace(self._options, moves=("inplace",), allow=(), strategy="optimal")
        plain = replace(on_the_heap(options), dealloc=False)
        request = replace(self._request, options=plain, detailed=False)
        blank = replace(self._blank("optimal", options), pipeline=pipeline.with_analysis("optimal"))
        in_place = self._foreign(blank, request, partial(runs.in_one_shots_place, pipeline))
        optimum, *orders = self._solve(["optimal", *peer.ORDERS], allow=())
        greedy = min(orders, key=self._rank)
        greedy = replace(greedy, pipeline=greedy.strategy)
        (free,) = self._solve(["optimal"], allow=self._options.allow or LIBERTIES)
        rows = [self._default_pipeline, best, in_place, greedy, optimum, free]
        named = [replace(row, strategy=step) for row, step in zip(rows, STEPS, strict=True)]
        return self._against(optimum, named, "parts")

    def _solve(self, names: Sequence[str], *, detailed: bool = False, **changes: Any) -> list[Row]:
        options = replace(self._options, **changes)
        request = replace(self._request, options=options, detailed=detailed)
        key = options, isinstance(options.moves, EveryMove)
        blanks = [self._blank(n, options) for n in names if (*key, n) not in self._solved]
        solve = partial(runs.strategies, self._file, request)
        rows = self._guarded(blanks, lambda left: partial(solve, left), detailed=detailed)
        self._solved.update(((*key, row.strategy), row) for row in rows)
        return [self._solved[*key, name] for name in names]

    @cached_property
    def _default_pipeline(self) -> Row:
        return self._one_shot(ONE_SHOT, peer.Pipeline())

    @cached_property
    def _best_pipeline(self) -> tuple[peer.Pipeline, Row]:
        """The cheapest that is not wrong. If all are, the cheapest."""
        pipelines = {str(pipeline): pipeline for pipeline in peer.pipelines(self._options)}
        blanks = [replace(self._blank(ONE_SHOT_BEST), pipeline=name) for name in pipelines]
        survey = partial(runs.survey, self._file, self._options)
        tried = self._guarded(blanks, lambda left: partial(survey, left), is_survey=True)
        found = []
        for candidate in sorted((row for row in tried if row.cost), key=self._rank):
            pipeline = pipelines[candidate.pipeline]
            found.append((pipeline, row := self._one_shot(ONE_SHOT_BEST, pipeline)))
            if row.cost and row.verdict != "wrong":
                if lost := sum(each.status in ("timeout", "crashed") for each in tried):
                    note = f"{lost} of the {len(tried)} pipelines crashed or ran out of time"
                    row = replace(row, message="\n".join(filter(None, [row.message, note])))
                return pipeline, row
        self.details.pop(ONE_SHOT_BEST, None)  # they are those of the last that was tried
        return found[0] if found else (peer.Pipeline(), replace(tried[0], pipeline=""))

    def _one_shot(self, name: str, pipeline: peer.Pipeline) -> Row:
        blank = replace(self._blank(name), pipeline=str(pipeline))
        return self._foreign(blank, self._request, partial(runs.one_shot, pipeline))

    def _each_move(self, names: Sequence[str]) -> list[Row]:
        """Every strategy with no move and with all, and the optimum with or without each."""
        (known,) = _sandbox.stream(
            self._run, self._request.timeout, partial(runs.moves, self._options)
        )
        moves, liberties = known[1:], self._options.allow
        every = (*moves, *liberties)
        without = [tuple(other for other in every if other != one) for one in every]
        rows: list[Row] = []
        for offered in dict.fromkeys([(), *((one,) for one in every), *without, every]):
            found = self._solve(
                names if offered in ((), every) else names[:1],
                moves=("inplace", *(move for move in moves if move in offered)),
                allow=tuple(liberty for liberty in liberties if liberty in offered),
            )
            rows += self._against(found[0], found, "moves")
        return rows

    def _trade_off(self) -> list[Row]:
        """Plans that no other beats in both traffic and peak, from the least traffic upwards."""
        allow = tuple(name for name in self._options.allow if name not in TRADING)

        def best(*objective: str, limit: int | None = None) -> Row:
            (row,) = self._solve(
                ["optimal"], dealloc=True, objective=objective, memory_limit=limit, allow=allow
            )
            return replace(row, series="trade-off")

        rows, lowest = [best("traffic", "peak")], best("peak", "traffic")
        if rows[0].cost and lowest.cost:
            step = max((rows[0].cost.peak - lowest.cost.peak) // _TRADE_OFF_STEPS, 1)
            limit = rows[0].cost.peak - step
            while limit > lowest.cost.peak:
                rows.append(found := best("traffic", "peak", limit=limit))
                limit = min(found.cost.peak if found.cost else limit, limit) - step
        return _undominated([*rows, lowest])

    def _work_trade_off(self, names: Sequence[str]) -> list[Row]:
        """The work that `optimal` and a greedy strategy need for ever lower limits."""
        given = self._options
        plain = tuple(name for name in given.allow if name not in TRADING)
        allow = (*plain, *TRADING) if plain == given.allow else given.allow
        greedy = next((name for name in names if name in GREEDY_ORDERS), GREEDY_ORDERS[0])
        solve = partial(self._solve, dealloc=True, objective=("peak", "traffic"), memory_limit=None)
        (first,) = solve(["optimal"], allow=plain)
        (last,) = solve(["optimal"], allow=allow, extra_work=given.extra_work or 1)
        high, low = first.counted("peak"), last.counted("peak")
        if high is None or low is None or low >= high:
            return [replace(last, series="work-trade-off")] if high and low is None else []
        rows, limit = [first], int(high)
        for step in range(1, _WORK_STEPS + 1):
            aim = round(high * (max(low, 1) / high) ** (step / _WORK_STEPS))
            if aim < limit:
                both = ["optimal", greedy]
                found = solve(both, allow=allow, objective=("moved", "peak"), memory_limit=aim)
                # To miss a limit is a result here, and no trouble to report.
                rows += [replace(r, message="") if r.status == "failed" else r for r in found]
                limit = max((row.cost.peak for row in found if row.cost), default=aim)
        return [replace(row, series="work-trade-off") for row in rows]

    def _blank(self, strategy: str, options: Options | None = None) -> Row:
        row = Row(
            program=self._file.name, strategy=strategy, status="", insitu_version=insitu_version()
        )
        if options is None:
            return row
        limit = options.memory_limit
        return replace(row, moves=options.moves, allow=options.allow, memory_limit=limit)

    def _rank(self, row: Row) -> tuple[bool, list[float]]:
        amounts = [row.counted(criterion) for criterion in self._options.criteria]
        return None in amounts, [amount or 0 for amount in amounts]

    def _against(self, best: Row, rows: Sequence[Row], series: str) -> list[Row]:
        criterion, found = self._options.criteria[0], []
        for row in rows:
            amount, optimum = row.counted(criterion), best.counted(criterion)
            if amount is not None and optimum is not None:
                row = replace(row, optimum=optimum, ratio=ratio_of(amount, optimum))
            found.append(replace(row, series=series))
        return found

    def _foreign(self, blank: Row, request: Request, run: Run, grace: float = 0) -> Row:
        """MLIR's `optimize-allocation-liveness` crashes on some calls in loops."""
        row = self._one(blank, request, run, grace)
        if row.status == "crashed":
            return self._one(blank, replace(request, trusts_mlir=False), run, grace)
        return row

    def _one(self, blank: Row, request: Request, run: Run, grace: float = 0) -> Row:
        produce = partial(run, self._file, request, blank)
        return self._guarded([blank], lambda _: produce, grace, detailed=request.detailed)[0]

    def _guarded(
        self,
        blanks: Sequence[Row],
        producer: Producer,
        grace: float = 0,
        *,
        detailed: bool = False,
        is_survey: bool = False,
    ) -> list[Row]:
        """A death costs the row or verdict in hand, or all rows if it came in their shared work.

        In a survey, one pipeline that runs out of time speaks for the rest.
        """
        rows: list[Row] = []
        while left := blanks[len(rows) :]:
            is_shared, is_checking, seconds = True, False, self._request.timeout
            try:
                for answer in _sandbox.stream(self._run, seconds + grace, producer(left)):
                    is_shared = is_checking = False
                    if isinstance(answer, Row):
                        rows.append(answer)
                        is_checking = bool(answer.cost) and self._request.check and not is_survey
                    elif isinstance(answer, Verdict):
                        message = "\n".join(filter(None, [answer.reason, rows[-1].message]))
                        rows[-1] = replace(rows[-1], verdict=answer.word, message=message)
                    elif answer:
                        self.details[answer.strategy] = answer
            except _sandbox.Died as death:
                self._lose_details(rows if detailed else (), death.message)
                if is_checking:
                    reason = f"the check was cut off: {death.message}"
                    rows[-1] = replace(rows[-1], verdict="undecided", message=reason)
                    continue
                is_late = death.status == "timeout"
                lost = blanks[len(rows) :][: None if is_shared or (is_survey and is_late) else 1]
                rows += [
                    replace(
                        b, status=death.status, message=death.message, seconds=seconds * is_late
                    )
                    for b in lost
                ]
        return rows

    def _lose_details(self, rows: Sequence[Row], trouble: str) -> None:
        for row in rows:
            detail = self.details.get(row.strategy, Detail(strategy=row.strategy))
            if row.cost and detail.explanation is None and detail.audit is None:
                self.details[row.strategy] = replace(detail, trouble=trouble)


def _undominated(rows: Sequence[Row]) -> list[Row]:
    spoiled = [row for row in rows if row.counted("peak") is None]
    points = {(r.cost.traffic, r.cost.peak): r for r in rows[::-1] if r.cost and r not in spoiled}
    front: list[tuple[int, int]] = []
    for traffic, peak in sorted(points):
        if not front or peak < front[-1][1]:
            front.append((traffic, peak))
    return [points[point] for point in front] + spoiled
