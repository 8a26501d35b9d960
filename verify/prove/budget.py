"""The work that one try at a proof may do. It is counted in steps, so a verdict repeats."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from insitu.verify.faults import Undecided

# A step is about 20 microseconds: a new node of a diagram, or some of Z3's work.
_LEAST_STEPS = 100_000
_STEPS_PER_OP = 200  # of both programs. The models need under 2

_left: float = math.inf


@contextmanager
def budget_for(ops: int) -> Iterator[None]:
    """Use it within `own_terms`, which lets only one proof run at a time."""
    global _left
    _left = _LEAST_STEPS + _STEPS_PER_OP * ops
    try:
        yield
    except Undecided:
        spend(0)  # Comparisons turn an overrun into a failure of their own, which hides the cause.
        raise
    finally:
        _left = math.inf


def spend(steps: int) -> None:
    global _left
    _left -= steps
    if _left < 0:
        raise Undecided("the proof takes too many steps for a program of this size")
