"""Walks a program's ops and blocks, and records how control passes tensors between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from insitu.ir import Block, InputError, Op, Region, Value
from insitu.ir.dominance import ControlFlow, successor_operands
from insitu.ir.front_ends import LOWERED_DIALECTS
from insitu.ir.indices import width
from insitu.ir.program import is_function
from insitu.rules.extract.memref_aliases import MemrefAliases
from insitu.rules.extract.outside import OutsideStorage
from insitu.rules.extract.program_index import ProgramIndex
from insitu.rules.extract.result_sizes import ResultSizes
from insitu.rules.extract.steps import Steps
from insitu.rules.extract.stops import stopping_ops
from insitu.rules.model.graph import (
    Graph,
    Jump,
    Loop,
    Node,
    Point,
    Siblings,
    Signature,
)
from insitu.rules.model.registry import Declared

Visit = Callable[["Describer", Op], None]
# Ops that steer control, or that are made of several steps, describe themselves step by step.
Model = Declared | Visit


class Watch(NamedTuple):
    """For programs with storage that code beyond the tensors can reach."""

    on_entry: Callable[[Describer], None]
    after: Visit


class Describer(Steps):
    """What each dialect's models are given to describe their ops with."""

    def __init__(
        self,
        graph: Graph,
        index: ProgramIndex,
        sizes: ResultSizes,
        visit: Visit,
        watch: Watch | None,
    ) -> None:
        super().__init__(graph, index)
        self.result_sizes = sizes
        self.function: Signature | None = None
        self.outside = OutsideStorage(
            MemrefAliases(index, trusts_restrict=not self.options.results_owned)
        )
        self.late_reads: list[Node] = []  # by regions that may run until the function returns
        self.postponed: dict[Value, Op] = {}  # to run just before the one user of their result
        # By the number of operands, and then by axis and operands.
        self.concats: dict[int, dict[tuple[int, tuple[Value, ...]], Value]] = {}
        self._visit, self._watch = visit, watch
        self._stopping = stopping_ops(index)

    def visit(self, ops: Sequence[Op]) -> None:
        for op in ops:
            self._visit(self, op)
            if op in self._stopping:
                self.graph.stops.append(self.now)
            if self._watch and not is_function(op):
                self.op = op
                self._watch.after(self, op)
            if self.graph.registry.moves:
                self.graph.ends[op] = self.now
            if op.results:
                self.graph.born.update(dict.fromkeys(op.results, (self.scope, self.now)))
                if width(op.results[0].type):  # of equal values, the first must be numbered first
                    self.graph.indices.term(op.results[0])

    def expand(self, op: Op, simpler: list[Op]) -> None:
        """Describe other ops in this one's stead. The last of them gives its results."""
        simpler[-1] = replace(simpler[-1], results=op.results)
        self.graph.expansions[op] = simpler
        for each in simpler:
            self.index.add(each, self.index.parents[op])
        known = len(self.graph.nodes)
        self.visit(simpler)
        for node in self.graph.nodes[known:]:
            node.op = op  # the program knows no other

    def visit_up_to_terminator(self, block: Block) -> Op:
        if self._watch:
            self._watch.on_entry(self)
        self.visit(block.ops[:-1])
        self.begin(block.terminator)
        if self._watch:
            self._watch.after(self, block.terminator)
        return block.terminator

    def region(
        self,
        region: Region,
        opens: Point,
        on_entry: Callable[[Block], None],
        on_exit: Callable[[Op], None],
        loop: Loop | None = None,
        *,
        is_root: bool = False,
    ) -> None:
        """Describe the reachable blocks. `on_exit` takes the terminators that leave the region."""
        siblings = None
        if len(region) > 1:
            flow = ControlFlow(region)
            siblings = Siblings(flow, self.new_loop(None) if flow.cycles() else None)
        since = (self.now[0] + 1,)
        branches: list[tuple[int, int, dict[int, Node]]] = []
        for position in siblings.flow.order if siblings else range(len(region)):
            block = region[position]
            with self.enter(block, opens, loop, is_root=is_root) as scope:
                if siblings:
                    scope.siblings, siblings.scopes[position] = siblings, scope
                    siblings.positions[scope] = position
                if position == 0:
                    on_entry(block)
                else:
                    self.receive(block.arguments)
                if block.ops and block.terminator.successors:
                    branch = self.visit_up_to_terminator(block)
                    branches += [(position, *edge) for edge in self._branch(branch)]
                elif block.ops:
                    on_exit(self.visit_up_to_terminator(block))
        if siblings and siblings.cycle:
            siblings.cycle.end = self.now
        for source, target, sent in branches:
            assert siblings
            goes_back = siblings.flow.is_back_edge(source, target)
            self.jump(sent, region[target].arguments, since, goes_back=goes_back)

    def _branch(self, op: Op) -> Iterator[tuple[int, dict[int, Node]]]:
        ranges = successor_operands(op)
        if ranges is None and self.tensors(op.operands):
            raise self.fail(f"cannot tell which block '{op.name}' passes its tensors to")
        edges = [self.send(positions) for positions in ranges or [range(0)] * len(op.successors)]
        return zip(op.successors, edges, strict=True)

    def send(self, positions: range, *, as_destinations: bool = False) -> dict[int, Node]:
        """The operands that a jump passes on, by their place among what it passes."""
        take = self.destination if as_destinations else self.pass_operand
        operands = self.op.operands[positions.start : positions.stop]
        sent = {i: take(positions[i]) for i in self.tensors(operands)}
        self.tick()
        for node in sent.values():
            self.use(node).feeds = node
        return sent

    def receive(self, values: Sequence[Value]) -> list[Node]:
        """Define block arguments or results, all at the present point."""
        received = {values[i]: self.new(values[i].type, at=self.now) for i in self.tensors(values)}
        for value, node in received.items():
            self.bind(value, node)
        return list(received.values())

    def jump(
        self,
        sent: dict[int, Node],
        values: Sequence[Value],
        since: Point,
        *,
        goes_back: bool = False,
    ) -> None:
        pairs = [(node, self.graph.given[values[i]]) for i, node in sent.items()]
        self.connect(pairs, since, goes_back=goes_back)

    def connect(
        self, pairs: Sequence[tuple[Node, Node]], since: Point, *, goes_back: bool = False
    ) -> None:
        for source, target in pairs:
            target.incoming.append(source)
        if pairs:
            self.graph.jumps.append(Jump(tuple(pairs), since, goes_back))

    def is_allowed(self, op: Op) -> bool:
        return not self.options.dialect_filter or op.dialect in self.options.dialect_filter

    def demand_unknown_ops(self, op: Op) -> None:
        if self.is_allowed(op) and not self.options.allow_unknown_ops:
            if op.dialect in LOWERED_DIALECTS:
                cause = f"cannot bufferize '{op.name}': take it to linalg first with --lower"
                raise InputError(op.location, cause)
            raise InputError(
                op.location,
                f"cannot bufferize '{op.name}': describe it in a --plugin, "
                "or leave it on tensors with --allow-unknown-ops",
            )
