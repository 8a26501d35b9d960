"""The choices of one step, read from the bytes that Hypothesis drew for it.

Any bytes make a valid step wherever they stand, so the shrinker can delete a step without changing
what the others mean. A lower byte is a simpler choice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, TypeVar

STEP_BYTES = 20


class Labelled(Protocol):
    @property
    def label(self) -> int: ...


T = TypeVar("T")
L = TypeVar("L", bound=Labelled)


class Dice:
    def __init__(self, data: bytes) -> None:
        self._tag, self._data = data[0], data[1:]
        self._thrown = self._labels = 0

    def byte(self) -> int:
        lap, at = divmod(self._thrown, len(self._data))
        self._thrown += 1
        if not lap:
            return self._data[at]
        return (self._data[at] * (2 * lap + 1) + self._data[(at + lap) % len(self._data)]) % 256

    def below(self, bound: int) -> int:
        if bound <= 256:
            return self.byte() * bound >> 8
        return (self.byte() << 8 | self.byte()) * bound >> 16

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def chance(self, odds: float) -> bool:
        return self.byte() >= 256 * (1 - odds)

    def choose(self, *options: T) -> T:
        return options[self.below(len(options))]

    def label(self) -> int:
        """A name for a new value that does not depend on the steps before it."""
        self._labels += 1
        return self._tag << 8 | self._labels

    def among(self, values: Sequence[L]) -> L:
        """Often the newest value. The choice stands when any of the other values is deleted."""
        byte = self.byte()
        if byte < 80:
            return values[-1]
        return max(reversed(values), key=lambda value: hash((value.label, byte, 0)) >> 16 & 0xFFFF)
