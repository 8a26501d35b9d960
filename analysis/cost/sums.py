"""The sum of a product of formulas over the points of a loop nest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from insitu.ir.indices import OPERATORS, Term, evaluate, unknowns
from insitu.ir.program import Value

_MOST_POINTS = 1 << 20  # beyond this many, evenly spaced trips stand for the rest
_LARGEST = 1e60  # keeps the totals of very deep nests finite
# A `min` of an unknown is taken for a tile's size, which is never so small that what pads the tile
# would outgrow its buffer.
_ON_ASSUMPTIONS = {**OPERATORS, "min": lambda one, other: max(min(one, other), 1)}


class Range(Struct, frozen=True):
    """Bounds may mention the counters of the ranges before this one, and nothing else."""

    counter: Value
    start: Term
    stop: Term
    step: Term


def sum_over(
    ranges: Sequence[Range], factors: Sequence[Term], assumed: Callable[[Value], int]
) -> float:
    """Counters that no formula ties together are summed apart, and the sums multiplied."""
    group = {range_.counter: {range_.counter} for range_ in ranges}

    def tie(*terms: Term) -> Value | None:
        tied = [value for term in terms for value in unknowns(term) if value in group]
        merged = set().union(*(group[value] for value in tied))
        group.update(dict.fromkeys(merged, merged))
        return tied[0] if tied else None

    for range_ in ranges:
        tie(range_.counter, range_.start, range_.stop, range_.step)
    anchors = [tie(factor) for factor in factors]
    total = 1.0
    for factor, anchor in zip(factors, anchors, strict=True):
        if anchor is None:
            total *= _guess(factor, assumed)
    for members in {id(members): members for members in group.values()}.values():
        nest = [range_ for range_ in ranges if range_.counter in members]
        varying = [f for f, anchor in zip(factors, anchors, strict=True) if anchor in members]
        match nest, varying:
            case [Range(_, int(start), int(stop), int(step))], []:
                total *= max(0, -((start - stop) // max(step, 1)))
            case _:
                total *= _enumerate(nest, varying, assumed)
        total = min(total, _LARGEST)
    return total


def _guess(factor: Term, assumed: Callable[[Value], int]) -> int:
    """A size that rests on an assumption is at least 1, so that no copy ever looks free."""
    if isinstance(factor, int):
        return max(factor, 0)
    try:
        return max(int(evaluate(factor, assumed, _ON_ASSUMPTIONS)), 1)
    except ZeroDivisionError:
        return 1


def _enumerate(
    ranges: Sequence[Range], factors: Sequence[Term], assumed: Callable[[Value], int]
) -> float:
    import numpy as np  # slow to import, and most programs have no such nest

    points: dict[Value, Any] = {}
    weights = np.ones(1)
    at_points = partial(
        evaluate,
        unknown=lambda value: points.get(value, np.float64(assumed(value))),
        operators={**OPERATORS, "min": np.minimum, "max": np.maximum},
    )
    terms = [*factors, *(bound for r in ranges for bound in (r.start, r.stop, r.step))]
    mentioned = {value for term in terms for value in unknowns(term)}
    with np.errstate(all="ignore"):
        for range_ in ranges:
            start, stop, step = (
                np.nan_to_num(at_points(bound) + np.zeros_like(weights), posinf=0, neginf=0)
                for bound in (range_.start, range_.stop, range_.step)
            )
            step = np.maximum(step, 1)
            trips = np.maximum(np.ceil((stop - start) / step), 0)
            if range_.counter not in mentioned:
                weights = weights * trips
                continue
            taken = np.ceil(trips / max(trips.sum() / _MOST_POINTS, 1)).astype(np.int64)
            outer = np.repeat(np.arange(len(weights)), taken)
            spacing = trips[outer] / taken[outer]
            ordinal = np.arange(len(outer)) - (np.cumsum(taken) - taken)[outer]
            for counter in points:
                points[counter] = points[counter][outer]
            points[range_.counter] = start[outer] + np.floor(ordinal * spacing) * step[outer]
            weights = weights[outer] * spacing
        for factor in factors:
            least = any(value not in points for value in unknowns(factor))
            weights = weights * np.maximum(np.nan_to_num(at_points(factor)), least)
        return float(np.nan_to_num(weights.sum()))
