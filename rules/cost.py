"""What a plan or a buffer program costs, by criterion."""

from __future__ import annotations

from dataclasses import dataclass

from insitu.rules.options import CRITERIA


@dataclass(frozen=True, slots=True)
class Cost:
    """`copies` and `allocs` are counts and the rest are bytes, with loop trips multiplied in."""

    copied: int = 0
    refilled: int = 0
    allocated: int = 0
    copies: int = 0
    allocs: int = 0
    peak: int = 0

    @property
    def traffic(self) -> int:
        """A copy reads and writes each byte, and a refill only writes it."""
        return 2 * self.copied + self.refilled

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.copied + other.copied,
            self.refilled + other.refilled,
            self.allocated + other.allocated,
            self.copies + other.copies,
            self.allocs + other.allocs,
            self.peak + other.peak,
        )

    def __getitem__(self, criterion: str) -> int:
        if criterion not in CRITERIA:
            raise KeyError(criterion)
        return int(getattr(self, criterion))
