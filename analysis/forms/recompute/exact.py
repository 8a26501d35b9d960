"""The least work within a limit, by dynamic programming over the sets of live values.

It goes from the block's end to its start. There the values that are live are just those that a
later run reads, so a choice is only whether to make one again at this place.
"""

from __future__ import annotations

from insitu.analysis.budget import OutOfSteps, Steps
from insitu.analysis.forms.recompute.problem import Problem
from insitu.analysis.forms.recompute.timeline import Drop, Timeline

Live = frozenset[int]
Way = tuple[int, int, tuple[Drop, ...]]  # all its work, the number of its reruns, and those


def exactly(problem: Problem, limit: int, steps: Steps) -> Timeline | None:
    """None if nothing that is offered fits. Raises OutOfSteps."""
    ways: dict[Live, Way] = {frozenset(): (0, 0, ())}
    for place in reversed(range(len(problem.reads))):
        earlier: dict[Live, Way] = {}
        for live, way in ways.items():
            if problem.work[place] is not None and live.isdisjoint(problem.makes[place]):
                _note(earlier, live, way)  # only its reruns are read
                continue
            pending = [(place, live, way, frozenset[int]())]
            while pending:
                task, after, (work, count, drops), wanted = pending.pop()
                steps.spend(1)
                if steps.are_spent():
                    raise OutOfSteps
                if (before := _before(problem, task, after, limit)) is None:
                    continue
                work += problem.work[task] or 0
                if task != place:
                    count, drops = count + 1, (*drops, (task, place))
                _note(earlier, before, (work, count, drops))
                makers = (problem.remaker(value) for value in problem.reads[task])
                wanted = wanted.union(maker for maker in makers if maker is not None)
                pending += [(n, before, (work, count, drops), wanted) for n in wanted if n < task]
        ways = earlier
    return Timeline(problem, min(ways.values())[2]) if ways else None


def _before(problem: Problem, task: int, after: Live, limit: int) -> Live | None:
    """What is live before a run. None if it would exceed the limit."""
    held = after.difference(problem.makes[task])
    dying = [value for value in problem.reads[task] if value not in held]
    if problem.height(task, sum(problem.sizes[value] for value in held), dying) > limit:
        return None
    return held.union(dying)


def _note(ways: dict[Live, Way], live: Live, way: Way) -> None:
    if live not in ways or way < ways[live]:
        ways[live] = way
