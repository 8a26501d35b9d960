"""What a check finds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

# An input is discarded when the tensor program itself faults on it, or does not finish.
Verdict = Literal["right", "wrong", "undecided", "discarded"]


@dataclass(frozen=True, slots=True)
class Counts:
    """What one call did to memory. The first three are bytes."""

    copied: int = 0
    allocated: int = 0
    peak: int = 0
    copies: int = 0
    allocs: int = 0


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: Verdict
    message: str = ""  # located diagnostics, for every verdict but `right`
    counts: Counts = Counts()
    steps: int = 0  # how much work the tensor program was to interpret
    then: Sequence[Any] | None = None  # the arguments of a second call, if only that goes wrong
    is_refused: bool = False  # discarded, since it exceeds a bound that the buffer program checks


@dataclass(frozen=True, slots=True)
class Example:
    arguments: Sequence[Any]
    outcome: Outcome
