"""A state of the search: the buffers that are still to be placed, on top of those that are.

Time is cut into *sections*, one for each largest set of buffers that are live together.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from insitu.analysis.memory.profile import Interval

Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Skyline(Struct):
    """Each array has an element for each buffer, in the order of their first sections."""

    numbers: Numbers  # of the buffers, among all
    first: Numbers
    last: Numbers
    size: Numbers
    ground: Numbers  # the top of the placed buffers that it meets
    lowest: Numbers  # its lowest offset. If above the ground, it waits for another to lie on

    @staticmethod
    def of(spans: Sequence[Interval]) -> Skyline:
        starts = ((first, False, n) for n, (first, _, _) in enumerate(spans))
        ends = ((last, True, n) for n, (_, last, _) in enumerate(spans))
        firsts, lasts, section, was_end = [0] * len(spans), [0] * len(spans), -1, True
        for _, is_end, number in sorted([*starts, *ends]):
            if was_end and not is_end:
                section += 1
            (lasts if is_end else firsts)[number], was_end = section, is_end
        rows = range(len(spans)), firsts, lasts, [size for _, _, size in spans]
        zeros = [0] * len(spans)
        whole = Skyline(*(np.array(row, np.int64) for row in (*rows, zeros, zeros)))
        return whole.only(np.argsort(whole.first, kind="stable"))

    def only(self, which: slice | Numbers | Mask) -> Skyline:
        rows = self.numbers, self.first, self.last, self.size, self.ground, self.lowest
        return Skyline(*(row[which] for row in rows))

    def parts(self) -> list[Skyline]:
        """Those that no buffer joins."""
        ends = np.maximum.accumulate(self.last)
        cuts = (np.flatnonzero(self.first[1:] > ends[:-1]) + 1).tolist()
        if not cuts:
            return [self] if len(ends) else []
        return [self.only(slice(a, b)) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]

    def rivals(self, buffers: Numbers) -> Mask:
        """A row for each of these, with the other buffers that it meets."""
        meets = (self.first <= self.last[buffers, None]) & (self.first[buffers, None] <= self.last)
        meets[np.arange(len(buffers)), buffers] = False
        return meets

    def same_span(self, buffer: int) -> Mask:
        return np.asarray((self.first == self.first[buffer]) & (self.last == self.last[buffer]))

    def with_placed(self, buffer: int) -> tuple[Skyline, Mask]:
        """What is left once the buffer lies on its ground, and the buffers that this lifts."""
        top = self.ground[buffer] + self.size[buffer]
        meets = (self.first <= self.last[buffer]) & (self.first[buffer] <= self.last)
        ground = np.where(meets, np.maximum(self.ground, top), self.ground)
        # One of the same span that may not lie here may not lie just above: they could swap.
        barred = self.same_span(buffer) & (self.lowest > self.ground)
        lowest = np.maximum(self.lowest, ground + barred)
        others = self.numbers != self.numbers[buffer]
        after = Skyline(self.numbers, self.first, self.last, self.size, ground, lowest)
        return after.only(others), others & (lowest > self.lowest)


class Sections:
    """The buffers of each section of a connected skyline, stacked as low as each may lie."""

    def __init__(self, skyline: Skyline) -> None:
        self._skyline = skyline
        order = np.argsort(-skyline.lowest, kind="stable")
        lengths = (skyline.last - skyline.first + 1)[order]
        starts = np.cumsum(lengths) - lengths
        # An entry for each buffer in each of its sections: by buffer, and then by section.
        buffers = np.repeat(order, lengths)
        shifts = np.repeat(skyline.first[order] - skyline.first[0] - starts, lengths)
        sections = np.arange(len(buffers)) + shifts
        self._order, self._starts, self._buffers, self._sections = order, starts, buffers, sections
        self.entries = len(buffers)

        self._stacked = buffers[np.argsort(sections.astype(np.uint16), kind="stable")]
        counts = np.bincount(sections)
        ends = np.cumsum(counts)
        sums = np.cumsum(skyline.size[self._stacked])
        before = np.concatenate(([0], sums[ends[:-1] - 1]))
        # Those that lie no lower than a buffer need this much room, in the best order.
        self._tops = sums - np.repeat(before, counts) + skyline.lowest[self._stacked]
        self._ends = ends
        self._floors = skyline.lowest[self._stacked[ends - 1]]

    def overflowing(self, capacity: int) -> Numbers | None:
        """Buffers of one section that cannot all fit, if there are any."""
        entry = int(np.argmax(self._tops > capacity))
        if self._tops[entry] <= capacity:
            return None
        section = int(np.searchsorted(self._ends, entry, side="right"))
        return self._stacked[self._ends[section - 1] if section else 0 : entry + 1]

    def choices(self, capacity: int, *, tightest_first: bool) -> Numbers:
        """The buffers that may come next in the section with the fewest ways to go on.

        One may come next if it lies on its ground, and no other could be below it.
        """
        skyline, sections = self._skyline, self._sections
        floors = self._floors[sections]
        is_next = skyline.lowest == skyline.ground
        deepest = np.minimum.reduceat(floors, self._starts)  # the lowest floor under each
        is_next[self._order] &= deepest == skyline.lowest[self._order]
        count = len(self._floors)
        ready = np.bincount(sections[is_next[self._buffers]], minlength=count)
        on_floor = np.bincount(sections[skyline.lowest[self._buffers] == floors], minlength=count)
        slack = capacity - self._tops[self._ends - 1]
        ways = ready + (slack > 0)  # it may also leave a gap
        keys = (ways, slack) if tightest_first else (slack, ways)
        section = np.lexsort((*keys, ready < on_floor, ready == 0))[0] + skyline.first[0]
        return np.flatnonzero(is_next & (skyline.first <= section) & (section <= skyline.last))
