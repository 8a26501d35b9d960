"""The search for one block's reruns. It is exact where the block is small enough."""

from __future__ import annotations

from contextlib import suppress

from insitu.analysis.budget import Budget, OutOfSteps, Work
from insitu.analysis.forms.recompute.descent import Descent
from insitu.analysis.forms.recompute.exact import exactly
from insitu.analysis.forms.recompute.problem import Problem
from insitu.analysis.forms.recompute.timeline import Timeline

_MOST_EXACT = 40  # tasks
_PROBES = 4  # share the steps of one search


def least_work(problem: Problem, limit: int, budget: Budget) -> Timeline:
    """Within the limit, or else within the lowest peak that it finds."""
    best = Descent(problem, limit, budget.steps(Work.RERUNS)).least_work()
    if len(problem.reads) <= _MOST_EXACT:
        steps, aim = budget.steps(Work.EXACT_RERUNS), max(best.peak, limit)
        with suppress(OutOfSteps):
            while aim >= limit and (found := exactly(problem, aim, steps)):
                best, aim = found, found.peak - 1
    return best


def any_within(problem: Problem, limit: int, most_work: float, budget: Budget) -> Timeline | None:
    """For one step of a bisection, which gets a share of the steps."""
    if len(problem.reads) <= _MOST_EXACT:
        with suppress(OutOfSteps):
            found = exactly(problem, limit, budget.steps(Work.EXACT_RERUNS).share(_PROBES))
            return found if found and found.work <= most_work else None
    return Descent(problem, limit, budget.steps(Work.RERUNS).share(_PROBES)).any_within(most_work)
