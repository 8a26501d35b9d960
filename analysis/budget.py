"""How much work a plan may take. Work is counted in steps, so that every machine finds one plan.

The clock matters only under a time limit, and this is the one place in the planner that reads it.
"""

from __future__ import annotations

import time
from enum import Enum
from math import inf

from msgspec import Struct

from insitu.rules.options import Options

TIME_LIMIT, INTERRUPT = "time-limit", "interrupt"  # what may cut a search short


class OutOfSteps(Exception):
    """A search has ended before it found any legal plan."""


class Allowance(Struct, frozen=True):
    steps: int
    what: str


class Work(Enum):
    """The steps that each kind of work gets at `--effort 1`. Each kind has its own rate."""

    PARTS = Allowance(400_000_000, "Z3's, for the first criterion of all the parts of one form")
    PART = Allowance(8_000_000, "Z3's, for the next try. One that gains earns a longer one")
    TIES = Allowance(3_000_000, "Z3's, for the first try at a part, which is all that ties get")
    MEMORY = Allowance(150_000_000, "Z3's, for a first criterion that rests on the schedule")
    MEMORY_TRADED = Allowance(30_000_000, "The same, for each of the forms that make trades")
    MEMORY_TIES = Allowance(10_000_000, "Z3's, for a later criterion, once one rests on it")
    SCHEDULES = Allowance(1_000, "plans that are scheduled for one criterion, times their tensors")
    MEMORY_QUESTION = Allowance(30_000_000, "Z3's, for one question. One left open ends the search")
    PACKING = Allowance(120_000_000, "buffers in sections that the search for one arena looks at")
    FAST_MEMORY = Allowance(20_000, "schedules that add to the fast space, times the ops in each")
    WINDOWS = Allowance(300_000, "Z3's, to prove two windows apart")
    ORDER = Allowance(1_500_000, "ops that the search for one block's order looks at")
    CUTS = Allowance(3_000_000, "edges that the minimum cuts of one function look at")
    RERUNS = Allowance(1_000_000, "ops that the local search for one block's reruns looks at")
    EXACT_RERUNS = Allowance(30_000, "runs that the exact search for one block's reruns tries")
    FORMS = Allowance(6_000, "orders that are all planned, times the ops in each")


class Budget:
    def __init__(self, effort: float = 1, time_limit: float | None = None) -> None:
        self._effort = effort
        self.deadline = inf if time_limit is None else time.monotonic() + time_limit
        self.cut_short_by: str | None = None

    @staticmethod
    def of(options: Options) -> Budget:
        return Budget(options.effort, options.time_limit)

    def steps(self, work: Work) -> Steps:
        return Steps(round(work.value.steps * self._effort), self)

    @property
    def was_interrupted(self) -> bool:
        return self.cut_short_by == INTERRUPT

    def interrupt(self) -> None:
        """Notes Ctrl-C. Every search then ends with the best that it has."""
        self.cut_short_by, self.deadline = INTERRUPT, -inf

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def is_over(self) -> bool:
        """Ask only where there is more to do: the report then says that the search was cut."""
        if self.seconds_left() > 0:
            return False
        self.cut_short_by = self.cut_short_by or TIME_LIMIT
        return True

    def with_grace(self, seconds: float) -> Budget:
        """For the little that must be done even after the search has been cut."""
        return Budget(self._effort, self.seconds_left() + seconds)


class Steps(Struct):
    """What is left for one piece of work."""

    left: int
    budget: Budget

    def spend(self, steps: int) -> None:
        self.left -= steps

    def are_spent(self) -> bool:
        return self.left <= 0 or self.budget.is_over()

    def share(self, parts: int) -> Steps:
        return Steps(self.left // parts, self.budget)
