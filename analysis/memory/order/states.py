"""The states that an order goes through. A state has a bit for each task that has run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from insitu.analysis.memory.order.precedence import Order
from insitu.analysis.memory.order.relaxation import Relaxation


def mask(tasks: Iterable[int]) -> int:
    return sum(1 << task for task in set(tasks))


class Step(Struct, frozen=True):
    """A task, and then those that it lets run without adding bytes.

    A step that adds no bytes in all loses nothing by being taken at once: it lowers every later
    moment, since a task frees at least as much the later it runs.
    """

    state: int
    live: int
    tasks: list[int]
    opened: list[int]  # the other tasks that it makes ready


class States:
    def __init__(self, relaxation: Relaxation) -> None:
        self._relaxation, self._tasks = relaxation, relaxation.tasks
        self.last = (1 << len(self._tasks)) - 1
        self.lowest_refused: int | None = None  # the least by which a task has exceeded a limit
        self._followers = relaxation.followers()
        self._earlier = [mask(task.after) for task in self._tasks]
        self._later = [mask(row) for row in self._followers]
        self._made = [0] * len(self._tasks)
        self._reads: list[list[tuple[int, int, bool]]] = [[] for _ in self._tasks]
        self._held: list[tuple[int, int, int]] = []
        for held in relaxation.held:
            makers, readers = [] if held.maker is None else [held.maker], mask(held.readers)
            self._held.append((held.size, mask(makers), readers))
            for maker in makers:
                self._made[maker] += held.size
            for reader in held.readers:
                self._reads[reader].append((readers, held.size, reader in held.keepers))

    def live(self, state: int) -> int:
        left = ~state
        return sum(
            size for size, maker, readers in self._held if readers & left and not maker & left
        )

    def ready(self, state: int, is_backward: bool, among: Iterable[int] | None = None) -> list[int]:
        """Those that may run next, or backwards those that may have run last."""
        tasks = range(len(self._tasks)) if among is None else among
        if is_backward:
            return [task for task in tasks if state >> task & 1 and not state & self._later[task]]
        return [
            task for task in tasks if not state >> task & 1 and not ~state & self._earlier[task]
        ]

    def step(self, state: int, live: int, task: int, is_backward: bool, limit: int) -> Step | None:
        """None if the task would exceed the limit."""
        taken: list[int] = []
        opened = [task]
        position = 0
        while position < len(opened):
            each = opened[position]
            rise, added = self._run(each, state & ~(1 << each))
            after = live - added if is_backward else live + added
            height = (after if is_backward else live) + rise
            if height > limit:
                self.lowest_refused = min(height, self.lowest_refused or height)
            if height > limit or (taken and after > live):
                position += 1
                continue
            state, live, position = state ^ 1 << each, after, 0
            taken.append(each)
            opened.remove(each)
            near = self._tasks[each].after if is_backward else self._followers[each]
            opened += self.ready(state, is_backward, near)
        return Step(state, live, taken, opened) if taken else None

    def _run(self, task: int, before: int) -> tuple[int, int]:
        """How far a task rises above the bytes of the state before it, and how many it adds."""
        left, freed, kept = ~(before | 1 << task), 0, 0
        for readers, size, keeps in self._reads[task]:
            if not readers & left:
                freed += size
                kept += size if keeps else 0
        own, added = self._tasks[task], self._made[task] - freed
        return max(own.starting, added + kept + own.writing), added

    def tidied(self, order: Sequence[int]) -> Order:
        """Insertion sort by the tasks' numbers, with only those swaps that keep the peak."""
        peak, tidy = self._relaxation.peak(order), list[int]()
        state, live = 0, self.live(0)
        for task in order:
            before, bytes_before, position = state, live, len(tidy)
            while position and (other := tidy[position - 1]) > task:
                before ^= 1 << other
                bytes_before -= self._run(other, before)[1]
                rise, added = self._run(task, before)
                height = max(rise, added + self._run(other, before | 1 << task)[0])
                if bytes_before + height > peak:
                    break
                position -= 1
            tidy.insert(position, task)
            state, live = state | 1 << task, live + self._run(task, state)[1]
        return tuple(tidy)
