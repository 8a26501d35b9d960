"""What is shown of a comparison, as tables of plain text for a terminal or the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest

from insitu._compare.request import ONE_SHOT_BEST
from insitu._compare.results import Results
from insitu._compare.rows import Row
from insitu._compare.summary import STEPS, ratio_of, step_costs, steps_by_program
from insitu.rules.options import CRITERIA

_NOTHING = "-"
_MOST_MISSES = 3  # of one strategy
_GAP_NOTES = (
    "failed: it or the optimum has no cost. unchecked: counted, but neither proved nor verified.",
    "of zero: misses where the optimum is 0. worst ratio: the highest among the other misses.",
    "waste: (cost - optimum) / the larger of the two, so 0 for a tie and 100% for a miss of zero.",
    "In the mean and the median, a failed or wrong output is 100% waste and an infinite ratio.",
    "The worst ratio and the totals are over the programs that are counted.",
)
_PEAK_NOTE = "peak: with each output freed afterwards. Under --dealloc, insitu plans for it."
_BEATEN_NOTE = (
    "ratio below 1: other tools need not keep to --results-owned, --keep-arguments or "
    "tf.aliasing_output, and the row optimal is the best found among insitu's own moves."
)
_SHARE_NOTE = (
    "mean share: the arithmetic mean of each program's cost over that of its dearest step."
)


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # the leading columns that hold words. The others hold figures
    notes: Sequence[str] = ()


def tables(comparison: Results) -> list[Table]:
    many = len(programs_of(comparison)) > 1
    gaps = [gap_table(comparison)] if many and comparison.gaps else []
    return [strategy_table(comparison), *extra_tables(comparison), *gaps, *part_tables(comparison)]


def programs_of(comparison: Results) -> list[str]:
    return list(dict.fromkeys(row.program for row in comparison.rows))


def series_of(comparison: Results, series: str) -> list[Row]:
    return [row for row in comparison.rows if row.series == series]


def strategy_table(comparison: Results) -> Table:
    many = len(programs_of(comparison)) > 1
    labels = ["program"] * many + ["strategy", "status"]
    found = series_of(comparison, "strategies")
    costs = list(dict.fromkeys(name for row in found for name in row.prices))
    rows = [
        [
            *[row.program] * many,
            row.strategy,
            row.status,
            *_figures(row, CRITERIA),
            *(_NOTHING if (x := row.prices.get(name)) is None else f"{x:,.9g}" for name in costs),
            ratio_text(row.ratio),
            f"{row.seconds:.2f}",
            _NOTHING if row.search_seconds is None else f"{row.search_seconds:.2f}",
            row.verdict if row.cost else _NOTHING,
        ]
        for row in found
    ]
    best = [row for row in found if row.strategy == ONE_SHOT_BEST and row.pipeline and row.cost]
    notes = [f"{ONE_SHOT_BEST}{f' on {row.program}' * many}: {row.pipeline}" for row in best]
    notes += [_PEAK_NOTE] * ("peak" not in comparison.objective)
    notes += [_BEATEN_NOTE] * any(row.ratio is not None and row.ratio < 1 for row in found)
    headings = [*labels, *CRITERIA, *costs, "ratio", "seconds", "search", "verdict"]
    return Table("", headings, rows, len(labels), notes)


def gap_table(comparison: Results) -> Table:
    rows = [
        [
            gap.strategy,
            *map(number, (gap.failed + gap.no_optimum, gap.wrong, gap.programs, gap.unchecked)),
            *map(number, (gap.tied, gap.missed, gap.unbounded, gap.beaten)),
            _NOTHING if gap.overall_mean_waste is None else f"{gap.overall_mean_waste:.1%}",
            *map(ratio_text, (gap.overall_median_ratio, gap.worst_ratio, gap.total_ratio)),
            *map(number, (gap.total, gap.optimum)),
        ]
        for gap in comparison.gaps
    ]
    best = [row for row in series_of(comparison, "strategies") if row.strategy == "optimal"]
    statuses = Counter("wrong" if row.verdict == "wrong" else row.status for row in best)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    headings = ["strategy", "failed", "wrong", "counted", "unchecked", "tied", "missed", "of zero"]
    headings += ["beaten", "mean waste", "median ratio", "worst ratio", "total ratio"]
    title = f"Gaps in {comparison.objective[0]} over {len(best)} programs ({counts})"
    return Table(title, [*headings, "total", "optimum"], rows, notes=_GAP_NOTES)


def part_tables(comparison: Results) -> Iterator[Table]:
    criterion, steps = comparison.objective[0], steps_by_program(comparison.rows)
    if not steps:
        return
    parts, counted = comparison.parts, step_costs(comparison.rows, criterion)
    others = [name for name in ("moved", "peak") if name != criterion]
    many = len(steps) > 1
    cells = [
        [
            part.step,
            STEPS[part.step],
            *map(number, (part.totals[criterion], part.saved)),
            *[f"{part.mean_share:.1%}", number(part.better), number(part.worse)] * many,
            *(number(part.totals[name]) for name in others),
        ]
        for part in parts
    ]
    headings = ["step", "adds", criterion, "saves", *["mean share", "better", "worse"] * many]
    notes = [_SHARE_NOTE] * many
    if left := len(steps) - len(counted):
        notes.append(f"Left out, as a step failed or was wrong: {left} of {len(steps)} programs.")
    rows = (row for program in counted for row in steps[program].values())
    if unproved := sum(r.strategy.startswith("optimal") and r.status != "optimal" for r in rows):
        notes.append(f"Feasible, and not proved optimal: {unproved} of the solver's rows.")
    scope = f", summed over {len(counted)} programs" * many
    yield Table(f"Where the gap comes from{scope}", [*headings, *others], cells, 2, notes)
    if many:
        cells = [
            [program, *(_step_cell(row, criterion) for row in each.values())]
            for program, each in steps.items()
        ]
        yield Table(f"The {criterion} of each program at each step", ["program", *STEPS], cells)


def _step_cell(row: Row, criterion: str) -> str:
    if (amount := row.counted(criterion)) is not None:
        return number(amount)
    return "wrong" if row.cost else row.status


def worst_table(comparison: Results) -> Table:
    criterion = comparison.objective[0]
    misses: dict[str, list[tuple[float, float, Row]]] = {
        gap.strategy: [] for gap in comparison.gaps
    }
    for row in series_of(comparison, "strategies"):
        if row.cost and row.optimum is not None and row.cost[criterion] > row.optimum:
            misses[row.strategy].append((row.cost[criterion], row.optimum, row))
    cells = [
        [row.strategy, row.program, number(amount), number(optimum), ratio_text(row.ratio)]
        for each in misses.values()
        for amount, optimum, row in nlargest(_MOST_MISSES, each, lambda miss: miss[0] - miss[1])
    ]
    headings = ["strategy", "program", criterion, "optimum", "ratio"]
    return Table("Where each strategy loses most", headings, cells, 2)


def extra_tables(comparison: Results) -> Iterator[Table]:
    if rows := series_of(comparison, "moves"):
        yield from _move_tables(rows, comparison.objective[:2])
    if rows := series_of(comparison, "trade-off"):
        many = len(programs_of(comparison)) > 1
        criteria = ("traffic", "peak", "copied", "refilled", "allocated")
        cells = [[*[r.program] * many, r.status, *_figures(r, criteria), r.verdict] for r in rows]
        headings = ["program"] * many + ["status", *criteria, "verdict"]
        yield Table("Traffic against peak, with buffers freed", headings, cells, 1 + many)
    if rows := series_of(comparison, "work-trade-off"):
        yield _work_table(rows, many=len(programs_of(comparison)) > 1)


def extra_work(rows: Sequence[Row]) -> list[float | None]:
    """For each row, a fraction of the work of its program's first row, which makes no trades."""
    plain = {row.program: row.counted("work") for row in reversed(rows)}
    pairs = ((row.counted("work"), plain[row.program]) for row in rows)
    return [
        None if work is None or base is None else ratio_of(work, base) - 1 for work, base in pairs
    ]


