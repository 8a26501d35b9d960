"""Asks the search for the lowest packing first, and then for the best that its steps can find."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd

from insitu.analysis.budget import Steps
from insitu.analysis.memory.packing.offsets import height
from insitu.analysis.memory.packing.search import fit
from insitu.analysis.memory.profile import Interval

_CLOSE_ENOUGH = 200  # a packing is not lowered by less than one part in this many


def lowered(spans: Sequence[Interval], offsets: list[int], bound: int, steps: Steps) -> list[int]:
    """No packing is below `bound`. Parts that never meet are packed apart, the highest first."""
    offsets = list(offsets)

    def top(part: list[int]) -> int:
        return max(offsets[n] + spans[n][2] for n in part)

    for part in sorted(_parts(spans), key=top, reverse=True):
        if top(part) <= bound:
            break
        found = _descend([spans[n] for n in part], top(part), bound, steps)
        for number, offset in zip(part, found or (), strict=False):
            offsets[number] = offset
        bound = max(bound, top(part))
    return offsets


def _parts(spans: Sequence[Interval]) -> list[list[int]]:
    parts: list[list[int]] = []
    end = -1
    for number in sorted(range(len(spans)), key=spans.__getitem__):
        first, last, size = spans[number]
        if size:
            if first > end:
                parts.append([])
            parts[-1].append(number)
            end = max(end, last)
    return parts


def _descend(spans: Sequence[Interval], high: int, low: int, steps: Steps) -> list[int] | None:
    """A packing below `high`, if one is found. A tight capacity prunes most, so `low` is first."""
    unit = gcd(*(size for _, _, size in spans))
    scaled = [(first, last, size // unit) for first, last, size in spans]
    low, high = low // unit, high // unit
    best, capacity = None, low
    while low < high and not steps.are_spent():
        allowed = steps.left // 3 + 1
        share = Steps(allowed, steps.budget)
        found = fit(scaled, capacity, share)
        steps.spend(allowed - share.left)
        if found is None:
            low = capacity + 1
        else:
            best, high = [offset * unit for offset in found], height(scaled, found)
        if (high - low) * _CLOSE_ENOUGH < high:
            break
        capacity = low + (high - low) // 2
    return best
