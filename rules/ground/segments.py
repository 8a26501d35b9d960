"""Finds, among many windows of one tensor, those that may touch another, without trying each."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from math import prod

Bounds = tuple[tuple[int, int], ...]  # of a constant box: its start and end in each dimension
_FEWEST = 8  # boxes that are worth an index
_MOST_CELLS = 64  # of one box; a larger one is taken to touch all the others


class SegmentIndex:
    """Each dimension is cut wherever a box starts or ends, and boxes are filed by their cells."""

    def __init__(self, items: Sequence[Bounds | None]) -> None:
        """An item without bounds may touch anything."""
        self._count = len(items)
        self._cuts: list[list[int]] = []
        boxes = [box for box in items if box]
        if len(boxes) < _FEWEST:
            return
        sides = zip(*(box for box in boxes if len(box) == len(boxes[0])), strict=True)
        self._cuts = [sorted({end for pair in side for end in pair}) for side in sides]
        self._filed: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        self._unfiled: list[int] = []
        for position, box in enumerate(items):
            cells = self._cells(box)
            for row in [self._unfiled] if cells is None else map(self._filed.__getitem__, cells):
                row.append(position)

    def first(self, box: Bounds | None, start: int) -> int:
        """The first item from `start` on that may touch a box, or else the number of items."""
        cells = self._cells(box)
        if cells is None:
            return start
        rows = (self._unfiled, *(self._filed.get(cell, []) for cell in cells))
        later = (row[bisect_left(row, start)] for row in rows if row and row[-1] >= start)
        return min(later, default=self._count)

    def _cells(self, box: Bounds | None) -> list[tuple[int, ...]] | None:
        if not box or len(box) != len(self._cuts):
            return None
        segments = [
            range(bisect_right(cuts, start), bisect_left(cuts, end) + 1)
            for cuts, (start, end) in zip(self._cuts, box, strict=True)
        ]
        return list(product(*segments)) if prod(map(len, segments)) <= _MOST_CELLS else None