def _work_table(rows: Sequence[Row], *, many: bool) -> Table:
    cells = [
        [
            *[row.program] * many,
            row.strategy,
            _NOTHING if row.memory_limit is None else number(row.memory_limit),
            *_figures(row, ("peak", "work")),
            _NOTHING if extra is None else f"{extra:.1%}",
            row.verdict if row.cost else row.status.replace("failed", "no fit"),
        ]
        for row, extra in zip(rows, extra_work(rows), strict=True)
    ]
    headings = ["program"] * many + ["strategy", "limit", "peak", "work", "extra work", "verdict"]
    return Table("Work against peak, with ops run again or in slices", headings, cells, 1 + many)


def problems(comparison: Results) -> list[str]:
    """Each message once for a program, with the strategies that it concerns."""
    stopped: dict[tuple[str, str], list[str]] = {}
    for row in comparison.rows:
        if row.message:
            marked = f" ({row.verdict})" * (row.verdict in ("wrong", "undecided"))
            stopped.setdefault((row.program, row.message), []).append(row.strategy + marked)
    lines = []
    for (program, message), names in stopped.items():
        located = message if message.startswith(f"{program}:") else f"{program}: {message}"
        stops = f"  for {', '.join(dict.fromkeys(names))}"
        lines.append("\n".join(map(printable, [*located.split("\n"), stops])))
    return lines


