"""Where a description has got to: the op, its block, and the point in time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from insitu.ir import Block, InputError, Op, Region, Value
from insitu.rules.extract.program_index import ProgramIndex
from insitu.rules.model.graph import (
    Graph,
    Loop,
    Node,
    Point,
    Scope,
)


class Cursor:
    """Steps happen in the order in which they are recorded, in `scope` and on behalf of `op`."""

    def __init__(self, graph: Graph, index: ProgramIndex) -> None:
        self.graph, self.index, self.options = graph, index, graph.options
        self.op = graph.program.module
        self.now: Point = (0,)
        self.scope = Scope(self.op.body, None, self.now)
        self._agenda: list[Node] = []
        self._is_claimed = False  # whether the agenda belongs to an op yet

    def tick(self) -> Point:
        self.now = (self.now[0] + 1,)
        return self.now

    def fail(self, cause: str) -> InputError:
        return InputError(self.op.location, cause)

    def tensors(self, values: Sequence[Value]) -> list[int]:
        """The positions of the values that get a buffer."""
        return [i for i, value in enumerate(values) if self.index.is_tensor(value.type)]

    def begin(self, op: Op) -> None:
        """From here on, new nodes are stored just before this op runs."""
        self.op = op
        if self.graph.agenda.get(op) is self._agenda:
            return
        self.graph.described.add(op)
        self.finish()
        self.graph.agenda[op], self._is_claimed = self._agenda, True

    def finish(self) -> None:
        """From here on, new nodes are stored just after the current op has run."""
        if self._is_claimed:
            self._agenda, self._is_claimed = [], False

    def defer(self, op: Op, node: Node) -> None:
        """Leave a new node for the op's own rewrite to store."""
        self._agenda.remove(node)
        self.graph.deferred[op] = node

    def new_loop(self, op: Op | None, *, is_parallel: bool = False) -> Loop:
        loop = Loop(len(self.graph.loops) + 1, op, (self.now[0] + 1,), is_parallel=is_parallel)
        self.graph.loops.append(loop)
        return loop

    @contextmanager
    def enter(
        self, block: Block, opens: Point, loop: Loop | None = None, *, is_root: bool = False
    ) -> Iterator[Scope]:
        outer, op = self.scope, self.op
        scope = Scope(block, None if is_root else outer, opens, self.tick(), loop=loop)
        if not is_root:
            checked = bool(loop and loop.is_parallel and self.options.check_parallel_regions)
            scope.parallel_depth = outer.parallel_depth + checked
            scope.bans_allocation = outer.bans_allocation
        self.scope = self.graph.scopes[block] = scope
        self.graph.born.update((argument, (scope, scope.start)) for argument in block.arguments)
        self.finish()
        yield scope
        scope.end = self.tick()
        if loop:
            loop.end = scope.end
        self.scope, self.op = outer, op
        self._agenda, self._is_claimed = [], False

    def close(self, regions: Sequence[Region]) -> Point:
        """Leave an op's regions. Its results are defined at the point returned."""
        point = self.tick()
        for block in (block for region in regions for block in region):
            if block in self.graph.scopes:
                self.graph.scopes[block].closes = point
        return point
