"""Gaps and their parts, over all the programs of a comparison."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, median

from insitu._compare.rows import Row
from insitu.rules.options import CRITERIA

# Each step towards the optimum, and what it has that the one before lacks.
STEPS = {
    "one-shot": "the default pipeline",
    "one-shot-best": "the best pipeline",
    "optimal-in-place": "the solver, on its choices",
    "greedy": "the moves, chosen greedily",
    "optimal": "the solver, on the moves",
    "optimal-with-liberties": "the liberties",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Gap:
    """How far one strategy is from `optimal`.

    Each program counts in just one of `programs`, `failed`, `wrong` and `no_optimum`, and each of
    `programs` in just one of `tied`, `missed` and `beaten`.
    """

    strategy: str
    programs: int  # on which both have a cost, and neither is wrong
    failed: int  # the strategy has no cost
    missed: int  # it costs more
    beaten: int  # and less: the optimum is unproved, or a tool keeps to other rules
    unbounded: int  # misses where the optimum is zero
    mean_ratio: float | None  # geometric, over the other misses alone
    worst_ratio: float | None  # likewise
    total: float
    optimum: float
    tied: int = 0
    wrong: int = 0
    no_optimum: int = 0
    unchecked: int = 0  # of `programs`: neither proved nor verified
    median_ratio: float | None = None  # over all `programs`
    total_ratio: float | None = None
    mean_waste: float | None = None  # over all `programs`: see `waste_of`
    # Over all that have an optimum: to fail or be wrong is an infinite ratio, and a waste of 1.
    overall_median_ratio: float | None = None
    overall_mean_waste: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """One step towards the optimum, over the programs on which every step has a right output."""

    step: str
    programs: int
    totals: Mapping[str, float]  # by criterion. The rest is in the objective's first
    saved: float  # against the step before
    better: int  # programs on which it costs less than the step before
    worse: int
    mean_share: float  # arithmetic, of the program's dearest step. Where all cost nothing, 1


def ratio_of(amount: float, optimum: float) -> float:
    if optimum:
        return amount / optimum
    return math.inf if amount else 1.0


def waste_of(amount: float, optimum: float) -> float:
    """The share of a cost that the optimum saves. Unlike a ratio it stays finite at zero."""
    return (amount - optimum) / max(amount, optimum) if amount != optimum else 0.0


def rows_by_contender(rows: Sequence[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        if row.series == "strategies" and row.strategy != "optimal":
            found.setdefault(row.strategy, []).append(row)
    return found


def losses_of(rows: Sequence[Row]) -> Counter[str]:
    """For each contender, the programs that have an optimum and no right output of its own."""
    compared = [row for row in rows if row.series == "strategies"]
    solved = {row.program for row in compared if row.optimum is not None}
    lost = (row for row in compared if row.cost is None or row.verdict == "wrong")
    return Counter(row.strategy for row in lost if row.program in solved)


def gaps_of(rows: Sequence[Row], criterion: str) -> tuple[Gap, ...]:
    losses, contenders = losses_of(rows), rows_by_contender(rows)
    return tuple(_gap(name, each, criterion, losses[name]) for name, each in contenders.items())


def _gap(strategy: str, rows: Sequence[Row], criterion: str, losses: int) -> Gap:
    pairs, unchecked = [], 0
    for row in rows:
        if (amount := row.counted(criterion)) is not None and row.optimum is not None:
            pairs.append((amount, row.optimum))
            unchecked += row.verdict not in ("proved", "verified")
    misses = [ratio_of(amount, optimum) for amount, optimum in pairs if amount > optimum]
    finite = list(filter(math.isfinite, misses))
    failed, wrong = sum(r.cost is None for r in rows), sum(r.verdict == "wrong" for r in rows)
    total, least = sum(amount for amount, _ in pairs), sum(optimum for _, optimum in pairs)
    ratios, wastes = [ratio_of(*pair) for pair in pairs], [waste_of(*pair) for pair in pairs]
    return Gap(
        strategy=strategy,
        programs=len(pairs),
        failed=failed,
        wrong=wrong,
        no_optimum=len(rows) - len(pairs) - failed - wrong,
        unchecked=unchecked,
        tied=sum(amount == optimum for amount, optimum in pairs),
        missed=len(misses),
        beaten=sum(amount < optimum for amount, optimum in pairs),
        unbounded=len(misses) - len(finite),
        mean_ratio=geometric_mean(finite) if finite else None,
        worst_ratio=max(finite, default=None),
        median_ratio=median(ratios) if ratios else None,
        mean_waste=fmean(wastes) if wastes else None,
        overall_median_ratio=median(ratios + [math.inf] * losses) if pairs or losses else None,
        overall_mean_waste=fmean(wastes + [1.0] * losses) if pairs or losses else None,
        total=total,
        optimum=least,
        total_ratio=ratio_of(total, least) if pairs else None,
    )


def steps_by_program(rows: Sequence[Row]) -> dict[str, dict[str, Row]]:
    found: dict[str, dict[str, Row]] = {}
    for row in rows:
        if row.series == "parts":
            found.setdefault(row.program, {})[row.strategy] = row
    return found


def step_costs(rows: Sequence[Row], criterion: str) -> dict[str, list[float]]:
    """For each program on which every step has a right output, what each step costs."""
    found = {}
    for program, steps in steps_by_program(rows).items():
        amounts = [x for row in steps.values() if (x := row.counted(criterion)) is not None]
        if len(amounts) == len(STEPS):
            found[program] = amounts
    return found


def shares_of(amounts: Sequence[float]) -> list[float]:
    return [ratio_of(amount, max(amounts)) for amount in amounts]


def parts_of(rows: Sequence[Row], criterion: str) -> tuple[Part, ...]:
    costs = {name: list(step_costs(rows, name).values()) for name in CRITERIA}
    parts = []
    for at, step in enumerate(STEPS if costs[criterion] else ()):
        savings = [amounts[max(at - 1, 0)] - amounts[at] for amounts in costs[criterion]]
        parts.append(
            Part(
                step=step,
                programs=len(savings),
                totals={name: sum(amounts[at] for amounts in costs[name]) for name in CRITERIA},
                saved=sum(savings),
                better=sum(saving > 0 for saving in savings),
                worse=sum(saving < 0 for saving in savings),
                mean_share=fmean(shares_of(amounts)[at] for amounts in costs[criterion]),
            )
        )
    return tuple(parts)
