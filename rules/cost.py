"""What a plan or a buffer program costs, by criterion."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from insitu.rules.options import CRITERIA


@dataclass(frozen=True, slots=True)
class Cost:
    """`copies` and `allocs` are counts and the rest are bytes, with loop trips multiplied in."""

    copied: int = 0
    refilled: int = 0
    allocated: int = 0
    copies: float = 0
    allocs: float = 0
    peak: int = 0
    rearranged: int = 0  # read and written by transposes, broadcasts and identity ops

    @property
    def traffic(self) -> int:
        """A copy reads and writes each byte, and a refill only writes it."""
        return 2 * self.copied + self.refilled

    @property
    def moved(self) -> int:
        return self.traffic + self.rearranged

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.copied + other.copied,
            self.refilled + other.refilled,
            self.allocated + other.allocated,
            counted(self.copies + other.copies),
            counted(self.allocs + other.allocs),
            self.peak + other.peak,
            self.rearranged + other.rearranged,
        )

    def __getitem__(self, criterion: str) -> float:
        if criterion not in CRITERIA:
            raise KeyError(criterion)
        amount: float = getattr(self, criterion)
        return amount


def counted(times: float) -> Any:
    """A count, which the odds of a branch can make a fraction. A whole one is an int."""
    times = round(times, 3)
    return int(times) if times == int(times) else times


@dataclass(frozen=True, slots=True)
class Bounded:
    """A plan's cost in one criterion, and what no plan can get below."""

    cost: float
    bound: float

    @property
    def is_proved(self) -> bool:
        return self.bound >= self.cost


@dataclass(frozen=True, slots=True)
class Standing:
    """The objective's criteria in order, each among the plans that are best in those before."""

    criteria: Mapping[str, Bounded]

    @property
    def proved(self) -> tuple[str, ...]:
        return tuple(takewhile(lambda name: self.criteria[name].is_proved, self.criteria))

    @property
    def status(self) -> str:
        return "optimal" if self.proved else "feasible"

    def against(self, rivals: Iterable[Standing]) -> Standing:
        """With bounds that also hold for the plans behind the rivals' bounds."""
        criteria, rivals = {}, [self, *rivals]
        for name, own in self.criteria.items():
            criteria[name] = Bounded(own.cost, min(r.criteria[name].bound for r in rivals))
            rivals = [rival for rival in rivals if rival.criteria[name].bound <= own.cost]
        return Standing(criteria)
