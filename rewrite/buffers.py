"""Makes each tensor's buffer as its move says, when the first op asks for it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.ir import (
    INDEX,
    UNIT,
    Attribute,
    Block,
    Builder,
    Index,
    InputError,
    MemRefType,
    Op,
    Type,
    Value,
    layouts,
)
from insitu.ir.indices import Formula, Term
from insitu.rewrite import emit
from insitu.rewrite.constants import Constants
from insitu.rewrite.own_work import OwnWorks
from insitu.rewrite.storage import Storage
from insitu.rules.model.buffer_types import allocated_type
from insitu.rules.model.graph import Graph, Guard, Node, Refill, Scope
from insitu.rules.model.plan import Plan
from insitu.rules.model.type_inference import view_of
from insitu.rules.model.views import (
    MEMREF_VIEWS,
    Collapse,
    Expand,
    Slice,
    Transpose,
    View,
    trusted_view_type,
)


class Buffers:
    """A buffer is made at the end of what has been built so far of its tensor's own block."""

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self.graph, self.plan = graph, plan
        self.storage = Storage(graph)
        self.builders: dict[Scope, Builder] = {}
        # MLIR finds no symbol from within an op that it does not know, so another block names them.
        self.symbol_builders: dict[Builder, Builder] = {}
        self.tables: list[Constants] = []
        self.made: dict[Node, Value] = {}
        self._stays, self.unused = plan.stays, plan.unused
        self.priced: set[Op] = set()  # those that it has built, and that depend on the moves
        self.own_works = OwnWorks(graph)
        self.passed: set[Op] = set()  # the ops that have been rewritten so far
        self.taken_early: set[Op] = set()  # the program's views of memrefs that have run before
        self._early: dict[tuple[Builder, Value], Value] = {}
        # MLIR can change a buffer's element type only if it was allocated as bytes.
        retyped = (each.site for each in graph.retypings if plan.move(each.site) is each)
        self._byte_roots = {self._root(site) for site in retyped}
        self._bytes: dict[Node, Value] = {}

    def _root(self, node: Node) -> Node:
        while (move := self.plan.move(node)) and move.parent:
            node = move.parent
        return node

    def allocation(self, node: Node) -> Value:
        """What was allocated for a tensor that has a buffer of its own."""
        return self._bytes.get(node) or self.made[node]

    def type(self, node: Node) -> Type:
        return self.plan.types.get(node) or allocated_type(self.graph, node)

    def bind(self, node: Node, buffer: Value) -> None:
        self.made[node] = emit.cast(self.builders[node.scope], buffer, self.type(node))

    def buffer(self, node: Node) -> Value:
        chain = []
        link: Node | None = node
        while link is not None and link not in self.made:
            chain.append(link)
            link = move.parent if (move := self.plan.move(link)) else None
        for link in reversed(chain):
            b = self.builders[link.scope]
            location, b.location = b.location, link.op.location
            self.bind(link, self._make(b, link))
            if (move := self.plan.move(link)) and move.is_deferred:
                self.settle(b, link)
            b.location = location
        return self.made[node]

    def settle(self, b: Builder, node: Node) -> None:
        """Give a tensor the contents that its move promises."""
        move = self.plan.move(node)
        if move is None or node in self.unused:
            return
        start = len(b.ops)
        if move.source and node not in self._stays:
            source, target = self.buffer(move.source), self.buffer(node)
            sides = [self._parts(b, node.copied_parts, side) for side in (source, target)]
            for pair in zip(*sides, strict=True):
                self.storage.copy(b, node, *pair)
        elif move.refill and move.refill.producer:
            self._refill(b, move.refill, self.buffer(node))
        elif move.refill:
            for part in self._parts(b, node.filled_parts, self.buffer(node)):
                self._refill(b, move.refill, part)
        if move.work:
            self.own_works.save(b, move, self.buffer(node))
        self.priced.update(b.ops[start:])

    def _parts(self, b: Builder, parts: Sequence[Slice], buffer: Value) -> list[Value]:
        return [self._view(b, part, buffer) for part in parts] or [buffer]

    def tensor(self, b: Builder, node: Node, type_: Type) -> Value:
        """For an op that stays on tensors."""
        kept: Node | None = node
        while kept and kept.inherits and not kept.view and (move := self.plan.move(kept)):
            kept = move.parent if move.parent is kept.base and not kept.is_destination else None
        if kept and isinstance(kept.supply, Value) and kept.supply.type == type_:
            return kept.supply
        buffer = self.buffer(node)
        if self.graph.registry.tensor_like(type_):
            return emit.cast(b, buffer, type_)
        return b.value("bufferization.to_tensor", [buffer], type_)

    def index(self, b: Builder, term: Term) -> Index:
        if isinstance(term, int):
            return term
        if isinstance(term, Formula):
            sides = self.index(b, term.left), self.index(b, term.right)
            return b.index(emit.compute(b, term.operator, *sides))
        if term in self.graph.dimensions:
            node, dimension = self.graph.dimensions[term]
            return b.index(emit.size(b, self.buffer(node), dimension))
        value = self.scalar(b, term)
        return value if value.type == INDEX else b.value("arith.index_cast", [value], INDEX)

    def scalar(self, b: Builder, value: Value) -> Value:
        """A value that is wanted early is worked out by its recipe, unless its op has run."""
        recipe = self.graph.recipes.get(value)
        if recipe is None or recipe.op in self.passed:
            return recipe.op.result if recipe else value
        if (b, value) not in self._early:
            op, operands = recipe.op, []
            for given, taken in zip(recipe.operands, op.operands, strict=True):
                if isinstance(given, Node):
                    operands.append(self.buffer(given))
                elif isinstance(given, Value) and taken.type != INDEX:
                    operands.append(self.scalar(b, given))
                else:
                    operands.append(b.index(self.index(b, given)))
            if op.name in MEMREF_VIEWS:
                self.taken_early.add(op)
            name = "memref.load" if op.name == "tensor.extract" else op.name
            self._early[b, value] = b.value(name, operands, value.type, op.attributes)
        return self._early[b, value]

    def indices(self, b: Builder, terms: Sequence[Term]) -> list[Index]:
        return [self.index(b, term) for term in terms]

    def _make(self, b: Builder, node: Node) -> Value:
        move, type_ = self.plan.move(node), self.type(node)
        if move is None:
            return self._supplied(b, node, type_)
        if node in self._byte_roots:
            self._bytes[node] = self.storage.allocate_bytes(b, type_)
            return emit.view_bytes(b, self._bytes[node], type_)
        if move.is_retyped:
            return emit.view_bytes(b, self._bytes[self._root(node)], type_)
        if move.parent is None:
            return self.storage.allocate(b, node, type_, self.indices(b, node.sizes or ()))
        if piece := self.graph.resizable.get(node):
            return self._if_it_fits(b, piece, self.made[move.parent])
        return self._view(b, view_of(node, move), self.made[move.parent])

    def _if_it_fits(self, b: Builder, result: Node, argument: Value) -> Value:
        """Where a paired result goes: its argument if their sizes agree, or else a new buffer."""
        assert result.source
        if result in self._stays:
            return self.buffer(result.source)
        if result.sizes is None:
            raise InputError(b.location, "cannot tell whether an unranked result fits its argument")
        sizes = self.indices(b, result.sizes)
        equal = [
            emit.compare(b, "eq", size, room)
            for size, room in zip(sizes, emit.sizes(b, argument), strict=True)
            if isinstance(room, Value)
        ]

        def allocate(inner: Builder) -> Value:
            return self.storage.allocate(inner, result, argument.type, sizes)

        return emit.choose(b, equal, lambda _: argument, allocate)

    def _supplied(self, b: Builder, node: Node, type_: Type) -> Value:
        supply = node.supply
        assert supply is not None, f"nothing has given {node} its buffer"
        if isinstance(supply, Value):
            if supply.type != node.type or self.graph.registry.tensor_like(node.type):
                return emit.cast(b, self.scalar(b, supply), type_)
            marks = {"read_only": UNIT} if node.guard is Guard.READ_ONLY else {}
            return b.value("bufferization.to_buffer", [supply], type_, marks)
        if isinstance(supply, Attribute):
            assert isinstance(type_, MemRefType)
            supply = self.tables[-1].name(supply, type_, node.op.location)
        b = self.symbol_builders.get(b, b)
        return b.value("memref.get_global", [], type_, {"name": Attribute.symbol(supply)})

    def _view(self, b: Builder, view: View | None, source: Value) -> Value:
        if isinstance(view, Slice):
            parts = (self.indices(b, part) for part in (view.offsets, view.sizes, view.strides))
            offsets, sizes, strides = parts
            return emit.subview(b, source, offsets, sizes, strides, view.dropped)
        if isinstance(view, Transpose):
            return emit.transpose(b, source, view.order)
        if not isinstance(view, Collapse | Expand):
            return source
        if isinstance(view, Expand):
            shape = zip(self.indices(b, view.sizes), view.shape, strict=True)
            extents = [b.index(size) if known is None else known for size, known in shape]
            return emit.expand(b, source, view.groups, extents)
        if emit.memref_type(source).layout is not None and view.drops_only_units:
            dropped = layouts.dropped_dimensions(view.wide, view.shape)
            origin = [0] * len(view.wide)
            return emit.subview(b, source, origin, emit.sizes(b, source), None, dropped)
        type_ = trusted_view_type(view, source.type)
        return b.value("memref.collapse_shape", [source], type_, emit.reassociation(view.groups))

    def _refill(self, b: Builder, refill: Refill, target: Value) -> None:
        if isinstance(refill.scalar, Attribute):
            scalar = b.value("arith.constant", [], refill.scalar.type, {"value": refill.scalar})
            emit.fill(b, scalar, target)
        elif refill.scalar:
            emit.fill(b, self.scalar(b, refill.scalar), target)
        else:
            assert refill.producer
            op, body = refill.producer, refill.producer.body
            arguments = tuple(Value(argument.type, op.location) for argument in body.arguments)
            block = Block(arguments, (replace(body.terminator, operands=arguments[:1]),))
            operands = (*map(self.buffer, refill.inputs), target)
            b.ops.append(replace(op, operands=operands, results=(), regions=((block,),)))