def printable(text: str) -> str:
    """A name must not steer the terminal, or spoil a figure's XML."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def ratio_text(ratio: float | None) -> str:
    if ratio is None:
        return _NOTHING
    return f"{ratio:,.2f}" if ratio < 1e6 else f"{ratio:.1e}"


def _move_tables(rows: Sequence[Row], criteria: Sequence[str]) -> Iterator[Table]:
    """Totals, over the programs that have a right output in every row."""
    spoiled = {row.program for row in rows if row.counted(criteria[0]) is None}
    totals: dict[tuple[str, tuple[str, ...]], dict[str, float]] = {}
    for row in rows:
        total = totals.setdefault((row.strategy, _offered(row)), dict.fromkeys(criteria, 0))
        for name in criteria if row.program not in spoiled else ():
            total[name] += row.counted(name) or 0
    count = len({row.program for row in rows} - spoiled)
    scope = "" if count == 1 and not spoiled else f", summed over {count} programs"
    unproved = sum(row.strategy == "optimal" and row.status == "feasible" for row in rows)
    caveat = f" ({unproved} of the optima are unproved)" if unproved else ""
    every = max(map(_offered, rows), key=len)

    def saved(fewer: tuple[str, ...], more: tuple[str, ...]) -> list[str]:
        before, after = totals["optimal", fewer], totals["optimal", more]
        return [number(before[name] - after[name]) for name in criteria]

    cells = [
        [move, *saved((), (move,)), *saved(tuple(m for m in every if m != move), every)]
        for move in every
    ]
    headings = [f"{name} {when}" for when in ("alone", "with the rest") for name in criteria]
    yield Table(f"What each move saves the optimum{scope}{caveat}", ["move", *headings], cells)

    cells = [
        [name, *(number(totals[name, moves][c]) for moves in ((), every) for c in criteria)]
        for name in dict.fromkeys(row.strategy for row in rows)
    ]
    headings = [f"{name} {when}" for when in ("in place only", "with moves") for name in criteria]
    yield Table(f"Each strategy without and with the moves{scope}", ["strategy", *headings], cells)


def _offered(row: Row) -> tuple[str, ...]:
    return *row.moves[1:], *row.allow


def _figures(row: Row, criteria: Sequence[str]) -> list[str]:
    return [number(row.cost[name]) if row.cost else _NOTHING for name in criteria]


def number(amount: float) -> str:
    """A count is a fraction where a branch is taken only part of the time."""
    return f"{int(amount):,}" if amount == int(amount) else f"{amount:,.3f}".rstrip("0")
