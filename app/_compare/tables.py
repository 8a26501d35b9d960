"""What is shown of a comparison, as tables of plain text for a terminal or the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest

from insitu._compare.results import Comparison, Row
from insitu.rules.options import CRITERIA

_NOTHING = "-"
_MOST_MISSES = 3  # of one strategy


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # the leading columns that hold words. The others hold figures


def tables(comparison: Comparison) -> list[Table]:
    many = len(programs_of(comparison)) > 1
    found = [strategy_table(comparison), *extra_tables(comparison)]
    return [*found, gap_table(comparison)] if many else found


def programs_of(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(row.program for row in comparison.rows))


def series_of(comparison: Comparison, series: str) -> list[Row]:
    return [row for row in comparison.rows if row.series == series]


def strategy_table(comparison: Comparison) -> Table:
    many = len(programs_of(comparison)) > 1
    labels = ["program"] * many + ["strategy", "status"]
    rows = [
        [
            *[row.program] * many,
            row.strategy,
            row.status,
            *_figures(row, CRITERIA),
            ratio_text(row.ratio),
            f"{row.seconds:.2f}",
        ]
        for row in series_of(comparison, "strategies")
    ]
    return Table("", [*labels, *CRITERIA, "ratio", "seconds"], rows, len(labels))


def gap_table(comparison: Comparison) -> Table:
    rows = [
        [gap.strategy]
        + [_number(n) for n in (gap.programs, gap.failed, gap.missed, gap.beaten, gap.unbounded)]
        + [ratio_text(gap.mean_ratio), ratio_text(gap.worst_ratio)]
        + [_number(gap.total), _number(gap.optimum)]
        for gap in comparison.gaps
    ]
    best = [row for row in series_of(comparison, "strategies") if row.strategy == "optimal"]
    statuses = ", ".join(f"{n} {s}" for s, n in Counter(r.status for r in best).most_common())
    headings = ["strategy", "programs", "failed", "missed", "beaten", "unbounded"]
    headings += ["mean ratio", "worst ratio", "total", "optimum"]
    title = f"Gaps in {comparison.objective[0]} over {len(best)} programs ({statuses})"
    return Table(title, headings, rows)


def worst_table(comparison: Comparison) -> Table:
    criterion = comparison.objective[0]
    misses: dict[str, list[tuple[int, int, Row]]] = {gap.strategy: [] for gap in comparison.gaps}
    for row in series_of(comparison, "strategies"):
        if row.cost and row.optimum is not None and row.cost[criterion] > row.optimum:
            misses[row.strategy].append((row.cost[criterion], row.optimum, row))
    cells = [
        [row.strategy, row.program, _number(amount), _number(optimum), ratio_text(row.ratio)]
        for each in misses.values()
        for amount, optimum, row in nlargest(_MOST_MISSES, each, lambda miss: miss[0] - miss[1])
    ]
    headings = ["strategy", "program", criterion, "optimum", "ratio"]
    return Table("Where each strategy loses most", headings, cells, 2)


def extra_tables(comparison: Comparison) -> Iterator[Table]:
    if rows := series_of(comparison, "moves"):
        yield from _move_tables(rows, comparison.objective[:2])
    if rows := series_of(comparison, "trade-off"):
        many = len(programs_of(comparison)) > 1
        criteria = ("traffic", "peak", "copied", "refilled", "allocated")
        cells = [[*[row.program] * many, row.status, *_figures(row, criteria)] for row in rows]
        headings = ["program"] * many + ["status", *criteria]
        yield Table("Traffic against peak, with buffers freed", headings, cells, 1 + many)


def problems(comparison: Comparison) -> list[str]:
    """Each message once for a program, with the strategies that it stopped."""
    stopped: dict[tuple[str, str], list[str]] = {}
    for row in comparison.rows:
        if row.message:
            stopped.setdefault((row.program, row.message), []).append(row.strategy)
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
    """Totals, over the programs that have a cost in every row."""
    spoiled = {row.program for row in rows if row.cost is None}
    totals: dict[tuple[str, tuple[str, ...]], Counter[str]] = {}
    for row in rows:
        total = totals.setdefault((row.strategy, row.moves), Counter())
        if row.cost and row.program not in spoiled:
            total.update({name: row.cost[name] for name in criteria})
    count = len({row.program for row in rows} - spoiled)
    scope = "" if count == 1 and not spoiled else f", summed over {count} programs"
    unproved = sum(row.strategy == "optimal" and row.status == "feasible" for row in rows)
    caveat = f" ({unproved} of the optima are unproved)" if unproved else ""
    none, every = ("inplace",), max((row.moves for row in rows), key=len)

    def saved(fewer: tuple[str, ...], more: tuple[str, ...]) -> list[str]:
        before, after = totals["optimal", fewer], totals["optimal", more]
        return [_number(before[name] - after[name]) for name in criteria]

    cells = [
        [move, *saved(none, (*none, move)), *saved(tuple(m for m in every if m != move), every)]
        for move in every[1:]
    ]
    headings = [f"{name} {when}" for when in ("alone", "with the rest") for name in criteria]
    yield Table(f"What each move saves the optimum{scope}{caveat}", ["move", *headings], cells)

    cells = [
        [name, *(_number(totals[name, moves][c]) for moves in (none, every) for c in criteria)]
        for name in dict.fromkeys(row.strategy for row in rows)
    ]
    headings = [f"{name} {when}" for when in ("in place only", "with moves") for name in criteria]
    yield Table(f"Each strategy without and with the moves{scope}", ["strategy", *headings], cells)


def _figures(row: Row, criteria: Sequence[str]) -> list[str]:
    return [_number(row.cost[name]) if row.cost else _NOTHING for name in criteria]


def _number(amount: int) -> str:
    return f"{amount:,}"
