"""The temporaries that may go to the fast space, each with its traffic and its lifetimes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import prod

from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.memory.fast.groups import Group, movable_groups
from insitu.analysis.memory.fast.knapsack import Item
from insitu.analysis.memory.fast.space import is_in, name_of, spelled
from insitu.analysis.memory.fast.threads import threads_by_block
from insitu.analysis.memory.fast.timeline import timeline
from insitu.analysis.memory.fast.traffic import traffic_by_value
from insitu.analysis.memory.pools.bounding import Ceilings
from insitu.analysis.memory.pools.pooling import rounded
from insitu.analysis.memory.pools.stage import Stage
from insitu.analysis.memory.profile import Interval
from insitu.ir.intervals import TOO_MANY
from insitu.ir.program import Program, Value
from insitu.ir.types import MemRefType, element_bytes, has_known_size
from insitu.rewrite.program import Draft
from insitu.rules.fast_memory import FastBuffer, FastMemory
from insitu.rules.options import Options


class Candidates:
    def __init__(self, draft: Draft, source: Program, options: Options) -> None:
        assert options.fast_space
        program, (space, self.capacity) = draft.program, options.fast_space
        self.space = spelled(space, program)
        ceilings = Ceilings(Stage.of(program, (), options))
        frequencies = Frequencies(program, options, ceilings.indices)
        calls = frequencies.call_graph
        self._traffic = traffic_by_value(program, frequencies)

        threads = threads_by_block(calls, ceilings)
        placed = {op.location for op in source.module.walk() if "memory_space" in op.attributes}
        owned = {op for op in draft.allocations if op.location not in placed}
        counts = {
            op: threads[block]
            for block, op in program.outer_ops
            if op.name == "memref.alloc" and op in owned and block in threads
        }
        self._sizes = {op: n for op in counts if (n := _largest_size(op.result, ceilings))}
        groups = movable_groups(calls, list(self._sizes))
        # In a pool, all but the highest buffer are padded.
        unit = max(options.buffer_alignment, 1) if options.arena or options.static else 1
        self.room = rounded(self.capacity, unit)
        held = {op.result: rounded(size, unit) * counts[op] for op, size in self._sizes.items()}

        group_of = {value: group for group in groups for value in group.values}
        least = {g: min(held[op.result] for op in g.allocations) for g in groups}
        spans: dict[Group, list[Interval]] = defaultdict(list)
        for value, first, last in timeline(calls, group_of).lifetimes:
            group = group_of[value]
            spans[group].append((first, last, held.get(value, least[group])))
        self._groups: dict[Item, Group] = {}
        for group, row in spans.items():
            traffic = sum(self._traffic.get(value, 0) for value in group.values)
            if traffic and all(self._sizes[op] <= self.capacity for op in group.allocations):
                self._groups[Item(traffic, row)] = group
        self.items = list(self._groups)

    def values(self, items: Iterable[Item]) -> list[Value]:
        return [value for item in items for value in self._groups[item].values]

    def described(self, items: Sequence[Item], held: int) -> FastMemory:
        buffers = []
        for item in sorted(items, key=lambda item: -item.value):
            allocations = self._groups[item].allocations
            locations = tuple(dict.fromkeys(op.location for op in allocations))
            size = max(self._sizes[op] for op in allocations)
            buffers.append(FastBuffer(locations, size, round(item.value)))
        moved = set(self.values(items))
        there = sum(
            amount
            for value, amount in self._traffic.items()
            if value in moved or is_in(value, self.space)
        )
        total = round(sum(self._traffic.values()))
        space = name_of(self.space)
        return FastMemory(space, self.capacity, held, round(there), total, tuple(buffers))


def _largest_size(buffer: Value, ceilings: Ceilings) -> int | None:
    """On any input. None if it has no bound."""
    assert isinstance(buffer.type, MemRefType)
    count, element = prod(ceilings.shape(buffer)), buffer.type.element
    return count * element_bytes(element) if count < TOO_MANY and has_known_size(element) else None
