"""The order with the lowest peak, and a witness of how low any order can be.

Cuts bound the moments at which the best order so far is highest. A depth-first search then looks
for an order within a limit, from either end and outwards from the cut. It is quick where the
memory is tight, since few steps fit there, so one of the three starts usually suits a program.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from insitu.analysis.budget import Budget, Steps, Work
from insitu.analysis.memory.order.cuts import cut_at
from insitu.analysis.memory.order.precedence import Order
from insitu.analysis.memory.order.relaxation import Moment, Relaxation
from insitu.analysis.memory.order.states import States, Step, mask
from insitu.analysis.memory.order.witnesses import Cut, DeadEnd, Witness, validate

_LONGEST = 4096  # tasks in one search, whose states have a bit for each
_CUTS_PER_ORDER = 8
_NO_LIMIT = 1 << 200
_TRIES = 12  # share the steps of one search
_MOST_FAILURES = 3  # tries in a row that neither find an order nor refute a limit
_LARGEST_DEAD_END = 5_000_000  # states times tasks, which is what it takes to validate


class Lowest(Struct, frozen=True):
    order: Order
    peak: int
    cut: Cut | None  # the highest that was found
    witness: Witness | None

    @property
    def bound(self) -> int:
        return self.witness.bytes if self.witness else 0


def lowest_order(relaxation: Relaxation, budget: Budget, enough: int = 0) -> Lowest:
    """Among orders of one peak, it keeps near to that of the tasks' numbers."""
    search = _Search(relaxation, budget, max(enough, relaxation.spare))
    if len(relaxation.tasks) <= _LONGEST:
        search.run()
    else:
        search.offer(_by_stretches(relaxation, lambda part: lowest_order(part, budget).order))
    witness = max(filter(None, [search.cut, search.dead_end]), key=lambda w: w.bytes, default=None)
    if witness:
        validate(relaxation, witness)
    return Lowest(search.order, search.peak, search.cut, witness)


def listed_order(relaxation: Relaxation, budget: Budget) -> Order:
    """A list scheduler's: by their numbers, but a task that adds no bytes runs once it is ready."""
    if len(relaxation.tasks) > _LONGEST:
        return _by_stretches(relaxation, lambda part: listed_order(part, budget))
    states, written = States(relaxation), tuple(range(len(relaxation.tasks)))
    found = _walk(states, 0, False, _NO_LIMIT, budget.steps(Work.ORDER))
    if isinstance(found, tuple) and relaxation.peak(found) < relaxation.peak(written):
        return states.tidied(found)
    return written


def hastened(relaxation: Relaxation, order: Sequence[int], budget: Budget) -> Order:
    """The order, but a task that adds no bytes runs once it is ready, even far below the peak."""
    if len(order) <= _LONGEST:
        states, steps = States(relaxation.renumbered(order)), budget.steps(Work.ORDER)
        found = _walk(states, 0, False, relaxation.peak(order), steps.share(_TRIES))
        if isinstance(found, tuple):
            early = _with_late_starts(relaxation, [order[position] for position in found])
            if relaxation.peak(early) <= relaxation.peak(order):
                return early
    return tuple(order)


def _with_late_starts(relaxation: Relaxation, order: Sequence[int]) -> Order:
    """A task that follows no other goes just before its first follower.

    It adds no bytes only if it may write over an argument, which a plan often cannot afford.
    """
    tasks, found = relaxation.tasks, dict[int, None]()
    followed = {earlier for task in tasks for earlier in task.after}
    for task in order:
        if tasks[task].after or task not in followed:
            found.update(dict.fromkeys([*tasks[task].after, task]))
    return tuple(found)


def _by_stretches(relaxation: Relaxation, order_of: Callable[[Relaxation], Order]) -> Order:
    order: list[int] = []
    for part in relaxation.stretches(_LONGEST - 1):
        order += [len(order) + task for task in order_of(part)[:-1]]
    return tuple(order)


