"""The bytes that are live at each step of a function, and changes that keep to its peak."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

Interval = tuple[int, int, int]  # a first step, a last step, and the bytes held between them

_CHUNK = 256


class Profile:
    """Steps are kept in chunks, so that a long span costs one addition for each chunk."""

    def __init__(self, steps: int, spans: Iterable[Interval]) -> None:
        changes = [0] * (steps + 1)
        for first, last, size in spans:
            changes[first] += size
            changes[last + 1] -= size
        self._live = list(accumulate(changes))
        self._highest = [max(self._live[at : at + _CHUNK]) for at in range(0, steps + 1, _CHUNK)]
        self._added = [0] * len(self._highest)
        self.peak = max(self._highest)

    def change(self, changes: Sequence[Interval]) -> None:
        """Make the changes, whatever they do to the peak."""
        for first, last, size in changes:
            if size and first <= last:
                self._add(first, last, size)
        self.peak = max(map(int.__add__, self._highest, self._added))

    def admit(self, changes: Sequence[Interval], ceiling: int = 0) -> bool:
        """Make all the changes, unless they would go above both the peak and the ceiling."""
        reached, ceiling = 0, max(ceiling, self.peak)
        for first, last, size in sorted(changes, key=lambda span: span[2]):
            if size and first <= last:  # savings come first, so no later sum is lower
                highest = self._add(first, last, size)
                reached = max(reached, highest if size > 0 else 0)
        if reached > ceiling:
            for first, last, size in changes:
                if size and first <= last:
                    self._add(first, last, -size)
        return reached <= ceiling

    def _add(self, first: int, last: int, size: int) -> int:
        """The most bytes then live within the span."""
        highest = 0
        for chunk in range(first // _CHUNK, last // _CHUNK + 1):
            start, stop = chunk * _CHUNK, (chunk + 1) * _CHUNK
            if first <= start and stop <= last + 1:
                self._added[chunk] += size
                highest = max(highest, self._highest[chunk] + self._added[chunk])
                continue
            part = slice(max(first, start), min(last + 1, stop))
            self._live[part] = changed = [live + size for live in self._live[part]]
            self._highest[chunk] = max(self._live[start:stop])
            highest = max(highest, max(changed) + self._added[chunk])
        return highest


def least_shared(intervals: Sequence[Interval]) -> int:
    """No allocations that each hold one of the buffers at a time come to fewer bytes.

    If k buffers of some size or more are ever live together, k allocations have at least that size.
    """
    events = sorted(e for first, last, n in intervals for e in ((first, 1, n), (last + 1, -1, n)))
    sizes = sorted({0, *(size for _, _, size in intervals)})
    return sum(
        (size - smaller) * max(accumulate(change for _, change, n in events if n >= size))
        for smaller, size in pairwise(sizes)
    )
