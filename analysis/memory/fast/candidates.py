"""The temporaries that may go to the fast space, each with its traffic and its lifetimes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import prod

from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.limit.sizes import Activations
from insitu.analysis.cost.moving import ops_of
from insitu.analysis.memory.fast.groups import Group, movable_groups
from insitu.analysis.memory.fast.knapsack import Item
from insitu.analysis.memory.fast.space import is_in, name_of, spelled
from insitu.analysis.memory.fast.threads import threads_by_block
from insitu.analysis.memory.fast.timeline import timeline
from insitu.analysis.memory.fast.traffic import traffic_by_value
from insitu.analysis.memory.profile import Interval
from insitu.ir.call_graph import CallGraph
from insitu.ir.dominance import definitions
from insitu.ir.indices import Indices
from insitu.ir.program import Op, Program, Value, is_public
from insitu.ir.types import MemRefType, element_bytes, has_known_size, is_static
from insitu.rewrite.program import Draft
from insitu.rules.fast_memory import FastBuffer, FastMemory
from insitu.rules.options import Options


class Candidates:
    def __init__(self, draft: Draft, source: Program, options: Options) -> None:
        assert options.fast_space
        program, (space, self.capacity) = draft.program, options.fast_space
        self.space = spelled(space, program)
        indices = Indices(definitions(program.module), program.module)
        frequencies = Frequencies(program, options, indices)
        calls = frequencies.call_graph
        self._traffic = traffic_by_value(program, frequencies)

        threads = threads_by_block(calls, indices)
        placed = {op.location for op in source.module.walk() if "memory_space" in op.attributes}
        owned = {op for op in draft.allocations if op.location not in placed}
        counts = {
            op: threads[block]
            for block, op in ops_of(program)
            if op.name == "memref.alloc" and op in owned and block in threads
        }
        self._sizes = _largest_sizes(list(counts), calls, indices)
        groups = movable_groups(calls, list(self._sizes))
        held = {op.result: size * counts[op] for op, size in self._sizes.items()}

        group_of = {value: group for group in groups for value in group.values}
        least = {g: min(held[op.result] for op in g.allocations) for g in groups}
        spans: dict[Group, list[Interval]] = defaultdict(list)
        for value, first, last in timeline(calls, group_of).lifetimes:
            group = group_of[value]
            spans[group].append((first, last, held.get(value, least[group])))
        self._groups: dict[Item, Group] = {}
        for group, row in spans.items():
            if traffic := sum(self._traffic.get(value, 0) for value in group.values):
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


def _largest_sizes(allocs: Sequence[Op], calls: CallGraph, indices: Indices) -> dict[Op, int]:
    """On any input. One without a bound comes out larger than any memory, or is left out."""
    shapes: dict[Value, list[Sequence[int]]] = defaultdict(list)
    if not all(is_static(op.result.type) for op in allocs):
        activations = Activations(calls, indices)
        functions = [f for group in calls.groups for f in group if f.regions[0]]
        entries = {function: activations.of(function) for function in functions}
        roots = [entry for function, entry in entries.items() if entry and is_public(function)]
        pending, seen = roots, set(roots)
        for activation in pending:
            for value, bounds in activation.shapes.items():
                shapes[value].append([most for _, most in bounds])
            for callee in activation.callees.values():
                if callee and callee not in seen:
                    seen.add(callee)
                    pending.append(callee)
    sizes = {}
    for op in allocs:
        type_ = op.result.type
        assert isinstance(type_, MemRefType)
        found = [[n or 0 for n in type_.shape or ()]] if is_static(type_) else shapes[op.result]
        if found and has_known_size(type_.element):
            sizes[op] = element_bytes(type_.element) * max(map(prod, found))
    return sizes
