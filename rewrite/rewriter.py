"""Walks a program and rebuilds it on buffers. Values that are not tensors stay the same objects."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from insitu.ir import Block, Builder, Op, Region, Type, Value
from insitu.rewrite import emit
from insitu.rewrite.buffers import Buffers
from insitu.rules.model.graph import Graph, Node
from insitu.rules.model.plan import Plan

Rewrite = Callable[["Rewriter", Op], None]


class Rewriter(Buffers):
    def __init__(self, graph: Graph, plan: Plan, choose: Callable[[Rewriter, Op], Rewrite]) -> None:
        super().__init__(graph, plan)
        self._choose = choose
        self.b = Builder()
        self._outside: Builder | None = None  # of the unregistered op that is being rewritten
        self.receivers: dict[Node, Node] = {}  # for each tensor that a jump passes on
        for jump in reversed(graph.jumps):
            self.receivers.update(jump.pairs)

    def visit(self, op: Op) -> None:
        if op not in self.graph.described:
            self.b.ops.append(op)
        elif op in self.graph.conditions:
            self._visit_guarded(op)
        elif op in self.graph.expansions:
            self.prepare(op)
            for simpler in self.graph.expansions[op]:
                self.visit(simpler)
        else:
            self.prepare(op)
            self._emit(op)
        if op in self.own_works.waiting:
            self.own_works.restore(self.b, op)
        self.passed.add(op)

    def _emit(self, op: Op) -> None:
        start = len(self.b.ops)
        self._choose(self, op)(self, op)
        result = self.graph.given.get(op.results[0]) if op.results else None
        if op in self.graph.conditions or (result and self.graph.only_moves_data(result)):
            self.priced.update(inner for new in self.b.ops[start:] for inner in new.walk())

    def prepare(self, op: Op) -> None:
        """Make the copies that go before an op."""
        self.b.location = op.location
        for node in self.graph.agenda.get(op, ()):
            self.settle(self.b, node)

    def _visit_guarded(self, op: Op) -> None:
        """From the tensor whose move is `guard` on, the op's work goes under a branch."""
        outer, condition = self.b, self.graph.conditions[op]
        outer.location, test = op.location, None
        for node in self.graph.agenda[op]:
            if (move := self.plan.move(node)) and move.condition:
                test, self.b = self.scalar(outer, condition.value), Builder(op.location)
            self.settle(self.b, node)
        self._emit(op)
        inner, self.b = self.b, outer
        if test and inner.ops:
            emit.when(outer, test, condition.holds, inner)

    def operand(self, op: Op, position: int) -> Value:
        """The operand, or its buffer under the type that whatever receives it has."""
        node = self.graph.taken.get((op, position))
        if node is None:
            return op.operands[position]
        if op in self.graph.unknown:
            return self.tensor(self.b, node, op.operands[position].type)
        return emit.cast(self.b, self.buffer(node), self.type(self.receivers.get(node, node)))

    def operands(self, op: Op) -> tuple[Value, ...]:
        return tuple([self.operand(op, position) for position in range(len(op.operands))])

    def output(self, value: Value) -> Value:
        return self.buffer(self.graph.given[value])

    def rebuild(self, op: Op, types: Mapping[Value, Type] | None = None) -> None:
        """The same op on buffers. Of its tensor results, only those that join others are left."""
        given, operands, regions = self.graph.given, self.operands(op), self.regions(op)
        if op in self.graph.unknown:
            self.b.ops.append(replace(op, operands=operands, regions=regions))
            return
        joins = [value for value in op.results if value in given and given[value].incoming]
        types = types or {value: self.type(given[value]) for value in joins}
        buffers = {value: Value(types[value], value.location) for value in joins}
        results = tuple([buffers.get(v, v) for v in op.results if v in buffers or v not in given])
        self.b.ops.append(replace(op, operands=operands, results=results, regions=regions))
        for value, buffer in buffers.items():
            self.bind(given[value], buffer)

    def regions(self, op: Op) -> tuple[Region, ...]:
        outer = self._outside
        if op.origin is not None and op.regions:
            self._outside = (outer or self.b) if _may_capture(op) else None
        regions = tuple([self.region(region) for region in op.regions])
        self._outside = outer
        return regions

    def region(self, region: Region, further: Sequence[Node] = ()) -> Region:
        """Blocks that control never reaches are left out. The entry takes `further` arguments."""
        if not region or region[0] not in self.graph.scopes:
            return region
        siblings = self.graph.scopes[region[0]].siblings
        order = siblings.flow.order if siblings else [0]
        places = {position: place for place, position in enumerate(sorted(order))}
        outer, drafts = self.b, {}
        for position in order:
            block = region[position]
            self.b = self.builders[self.graph.scopes[block]] = Builder(outer.location)
            if self._outside:
                self.symbol_builders[self.b] = self._outside
            arguments = [self._argument(value) for value in block.arguments]
            arguments += [self._receive(node, node.op) for node in (() if position else further)]
            for op in block.ops:
                self.visit(op)
            # A later block may still ask this one for a buffer, which goes before its branch.
            branch = [self.b.ops.pop()] if block.ops and block.terminator.successors else []
            moved = [
                replace(op, successors=tuple(places[s] for s in op.successors)) for op in branch
            ]
            drafts[position] = tuple(arguments), self.b, moved
        self.b = outer
        if self.taken_early and len(region) == 1:
            self._drop_unused_views(drafts[0][1])
        return tuple(Block(a, (*b.ops, *last)) for _, (a, b, last) in sorted(drafts.items()))

    def _drop_unused_views(self, b: Builder) -> None:
        """The program's own view of a memref may have no user left, once it is taken early."""
        if self.taken_early.isdisjoint(b.ops):
            return
        kept, used = [], set[Value]()
        for op in reversed(b.ops):
            if op not in self.taken_early or not used.isdisjoint(op.results):
                kept.append(op)
                used.update(value for inner in op.walk() for value in inner.operands)
        b.ops[:] = reversed(kept)

    def _argument(self, value: Value) -> Value:
        node = self.graph.given.get(value)
        if node is None or node.supply is value:
            return value
        return self.made.get(node) or self._receive(node, value)

    def _receive(self, node: Node, origin: Value | Op) -> Value:
        self.made[node] = Value(self.type(node), origin.location)
        return self.made[node]


def _may_capture(op: Op) -> bool:
    """True if an unregistered op is known not to be isolated from above."""
    within = [inner for inner in op.walk() if inner is not op]
    blocks = (block for each in (op, *within) for region in each.regions for block in region)
    own = {value for block in blocks for value in block.arguments}
    own.update(value for inner in within for value in inner.results)
    return op.name == "async.execute" or any(not own.issuperset(x.operands) for x in within)


def vanish(r: Rewriter, op: Op) -> None:
    """For an op that is nothing but the views and copies that its tensors' moves make."""
