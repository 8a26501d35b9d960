"""The steps that ops are made of: tensors, and the reads and writes of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import cast

from insitu.ir import INDEX, MemRefType, Op, TensorType, Type, Value
from insitu.ir.indices import Term, combine, unknowns
from insitu.rules.extract.cursor import Cursor
from insitu.rules.extract.program_index import ProgramIndex
from insitu.rules.model.graph import (
    Graph,
    Need,
    Node,
    Pin,
    Point,
    Use,
    Wish,
    Write,
)
from insitu.rules.model.views import Cast, Collapse, Expand, Slice, View


class Steps(Cursor):
    def __init__(self, graph: Graph, index: ProgramIndex) -> None:
        super().__init__(graph, index)
        self.anchored: set[Value] = set()  # must stay in their buffers, for the user to see
        # For values that are not the same tensor to all their users.
        self.seen_by: dict[Value, Callable[[Op], Node]] = {}
        self._nodes: dict[Value, Node] = {}

    def node(self, value: Value) -> Node:
        if value not in self._nodes:
            raise self.fail("uses a tensor before its definition, which no buffer can do")
        return self.seen_by[value](self.op) if value in self.seen_by else self._nodes[value]

    def operand(self, position: int) -> Node:
        return self.node(self.op.operands[position])

    def bind(self, value: Value, node: Node) -> None:
        node.value = node.value or value
        self.graph.given[value] = self._nodes[value] = node
        if value in self.anchored:
            # Its buffer is spoken for, so its other users may need the contents saved.
            self.finish()
            self._nodes[value] = self.site(node)

    @contextmanager
    def standing_in(self, nodes: Mapping[Value, Node]) -> Iterator[None]:
        """Meanwhile, these values are other tensors."""
        before = {value: self._nodes[value] for value in nodes}
        self._nodes.update(nodes)
        yield
        self._nodes.update(before)

    def new(
        self, type_: Type, sizes: Sequence[Term] | None = None, at: Point | None = None
    ) -> Node:
        node = self.graph.add_node(type_, self.op, self.scope, at or self.tick())
        self._agenda.append(node)
        self.size(node, sizes)
        node.space = self.encoded_space(type_)
        return node

    def size(self, node: Node, sizes: Sequence[Term] | None = None) -> None:
        """Give a node its sizes. Those that nothing gives are asked of its buffer at run time."""
        shape = node.shape
        if shape is None:
            return
        if None not in shape:
            node.sizes = cast("tuple[int, ...]", shape)
            return
        known: list[Term] = []
        for dimension, extent in enumerate(shape):
            if extent is not None:
                known.append(extent)
            elif sizes is not None:
                known.append(sizes[dimension])
            else:
                known.append(unknown := Value(INDEX))
                self.graph.dimensions[unknown] = node, dimension
                self.graph.born[unknown] = node.scope, node.point
        node.sizes = tuple(known)
        for size in map(self.graph.indices.expand, known):
            births = (self.graph.born.get(value) for value in unknowns(size))
            if any(birth and birth[0] is self.scope for birth in births):
                self.graph.indices.sizes.add(size)

    def encoded_space(self, type_: Type) -> str | None:
        if kind := self.graph.registry.tensor_like(type_):
            return getattr(kind.buffer_type(type_), "space", None)
        if self.options.use_encoding_for_memory_space and isinstance(type_, TensorType):
            spaced = type_.encoding and self.index.parse_type(f"memref<i8, {type_.encoding}>")
            if spaced is None and type_.encoding:
                raise self.fail(f"the encoding {type_.encoding} cannot be a memory space")
            return spaced.space if isinstance(spaced, MemRefType) else None
        return None

    def allocation(self, type_: Type, sizes: Sequence[Term] | None) -> Node:
        """Storage with nothing in it yet, which may be taken from elsewhere and earlier."""
        node = self.new(type_, sizes)
        node.may_move = node.is_lazy = node.is_placeable = True
        node.floor = self.scope.start
        return node

    def view(self, base: Node, view: View | None, type_: Type, *, inherits: bool = True) -> Node:
        """A tensor that is always stored in a view of another."""
        node = self.new(type_, _view_sizes(base, view))
        node.base, node.view, node.is_lazy = base, view, True
        window = view if isinstance(view, Slice) else None
        node.inherits = inherits
        self._use_base(node, window)
        return node

    def site(self, base: Node, *, inherits: bool = True, operand: int | None = None) -> Node:
        """A tensor that is stored in another's buffer, or in one of its own."""
        node = self.new(base.type, base.sizes)
        node.base, node.inherits, node.operand = base, inherits, operand
        node.may_move = node.is_lazy = True
        self._use_base(node, None)
        return node

    def _use_base(self, node: Node, window: Slice | None) -> None:
        assert node.base
        use = self.use(node.base, Need.CONTENTS if node.inherits else Need.STORAGE)
        use.feeds, use.window, use.inherited = node, window, True

    def destination(self, position: int, *, inherits: bool = True, own: bool = True) -> Node:
        """The site at which an operand is written in place or elsewhere."""
        value = self.op.operands[position]
        if own and self.is_own_empty(value):
            empty = self.node(value)
            node = self.new(value.type, empty.sizes)
            node.may_move, node.operand = True, position
        else:
            node = self.site(self.node(value), inherits=inherits, operand=position)
        node.is_destination = node.is_placeable = True
        node.is_lazy = False
        self.graph.taken[self.op, position] = node
        return node

    def is_own_empty(self, value: Value) -> bool:
        """True if each user of this tensor.empty should get a buffer of its own."""
        definition = self.index.definitions[value]
        if definition.name != "tensor.empty" or definition in self.graph.unknown:
            return False
        users = self.index.users[value]
        if "reuse" not in self.options.moves:
            return len(users) == 1 and self.node(value).scope is self.scope
        return value not in self.index.viewed

    def pass_operand(self, position: int, *, inherits: bool = True) -> Node:
        """The site at which an operand is handed on as it is, or as a copy."""
        node = self.site(self.operand(position), inherits=inherits, operand=position)
        node.is_lazy = False
        self.graph.taken[self.op, position] = node
        return node

    def pinned(self, node: Node, pin: Pin) -> Node:
        """A site that must write over a node, whatever copy of it was saved."""
        site = self.site(node, inherits=False)
        site.pin = pin
        return site

    def use(self, node: Node, need: Need = Need.CONTENTS) -> Use:
        self.graph.uses.append(Use(node, self.now, self.scope, self.op, need))
        return self.graph.uses[-1]

    def hold(self, nodes: Sequence[Node], need: Need = Need.STORAGE) -> None:
        self.tick()
        for node in nodes:
            self.use(node, need)

    def read(self, node: Node, window: Slice | None = None) -> Use:
        use = self.use(node)
        use.window = window
        return use

    def write(self, node: Node, spares: Node | None = None, *, frees: bool = False) -> None:
        self.graph.writes.append(Write(node, self.now, self.op, spares, frees))

    def keep_outside(self, node: Node, window: Slice) -> None:
        """Say that the newest node, a destination, takes its base's contents but for a window."""
        if node.base and node.inherits:
            use = self.graph.uses[-1]
            use.window, use.skips_window = window, True

    def piece(self, whole: Node, view: View | None, type_: Type) -> Node:
        """Write a part of a tensor."""
        node = self.view(whole, view, type_, inherits=False)
        node.is_computed = True
        self.write(node, spares=whole)
        return node

    def transfer(self, source: Node, whole: Node, view: Slice | None, *, wish: bool = True) -> Node:
        """Copy a tensor into a part of another, unless it is there already."""
        self.tick()
        self.use(source).feeds = whole
        node = self.piece(whole, view, source.type)
        node.source, node.is_computed, node.is_lazy = source, False, False
        node.sizes = source.sizes
        self.tick()
        use = self.use(source)
        use.feeds, use.in_step = whole, (node,)
        if wish:
            self.graph.wishes.append(Wish(source, node, self.scope))
        return node

    def is_whole(self, window: Slice, node: Node) -> bool:
        """True if a slice takes every element."""
        terms = self.graph.indices
        sizes = zip(window.sizes, window.strides, node.sizes or (), strict=False)
        return all(
            terms.expand(size) == terms.expand(extent) and 1 in (terms.expand(stride), extent)
            for size, stride, extent in sizes
        )


def _view_sizes(base: Node, view: View | None) -> Sequence[Term] | None:
    match view:
        case Slice(_, sizes, _):
            dropped = view.dropped
            return [size for dimension, size in enumerate(sizes) if dimension not in dropped]
        case Expand(_, sizes):
            return sizes
        case Collapse(groups) if base.sizes is not None:
            wide = base.sizes
            return [reduce(_times, (wide[d] for d in group)) for group in groups]
        case Cast(shape) if shape is not None and base.sizes is None:
            while base.sizes is None and base.base and isinstance(base.view, Cast | None):
                base = base.base  # it may have had a rank before
            return base.sizes if len(base.sizes or ()) == len(shape) else None
        case Cast() | None:
            return base.sizes
    return None


def _times(left: Term, right: Term) -> Term:
    return combine("*", left, right)
