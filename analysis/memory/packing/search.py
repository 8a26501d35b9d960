"""Whether buffers fit a capacity. Given the steps, it finds a packing if there is one.

Let the buffers of any packing sink, and each lies at 0 or on top of another. As in MiniMalloc, only
such packings are searched, from the bottom up. Each choice takes a buffer that could come next, and
places it or else has it wait for another to lie on.

A failure names the buffers that cause it, and the search goes back to the last choice that lifted
one of them. It also starts again from time to time, with other preferences.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from itertools import count
from random import Random

import numpy as np

from insitu.analysis.budget import Steps
from insitu.analysis.memory.packing.skyline import Mask, Numbers, Sections, Skyline
from insitu.analysis.memory.profile import Interval

Conflict = Mask  # over all buffers: some that cannot fit, from their lowest offsets up
# Yields each smaller problem and is sent its outcome, so that no depth overflows Python's stack.
Attempt = Generator[Skyline, Conflict | None, Conflict | None]

_STEPS_PER_STATE = 3_000  # besides one for each entry of its sections
_STATES_PER_BUFFER = 3  # in the shortest run
_MOST_SECTIONS = 1 << 16
_HIGH = 1 << 62


def fit(spans: Sequence[Interval], capacity: int, steps: Steps) -> list[int] | None:
    """None if there is no packing, or the steps do not suffice. No size may be 0."""
    if len(spans) >= _MOST_SECTIONS or sum(size for _, _, size in spans) * len(spans) >= _HIGH:
        return None
    whole = Skyline.of(spans)
    entries = int((whole.last - whole.first + 1).sum())
    if len(spans) * (entries // 3 + _STEPS_PER_STATE) > steps.left:
        return None  # it could not place each buffer once
    return _Search(whole, capacity, steps).run()


class _Search:
    def __init__(self, whole: Skyline, capacity: int, steps: Steps) -> None:
        self._whole, self._capacity, self._steps = whole, capacity, steps
        self._count = len(whole.numbers)
        self._offsets = np.zeros(self._count, np.int64)
        self._merits = np.zeros(self._count)
        self._failures = np.zeros(self._count, np.int64)
        self._solved: dict[bytes, Numbers] = {}
        self._states, self._tightest_first = 0, False

    def run(self) -> list[int] | None:
        rng = Random(self._capacity)
        for run in count():
            self._prefer(run, rng)
            self._states = 0
            most = _STATES_PER_BUFFER * self._count * _luby(run // 3 + 1)
            stack, outcome = [self._each(self._whole.parts())], None
            while stack and self._states < most:
                if self._steps.are_spent():
                    return None
                try:
                    stack.append(self._connected(stack[-1].send(outcome)))
                    outcome = None
                except StopIteration as end:
                    stack.pop()
                    outcome = end.value
            if not stack:
                break
        return self._offsets.tolist() if outcome is None else None

    def _prefer(self, run: int, rng: Random) -> None:
        """By area, length or size in turn. Later runs add noise, and favour those that failed."""
        whole = self._whole
        length, size = whole.last - whole.first + 1, whole.size / whole.size.max()
        merits = (length * size, length + size / 2, size)[run % 3]
        if run >= 3:
            blame = self._failures[whole.numbers] / max(self._failures.sum() / self._count, 1)
            merits = merits * (1 + blame) * [1 + rng.random() for _ in merits]
        self._merits[whole.numbers] = merits
        self._tightest_first = run % 4 == 3

    def _each(self, parts: list[Skyline]) -> Attempt:
        """The part that has failed most goes first. One that is solved stays so in later runs."""
        if len(parts) == 1:
            return (yield parts[0])
        for part in sorted(parts, key=lambda part: -self._failures[part.numbers].max()):
            key = part.numbers.tobytes() + part.ground.tobytes()
            if key not in self._solved:
                if (conflict := (yield part)) is not None:
                    return conflict
                self._solved[key] = self._offsets[part.numbers]
            self._offsets[part.numbers] = self._solved[key]
        return None

    def _connected(self, skyline: Skyline) -> Attempt:
        skyline.lowest = skyline.lowest.copy()
        reasons: list[tuple[Numbers, Conflict]] = []  # buffers that were lifted here, and why
        conflict = None
        while conflict is None:
            if (conflict := self._lift_waiting(skyline, reasons)) is not None:
                break
            if isinstance(choice := self._chosen(skyline), np.ndarray):
                conflict = choice
                break
            if choice is None:
                continue
            rest, lifted = skyline.with_placed(choice)
            if (conflict := (yield from self._each(rest.parts()))) is None:
                self._offsets[skyline.numbers[choice]] = skyline.ground[choice]
                return None
            if conflict[skyline.numbers[lifted]].any():  # or else this choice is not to blame
                twins = skyline.same_span(choice) & (skyline.size == skyline.size[choice])
                skyline.lowest = np.maximum(skyline.lowest, skyline.ground + twins)
                reasons.append((skyline.numbers[twins], conflict))
                conflict = None
        for numbers, cause in reversed(reasons):
            if conflict[numbers].any():
                conflict = conflict | cause | self._conflict(numbers)
        return conflict

    def _lift_waiting(
        self, skyline: Skyline, reasons: list[tuple[Numbers, Conflict]]
    ) -> Conflict | None:
        """One that waits lies on a rival. It fails if it could sink to its ground below all."""
        waiting = np.flatnonzero(skyline.lowest > skyline.ground)
        if not len(waiting):
            return None
        rivals, numbers = skyline.rivals(waiting), skyline.numbers
        self._steps.spend(rivals.size // 8)
        ceilings = np.where(rivals, skyline.lowest, _HIGH).min(axis=1)
        for row in np.flatnonzero(skyline.ground[waiting] + skyline.size[waiting] <= ceilings):
            return self._conflict(np.append(numbers[rivals[row]], numbers[waiting[row]]))
        lowest = np.where(rivals, skyline.lowest + skyline.size, _HIGH).min(axis=1)
        for row in np.flatnonzero(lowest > skyline.lowest[waiting]):
            reasons.append((numbers[waiting[row, None]], self._conflict(numbers[rivals[row]])))
            skyline.lowest[waiting[row]] = lowest[row]
        return None

    def _chosen(self, skyline: Skyline) -> int | Conflict | None:
        """The buffer to try next. None if those that wait must first be lifted further."""
        sections = Sections(skyline)
        self._states += 1
        self._steps.spend(_STEPS_PER_STATE + sections.entries)
        if (overflowing := sections.overflowing(self._capacity)) is not None:
            self._failures[skyline.numbers[overflowing]] += 1
            return self._conflict(skyline.numbers[overflowing])
        choices = sections.choices(self._capacity, tightest_first=self._tightest_first)
        if not len(choices):
            return None
        return int(choices[np.argmax(self._merits[skyline.numbers[choices]])])

    def _conflict(self, numbers: Numbers) -> Conflict:
        mask = np.zeros(self._count, np.bool_)
        mask[numbers] = True
        return mask


def _luby(position: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, ...: the lengths of runs, within a small factor of the best ones."""
    bits = position.bit_length()
    if position == (1 << bits) - 1:
        return 1 << (bits - 1)
    return _luby(position - (1 << (bits - 1)) + 1)
