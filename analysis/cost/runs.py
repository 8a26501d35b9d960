"""What one run of a region does to the heap, wherever the region is entered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from msgspec import Struct, field

from insitu.ir.call_graph import strong_components
from insitu.ir.errors import Location
from insitu.ir.program import Op, Value


class Allocation(Struct, frozen=True, eq=False):
    location: Location
    bytes: int  # none for an argument


class Heap(Struct, frozen=True, eq=False):
    """What has been allocated less what has been freed, as a sum of multiples of its parts."""

    bytes: int = 0
    parts: tuple[tuple[Heap | Allocation, int], ...] = ()

    def plus(self, part: Heap | Allocation, times: int = 1) -> Heap:
        return Heap(self.bytes + part.bytes * times, ((self, 1), (part, times)))

    def contents(self) -> Iterator[tuple[Location, int]]:
        """Allocations of one op and size come as one."""

        def parts(heap: Heap) -> list[Heap]:
            return [part for part, _ in heap.parts if isinstance(part, Heap)]

        times = Counter({self: 1})
        counts: Counter[tuple[Location, int]] = Counter()
        for (heap,) in reversed(strong_components([self], parts)):
            for part, factor in heap.parts:
                if isinstance(part, Heap):
                    times[part] += times[heap] * factor
                else:
                    counts[part.location, part.bytes] += times[heap] * factor
        return ((where, size * n) for (where, size), n in counts.items() if size * n > 0)


EMPTY = Heap()


def higher(one: Heap, other: Heap) -> Heap:
    return other if other.bytes > one.bytes else one


class Run(Struct, eq=False):
    """Bytes count from the start of the run."""

    inputs: Sequence[Any]
    values: dict[Value, Any]  # allocations, truths and numbers, as far as they are known
    results: Sequence[Any] = ()
    heap: Heap = EMPTY
    peak: Heap = EMPTY
    recurs_at: Heap | None = None  # the highest from which its function calls itself
    freed: list[Allocation] = field(default_factory=list)  # arguments of its function
    undecided: Hashable = None  # the first condition that no loop changes and nothing tells
    trace: list[tuple[Op, int, int]] = field(default_factory=list)  # bytes before and after ops
    inner: list[tuple[Run, int]] = field(default_factory=list)  # with the bytes at their starts

    def allocate(self, allocation: Allocation) -> None:
        self.heap = self.heap.plus(allocation)
        self.peak = higher(self.peak, self.heap)

    def free(self, allocation: Any) -> None:
        if isinstance(allocation, Allocation) and allocation.bytes:
            self.heap = self.heap.plus(allocation, -1)
        elif isinstance(allocation, Allocation):
            self.freed.append(allocation)

    def recur(self, heap: Heap) -> None:
        self.recurs_at = higher(self.recurs_at or heap, heap)

    def follow(self, arms: Sequence[Run], inputs: Sequence[Any]) -> list[Any]:
        """Reach each arm's peak, and go on as the one that leaves most. Gives its results."""
        for arm in arms:
            self.inner.append((arm, self.heap.bytes))
            self.peak = higher(self.peak, self.heap.plus(arm.peak))
            self.undecided = self.undecided or arm.undecided
            if arm.recurs_at:
                self.recur(self.heap.plus(arm.recurs_at))
        arm = max(arms, key=lambda arm: arm.heap.bytes)
        self.heap = self.heap.plus(arm.heap)
        ours = dict(zip(arm.inputs, inputs, strict=True))
        for argument in arm.freed:
            self.free(ours.get(argument))
        return [
            ours.setdefault(x, Allocation(x.location, x.bytes)) if type(x) is Allocation else x
            for x in arm.results
        ]

    def bytes_during(self) -> dict[Op, tuple[int, int]]:
        """The most bytes live before and after each op that it ran, at any depth."""
        starts, found = {self: 0}, dict[Op, tuple[int, int]]()
        for (run,) in reversed(strong_components([self], lambda r: [x for x, _ in r.inner])):
            for inner, live in run.inner:
                starts[inner] = max(starts.get(inner, 0), starts[run] + live)
            for op, before, after in run.trace:
                old = found.get(op, (0, 0))
                found[op] = max(old[0], starts[run] + before), max(old[1], starts[run] + after)
        return found


def state(values: Sequence[Any]) -> Hashable:
    """Equal for two rows that differ only in the identities of their allocations."""
    first: dict[Allocation, int] = {}
    return tuple(
        (first.setdefault(x, len(first)), x.bytes, x.location) if type(x) is Allocation else x
        for x in values
    )
