"""Which ops of a block must follow which, and orders that keep to that."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from heapq import heappop, heappush

from msgspec import Struct
from msgspec.structs import replace

from insitu.ir import Block, Op, Value
from insitu.ir.call_graph import strong_components

Order = tuple[int, ...]  # of a block's ops or a relaxation's tasks, by their first positions
Edge = tuple[int, int]  # the first goes before the second


class Precedence(Struct, frozen=True, eq=False, dict=True):
    block: Block
    uses: list[list[Value]]  # each op's operands, and what its regions capture
    before: list[list[int]]  # the ops that each must follow. The terminator follows all
    defined: dict[Value, int]

    @property
    def ops(self) -> tuple[Op, ...]:
        return self.block.ops

    @cached_property
    def positions(self) -> dict[Op, int]:
        return {op: position for position, op in enumerate(self.ops)}

    @property
    def written(self) -> Order:
        return tuple(range(len(self.ops)))

    def after(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.ops]
        for position, row in enumerate(self.before):
            for earlier in row:
                found[earlier].append(position)
        return found

    def with_edges(self, edges: Iterable[Edge]) -> Precedence:
        before = [list(row) for row in self.before]
        for first, second in edges:
            before[second].append(first)
        return replace(self, before=before)

    def preferring(self, edges: Iterable[Edge]) -> Precedence:
        """With those of the edges that close no cycle."""
        edges = list(edges)
        groups = strong_components(self.written, self.with_edges(edges).before.__getitem__)
        group = {position: number for number, row in enumerate(groups) for position in row}
        sure = self.with_edges(edge for edge in edges if group[edge[0]] != group[edge[1]])
        doubtful = [edge for edge in edges if group[edge[0]] == group[edge[1]]]
        rank = {position: n for n, position in enumerate(sure.sorted(doubtful))}
        return sure.with_edges(edge for edge in doubtful if rank[edge[0]] < rank[edge[1]])

    def sorted(self, wishes: Iterable[Edge] = ()) -> Order:
        """List scheduling: of the ready ops, the first as written that breaks no wish."""
        waiting, after = [len(row) for row in self.before], self.after()
        wanting, wished = [0] * len(self.ops), dict[int, list[int]]()
        for first, second in wishes:
            wanting[second] += 1
            wished.setdefault(first, []).append(second)
        ready = sorted((wanting[n] > 0, n) for n, count in enumerate(waiting) if not count)
        order: dict[int, None] = {}
        while ready:
            if (position := heappop(ready)[1]) in order:
                continue
            order[position] = None
            for counts, row in ((waiting, after[position]), (wanting, wished.get(position, []))):
                for later in row:
                    counts[later] -= 1
                    if not counts[later] and not waiting[later]:
                        heappush(ready, (wanting[later] > 0, later))
        assert len(order) == len(self.ops), "the edges form a cycle"
        return tuple(order)