class _Search:
    def __init__(self, relaxation: Relaxation, budget: Budget, enough: int) -> None:
        self._relaxation, self._budget, self._enough = relaxation, budget, enough
        self._cut_steps = budget.steps(Work.CUTS)
        self._was_cut: set[Moment] = set()
        self._pivot = 0  # the state at the highest cut
        self.order: Order = tuple(range(len(relaxation.tasks)))
        self.peak = relaxation.peak(self.order)
        self.cut: Cut | None = None
        self.dead_end: DeadEnd | None = None

    def run(self) -> None:
        self.offer(self.order)
        low, failures, states = self._enough, 0, None
        steps = self._budget.steps(Work.ORDER)
        share = steps.left // _TRIES
        while (low := max(low, self.cut.bytes if self.cut else 0)) < self.peak:
            if failures == _MOST_FAILURES or steps.are_spent():
                break
            # The bound is often the answer. Failing that, halve the gap.
            limit = (low + self.peak - 1) // 2 if states else low
            states = states or States(self._relaxation)
            if (settled := self._try(states, limit, steps, share)) is None:
                low, failures = limit + 1, failures + 1
            else:
                low, failures = max(low, settled), 0
        if states:
            self.order = states.tidied(self.order)

    def offer(self, order: Order) -> None:
        profile = self._relaxation.profile(order)
        if (peak := max(profile.values(), default=0)) > self.peak:
            return
        self.order, self.peak = order, peak
        highest = sorted(profile.keys() - self._was_cut, key=lambda each: (-profile[each], each))
        for moment in highest[:_CUTS_PER_ORDER]:
            if (self.cut and profile[moment] <= self.cut.bytes) or self._cut_steps.are_spent():
                break
            self._was_cut.add(moment)
            cut, ran = cut_at(self._relaxation, moment, self._cut_steps)
            if self.cut is None or cut.bytes > self.cut.bytes:
                self.cut, self._pivot = cut, mask([*ran])

    def _try(self, states: States, limit: int, steps: Steps, share: int) -> int | None:
        """The least that an order may still have, or None if the limit stays open."""
        for length in (share // 16, share):
            for start in dict.fromkeys([states.last, 0, self._pivot]):
                own = Steps(allowed := min(length, steps.left), self._budget)
                before = after = _walk(states, start, True, limit, own)
                if isinstance(before, tuple):
                    after = _walk(states, start, False, limit, own)
                steps.spend(allowed - own.left)
                if isinstance(before, tuple) and isinstance(after, tuple):
                    self.offer((*reversed(before), *after))
                    return 0
                if isinstance(after, DeadEnd) and start in (0, states.last):
                    if len(after.states) * len(self.order) <= _LARGEST_DEAD_END:
                        self.dead_end = after
                    return after.bytes
        return None


def _walk(
    states: States, start: int, is_backward: bool, limit: int, steps: Steps
) -> Order | DeadEnd | None:
    """The tasks from a state to one end, never above the limit. None if the steps run out."""
    goal, states.lowest_refused = 0 if is_backward else states.last, None
    came_by: dict[int, list[int]] = {}
    pending = [(Step(start, states.live(start), [], []), states.ready(start, is_backward))]
    while pending:
        last, ready = pending.pop()
        if last.state in came_by:
            continue
        came_by[last.state] = last.tasks
        if last.state == goal:
            return _path(came_by, goal)
        if steps.are_spent():
            return None
        ready = [task for task in ready if task not in last.tasks[:1]] + last.opened
        options: list[Step] = []
        for task in sorted(ready, reverse=is_backward):
            step = states.step(last.state, last.live, task, is_backward, limit)
            steps.spend(1 + (len(step.tasks) + len(step.opened) if step else 0))
            if step and step.live <= last.live:
                options = [step]
                break
            options += [step] if step else []
        pending += [(step, ready) for step in reversed(options)]
    return DeadEnd(states.lowest_refused or limit + 1, is_backward, frozenset(came_by))


def _path(came_by: dict[int, list[int]], state: int) -> Order:
    tasks: list[int] = []
    while step := came_by[state]:
        tasks += reversed(step)
        state ^= mask(step)
    return tuple(reversed(tasks))
