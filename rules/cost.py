"""What a plan or a buffer program costs, by criterion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import takewhile
from math import isclose
from typing import Any

from insitu.ir.errors import InternalError
from insitu.rules.options import CRITERIA

# Under model 1, `moved` was `traffic` and the source's transposes, broadcasts and identity ops.
COST_MODEL = 2

_LARGEST_EXACT = 2**53  # of the whole numbers in a float
_ROUNDING = 1e-14


@dataclass(frozen=True, slots=True)
class Cost:
    """`copies`, `allocs` and `work` are counts and the rest are bytes, over all loop trips."""

    copied: int = 0
    refilled: int = 0
    allocated: int = 0
    copies: float = 0
    allocs: float = 0
    peak: int = 0
    moved: int = 0  # read and written by every op that only moves or sets data
    work: int = 0  # the scalar ops that the bodies of linalg ops run

    @property
    def traffic(self) -> int:
        """A copy reads and writes each byte, and a refill only writes it."""
        return 2 * self.copied + self.refilled

    @staticmethod
    def from_fields(given: Mapping[str, Any]) -> Cost:
        """As any release has stored it. Some stored no `work`, and `moved` only as its terms."""
        moved = 2 * given["copied"] + given["refilled"] + given.get("rearranged", 0)
        given = {"moved": moved, "work": 0, **given}
        return Cost(**{each.name: counted(given[each.name]) for each in fields(Cost)})

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.copied + other.copied,
            self.refilled + other.refilled,
            self.allocated + other.allocated,
            counted(self.copies + other.copies),
            counted(self.allocs + other.allocs),
            self.peak + other.peak,
            self.moved + other.moved,
            self.work + other.work,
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


def in_units(criterion: str, amount: float) -> float:
    return counted(amount) if criterion in ("copies", "allocs") else round(amount)


@dataclass(frozen=True, slots=True)
class Bounded:
    """A plan's cost in one criterion, and what no plan can get below."""

    cost: float
    bound: float

    def __post_init__(self) -> None:
        # Prices and measurements add floats in different orders, which shows in huge amounts.
        if self.cost > _LARGEST_EXACT and isclose(self.bound, self.cost, rel_tol=_ROUNDING):
            object.__setattr__(self, "bound", self.cost)
        if self.bound > self.cost:
            raise InternalError(f"a bound of {self.bound:,} is above a cost of {self.cost:,}")

    @property
    def is_proved(self) -> bool:
        return self.bound == self.cost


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
