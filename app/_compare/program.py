"""The rows of one program. The work is done in a sandbox, so that every failure becomes a row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from insitu._compare import runs, sandbox
from insitu._compare.details import Detail
from insitu._compare.results import Row, ratio_of
from insitu._compare.runs import Answer, File
from insitu.rules.options import STRATEGIES, Options

ONE_SHOT = "one-shot"
_TRADE_OFF_STEPS = 16  # at most, from the peak of the least traffic down to the lowest
_GRACE_SECONDS = 5  # for the sandbox to stop a tool that is out of time


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """What is asked of each program."""

    options: Options
    strategies: tuple[str, ...]  # `optimal` first
    tools: tuple[str, ...]
    each_move: bool
    trade_off: bool
    timeout: float
    detailed: bool = False


Answers = tuple[list[Row], dict[str, Detail]]


def compare_program(run: str, request: Request, file: File) -> Answers:
    return _Contest(run, request, file).answers()


class _Contest:
    def __init__(self, run: str, request: Request, file: File) -> None:
        self._run, self._request, self._file = run, request, file
        self._details: dict[str, Detail] = {}

    def answers(self) -> Answers:
        request, options = self._request, self._request.options
        ours = [name for name in request.strategies if name != ONE_SHOT]
        rows = self._solve(options, ours, "strategies")
        if ONE_SHOT in request.strategies:
            rows += self._one_shot()
        for command in request.tools:
            rows += self._tool(command)
        rows = _against_first(rows, options)
        if request.each_move and rows[0].cost:
            rows += self._each_move([name for name in ours if name in STRATEGIES], rows)
        if request.trade_off and rows[0].cost:
            rows += self._trade_off()
        return rows, self._details

    def _solve(self, options: Options, names: Sequence[str], series: str) -> list[Row]:
        blank = replace(self._blank(""), moves=options.moves, memory_limit=options.memory_limit)
        blanks = [replace(blank, strategy=name, series=series) for name in names]
        detailed = self._request.detailed and series == "strategies"
        solve = partial(runs.strategies, self._file, options, detailed=detailed)
        return self._guarded(blanks, lambda left: partial(solve, left))

    def _one_shot(self) -> list[Row]:
        blank, request = self._blank(ONE_SHOT), self._request
        produce = partial(runs.one_shot, self._file, request.options, blank)
        return self._guarded([blank], lambda _: partial(produce, detailed=request.detailed))

    def _tool(self, command: str) -> list[Row]:
        blank, request = self._blank(command), self._request
        produce = partial(runs.tool, self._file, request.options, blank, request.timeout)
        produce = partial(produce, detailed=request.detailed)
        return self._guarded([blank], lambda _: produce, _GRACE_SECONDS)

    def _blank(self, strategy: str) -> Row:
        return Row(program=self._file.name, strategy=strategy, status="")

    def _guarded(
        self,
        blanks: Sequence[Row],
        producer: Callable[[Sequence[Row]], Callable[[], Iterator[Answer]]],
        grace: float = 0,
    ) -> list[Row]:
        """A death costs the row in hand, or all that are left if it came in their shared work."""
        rows: list[Row] = []
        while left := blanks[len(rows) :]:
            is_shared, seconds = True, self._request.timeout
            try:
                for answer in sandbox.stream(self._run, seconds + grace, producer(left)):
                    is_shared = False
                    if isinstance(answer, Row):
                        rows.append(answer)
                    elif answer:
                        self._details[answer.strategy] = answer
            except sandbox.Died as death:
                self._lose_details(rows, death.message)
                spent = seconds if death.status == "timeout" else 0.0
                lost = left if is_shared else blanks[len(rows) :][:1]
                message = death.message
                rows += [
                    replace(b, status=death.status, message=message, seconds=spent) for b in lost
                ]
        return rows

    def _lose_details(self, rows: Sequence[Row], trouble: str) -> None:
        for row in rows:
            if self._request.detailed and row.series == "strategies" and row.cost:
                detail = self._details.get(row.strategy, Detail(strategy=row.strategy))
                if detail.explanation is None:
                    self._details[row.strategy] = replace(detail, trouble=trouble)

    def _each_move(self, names: Sequence[str], known: Sequence[Row]) -> list[Row]:
        """Every strategy with no move and with all, and the optimum with or without each."""
        options = self._request.options
        new = options.moves[1:]
        alone = [("inplace", move) for move in new]
        without = [tuple(other for other in options.moves if other != move) for move in new]
        rows: list[Row] = []
        for moves in dict.fromkeys([("inplace",), *alone, *without]):
            if moves != options.moves:
                chosen = names if moves == ("inplace",) else names[:1]
                found = self._solve(replace(options, moves=moves), chosen, "moves")
                rows += _against_first(found, options)
        return rows + [replace(row, series="moves") for row in known if row.strategy in names]

    def _trade_off(self) -> list[Row]:
        """Plans that no other beats in both traffic and peak, from the least traffic upwards."""
        freeing = replace(self._request.options, dealloc=True, memory_limit=None)

        def best(*objective: str, limit: int | None = None) -> Row:
            options = replace(freeing, objective=objective, memory_limit=limit)
            return self._solve(options, ["optimal"], "trade-off")[0]

        rows, lowest = [best("traffic", "peak")], best("peak", "traffic")
        if rows[0].cost and lowest.cost:
            step = max((rows[0].cost.peak - lowest.cost.peak) // _TRADE_OFF_STEPS, 1)
            limit = rows[0].cost.peak - step
            while limit > lowest.cost.peak:
                rows.append(found := best("traffic", "peak", limit=limit))
                limit = min(found.cost.peak if found.cost else limit, limit) - step
        return _undominated([*rows, lowest])


def _against_first(rows: Sequence[Row], options: Options) -> list[Row]:
    if rows[0].cost is None:
        return list(rows)
    criterion = options.criteria[0]
    optimum = rows[0].cost[criterion]
    return [
        replace(row, optimum=optimum, ratio=ratio_of(row.cost[criterion], optimum))
        if row.cost
        else row
        for row in rows
    ]


def _undominated(rows: Sequence[Row]) -> list[Row]:
    points = {(row.cost.traffic, row.cost.peak): row for row in reversed(rows) if row.cost}
    front: list[tuple[int, int]] = []
    for traffic, peak in sorted(points):
        if not front or peak < front[-1][1]:
            front.append((traffic, peak))
    return [points[point] for point in front] + [row for row in rows if not row.cost]
