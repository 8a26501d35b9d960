"""The problem of order, with no moves in it: tasks, and the bytes that are held between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from insitu.ir import Op
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Node


@dataclass(frozen=True, slots=True)
class Task:
    """An op that reads or writes bytes. It first starts, and then writes its results."""

    op: Op = field(compare=False)
    after: tuple[int, ...]  # the tasks that it must follow
    starting: int = 0  # bytes that it alone needs as it starts, such as those of a fill
    writing: int = 0  # and as it writes


@dataclass(frozen=True, slots=True)
class Held:
    """Bytes that are live from their maker's write to their last reader."""

    node: Node = field(compare=False)
    size: int
    maker: int | None  # None if they are there from the start
    readers: tuple[int, ...]  # at least one
    keepers: tuple[int, ...]  # the readers that cannot write their results over them


@dataclass(frozen=True, slots=True, order=True)
class Moment:
    task: int
    is_writing: bool


@dataclass(frozen=True, slots=True)
class Relaxation:
    tasks: tuple[Task, ...]
    held: tuple[Held, ...]
    spare: int = 0  # bytes of the caller's that may hold any of it

    def profile(self, order: Sequence[int]) -> dict[Moment, int]:
        """The bytes that are live at each moment of an order."""
        rank = {task: position for position, task in enumerate(order)}
        changes = [0] * (2 * len(order) + 1)
        for held in self.held:
            last = max(held.readers, key=rank.__getitem__)
            changes[0 if held.maker is None else 2 * rank[held.maker] + 1] += held.size
            changes[2 * rank[last] + 1 + (last in held.keepers)] -= held.size
        moments = (Moment(task, is_writing) for task in order for is_writing in (False, True))
        live = zip(moments, accumulate(changes), strict=False)
        return {moment: size + self.own_bytes(moment) for moment, size in live}

    def peak(self, order: Sequence[int]) -> int:
        return max(self.profile(order).values(), default=0)

    def ordered_by(self, ranks: Mapping[Op, int]) -> list[int]:
        return sorted(range(len(self.tasks)), key=lambda task: ranks[self.tasks[task].op])

    def own_bytes(self, moment: Moment) -> int:
        task = self.tasks[moment.task]
        return task.writing if moment.is_writing else task.starting

    def followers(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.tasks]
        for number, task in enumerate(self.tasks):
            for earlier in task.after:
                found[earlier].append(number)
        return found

    def ancestors(self, tasks: Iterable[int]) -> set[int]:
        """With the tasks themselves."""
        return closure(tasks, lambda task: self.tasks[task].after)

    def descendants(self, tasks: Iterable[int]) -> set[int]:
        """With the tasks themselves."""
        return closure(tasks, self.followers().__getitem__)

    def renumbered(self, order: Sequence[int]) -> Relaxation:
        """With each task's position in an order as its number."""
        rank = {task: position for position, task in enumerate(order)}

        def new(tasks: Iterable[int]) -> tuple[int, ...]:
            return tuple(sorted(rank[task] for task in tasks))

        tasks = (replace(self.tasks[n], after=new(self.tasks[n].after)) for n in order)
        held = (
            Held(
                h.node,
                h.size,
                None if h.maker is None else rank[h.maker],
                new(h.readers),
                new(h.keepers),
            )
            for h in self.held
        )
        return Relaxation(tuple(tasks), tuple(held), self.spare)

    def stretches(self, length: int) -> list[Relaxation]:
        """One problem for each run of so many tasks, where none leaves its run.

        Each ends in a task that stands for all the later ones.
        """
        held: defaultdict[int, list[Held]] = defaultdict(list)
        for each in self.held:
            for start in range((each.maker or 0) // length * length, max(each.readers) + 1, length):
                held[start].append(_within(each, start, min(length, len(self.tasks) - start)))
        found = []
        for start in range(0, len(self.tasks), length):
            tasks = [
                replace(task, after=tuple(n - start for n in task.after if n >= start))
                for task in self.tasks[start : start + length]
            ]
            rest = Task(tasks[-1].op, tuple(range(len(tasks))))
            found.append(Relaxation((*tasks, rest), tuple(held[start])))
        return found


def _within(held: Held, start: int, length: int) -> Held:
    def local(tasks: Iterable[int]) -> tuple[int, ...]:
        return tuple(sorted({min(task - start, length) for task in tasks if task >= start}))

    maker = None if held.maker is None or held.maker < start else held.maker - start
    return Held(held.node, held.size, maker, local(held.readers), local(held.keepers))
