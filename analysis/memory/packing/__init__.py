"""Offsets in an arena, such that buffers which are live together never overlap.

offsets     what a packing is, and the check that each one passes
greedy      quick packings
descent     asks the search for lower and lower ones, while the steps last
search      whether the buffers fit a capacity, by backtracking
skyline     a state of that search, and what follows from it
"""

from __future__ import annotations

from collections.abc import Sequence

from insitu.analysis.budget import Budget, Work
from insitu.analysis.memory.packing.greedy import in_greedy_orders, in_order_of_time
from insitu.analysis.memory.packing.offsets import height, validate
from insitu.analysis.memory.profile import Interval, Profile

__all__ = ["height", "pack"]

_TOLERANCE = 1.02  # times the most bytes live at once. A greedy packing within it is kept
_LAST_PERCENTS = 20  # times fewer steps go to a packing that is within that already


def pack(
    spans: Sequence[Interval],
    *,
    quickly: bool = False,
    budget: Budget | None = None,
    aim: int | None = None,
) -> list[int]:
    """An offset for each span. Each is a sum of sizes, so it keeps their common alignment.

    Above `aim` every byte matters, and not only those beyond the tolerance.
    """
    offsets = in_order_of_time(spans)
    if not quickly:
        offsets = _improved(spans, offsets, budget or Budget(), aim)
    validate(spans, offsets)
    return offsets


def _improved(
    spans: Sequence[Interval], best: list[int], budget: Budget, aim: int | None
) -> list[int]:
    bound = Profile(max(last for _, last, _ in spans) + 1, spans).peak
    tolerated = int(bound * _TOLERANCE)
    goal = tolerated if aim is None else min(max(aim, bound), tolerated)
    greedy = in_greedy_orders(spans, goal)
    while height(spans, best) > goal:
        if (offsets := next(greedy, None)) is None:
            from insitu.analysis.memory.packing.descent import lowered  # few runs need it loaded

            steps = budget.steps(Work.PACKING)
            if height(spans, best) <= tolerated:
                steps.left //= _LAST_PERCENTS
            return lowered(spans, best, bound, steps)
        best = min(best, offsets, key=lambda found: height(spans, found))
    return best
