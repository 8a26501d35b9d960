"""The rows of a comparison, their gaps, and the forms that other programs read."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import geometric_mean
from typing import Any

from insitu._compare.details import Detail
from insitu.rules.cost import Cost
from insitu.rules.options import CRITERIA

FORMAT_VERSION = 1
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """One strategy or tool on one program."""

    program: str
    strategy: str  # a strategy's name, `one-shot`, or a tool's command
    series: str = "strategies"  # or `moves`, or `trade-off`
    moves: tuple[str, ...] = ()  # empty for another tool
    memory_limit: int | None = None
    status: str  # optimal, feasible, measured (another tool's output), failed, crashed or timeout
    cost: Cost | None = None
    optimum: int | None = None  # what `optimal` costs in the first criterion, with the same moves
    ratio: float | None = None  # to that: infinite if only the optimum is zero
    seconds: float = 0.0
    message: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Gap:
    """How far one strategy is from `optimal`, over the programs that both have a cost for."""

    strategy: str
    programs: int
    failed: int  # programs that the strategy has no cost for
    missed: int  # programs on which it costs more
    beaten: int  # and less: the optimum is unproved, or a tool keeps to other rules
    unbounded: int  # misses where the optimum is zero
    mean_ratio: float | None  # geometric, over the other misses
    worst_ratio: float | None  # likewise
    total: int
    optimum: int


@dataclass(frozen=True, slots=True)
class Comparison:
    objective: tuple[str, ...]
    rows: tuple[Row, ...]
    # What the page shows of a single program, by strategy.
    _details: Mapping[str, Detail] = field(default_factory=dict, repr=False, compare=False)

    @property
    def gaps(self) -> tuple[Gap, ...]:
        """One for each strategy or tool but `optimal`, in the objective's first criterion."""
        by_strategy: dict[str, list[Row]] = {}
        for row in self.rows:
            if row.series == "strategies" and row.strategy != "optimal":
                by_strategy.setdefault(row.strategy, []).append(row)
        return tuple(_gap(name, rows, self.objective[0]) for name, rows in by_strategy.items())

    def to_json(self) -> str:
        document = {
            "version": FORMAT_VERSION,
            "objective": self.objective,
            "rows": [_json_fields(row) for row in self.rows],
            "gaps": [asdict(gap) for gap in self.gaps],
        }
        return json.dumps(document, indent=2) + "\n"

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(_csv_fields(Row(program="", strategy="", status="")))
        writer.writerows(map(_inert, _csv_fields(row).values()) for row in self.rows)
        return text.getvalue()

    def to_html(self) -> str:
        """One page, which needs no other file, no network and no script."""
        from insitu._compare.page import render

        return render(self, self._details)


def ratio_of(amount: int, optimum: int) -> float:
    if optimum:
        return amount / optimum
    return math.inf if amount else 1.0


def _gap(strategy: str, rows: Sequence[Row], criterion: str) -> Gap:
    pairs = [(r.cost[criterion], r.optimum) for r in rows if r.cost and r.optimum is not None]
    misses = [ratio_of(amount, optimum) for amount, optimum in pairs if amount > optimum]
    finite = list(filter(math.isfinite, misses))
    return Gap(
        strategy=strategy,
        programs=len(pairs),
        failed=sum(row.cost is None for row in rows),
        missed=len(misses),
        beaten=sum(amount < optimum for amount, optimum in pairs),
        unbounded=len(misses) - len(finite),
        mean_ratio=geometric_mean(finite) if finite else None,
        worst_ratio=max(finite, default=None),
        total=sum(amount for amount, _ in pairs),
        optimum=sum(optimum for _, optimum in pairs),
    )


def _json_fields(row: Row) -> dict[str, Any]:
    return asdict(row) | {
        "cost": row.cost and {name: row.cost[name] for name in CRITERIA},
        "ratio": None if row.ratio == math.inf else row.ratio,  # JSON has no infinity
    }


def _csv_fields(row: Row) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in asdict(row).items():
        if name == "cost":
            fields |= {criterion: row.cost and row.cost[criterion] for criterion in CRITERIA}
        else:
            fields[name] = " ".join(value) if name == "moves" else value
    return fields


def _inert(cell: Any) -> Any:
    """A spreadsheet takes a cell that starts with an apostrophe as text, never as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
