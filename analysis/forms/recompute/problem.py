"""The problem of recomputing in one block. Tasks and values are numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.memory.order.relaxation import Relaxation


class Problem(Struct, frozen=True):
    """Each list but `sizes` and `makers` has an entry for each task, in the block's order."""

    sizes: Sequence[int]
    makers: Sequence[int | None]  # None for a value that is there from the start
    reads: Sequence[Mapping[int, bool]]  # True if the task cannot write over the value
    makes: Sequence[Sequence[int]]
    starting: Sequence[int]  # the bytes that a task alone needs as it starts
    writing: Sequence[int]  # and as it writes, its results included
    work: Sequence[int | None]  # None if it may not run again

    @staticmethod
    def of(relaxation: Relaxation, work: Sequence[int | None]) -> Problem:
        tasks = relaxation.tasks
        reads: list[dict[int, bool]] = [{} for _ in tasks]
        makes: list[list[int]] = [[] for _ in tasks]
        writing = [task.writing for task in tasks]
        for value, held in enumerate(relaxation.held):
            for reader in held.readers:
                reads[reader][value] = reader in held.keepers
            if held.maker is not None:
                makes[held.maker].append(value)
                writing[held.maker] += held.size
        return Problem(
            sizes=[held.size for held in relaxation.held],
            makers=[held.maker for held in relaxation.held],
            reads=reads,
            makes=makes,
            starting=[task.starting for task in tasks],
            writing=writing,
            work=[each if made else None for each, made in zip(work, makes, strict=True)],
        )

    def with_inner(self, inner: Mapping[int, int]) -> Problem:
        """With the bytes that some tasks need for their regions or callees."""
        starting = [size + inner.get(task, 0) for task, size in enumerate(self.starting)]
        return replace(self, starting=starting)

    def remaker(self, value: int) -> int | None:
        """The task that makes a value, if it may run again."""
        maker = self.makers[value]
        return None if maker is None or self.work[maker] is None else maker

    def height(self, task: int, later: int, dying: Sequence[int]) -> int:
        """The most that is live while a task runs.

        `later` counts the bytes that are held past it, and `dying` lists what it is last to read.
        """
        starting, writing = self.starting[task], self.writing[task]
        for value in dying:
            starting += self.sizes[value]
            if self.reads[task][value]:
                writing += self.sizes[value]
        return later + max(starting, writing)

    def floor(self) -> int:
        """No timeline is lower: a task needs its operands, and what cannot be made again."""
        ends = {value: task for task, row in enumerate(self.reads) for value in row}
        changes = [0] * (len(self.reads) + 1)
        for value, end in ends.items():
            if self.remaker(value) is None:
                maker = self.makers[value]
                changes[0 if maker is None else maker + 1] += self.sizes[value]
                changes[end] -= self.sizes[value]
        heights = [0]
        for task, fixed in zip(range(len(self.reads)), accumulate(changes), strict=False):
            dying = [v for v in self.reads[task] if self.remaker(v) is not None or ends[v] == task]
            # A task that may run again may also run only later, when less is held.
            if self.work[task] is None:
                heights.append(self.height(task, fixed, dying))
            else:
                heights.append(self.height(task, 0, list(self.reads[task])))
        return max(heights)
