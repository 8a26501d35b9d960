"""Buffer types: those that a tensor may come to have, and the one that a plan gives it."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from insitu.ir import MemRefType, TensorType, Type, layouts
from insitu.ir.types import I8, MapLayout
from insitu.rules.model.buffer_types import allocated_type, satisfies
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.model.views import (
    Border,
    Cast,
    Collapse,
    Expand,
    Opaque,
    View,
    trusted_view_type,
    view_type,
)

_MOST_LAYOUTS = 8  # of one tensor; a loop that slices its own argument would make them endless
_BYTES = MemRefType(None, I8, None, "bytes")  # no buffer's type, but a demand on its allocation


def view_of(node: Node, move: Offer) -> View | None:
    return node.view if move.parent is node.base else None


def keeps_every_byte(node: Node, move: Offer) -> bool:
    """True if a move takes all of its parent, which may in turn have an allocation of its own."""
    parent = move.parent
    if parent is None or not parent.moves or parent.serves is not None:
        return False
    return isinstance(view_of(node, move), Cast | Collapse | Expand | None)


def fresh_type(graph: Graph, node: Node) -> Type:
    plain = node.declared or allocated_type(graph, node)
    return plain if node.wanted is None or satisfies(plain, node.wanted) else node.wanted


def _shaped_as(node: Node, buffer: Type) -> Type:
    """A view's sizes may be better known than its tensor's type says, or less well."""
    if not isinstance(node.type, TensorType):
        return buffer
    if isinstance(buffer, MemRefType) and buffer.shape != node.shape and node.shape is not None:
        return replace(buffer, shape=node.shape)
    return buffer


class Possibilities:
    """The layouts of the tensors from which a misfit may arise, under all plans at once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.starts: list[tuple[Offer | None, Node, Type]] = []
        self.maps: list[tuple[Offer | None, Node, Type, Node, Type]] = []
        self.misfits: list[tuple[Offer | None, Node, Type, Node]] = []
        declared = (node.declared for node in graph.nodes if isinstance(node.declared, MemRefType))
        self._has_maps = any(t.shape is not None and not layouts.strides_of(t) for t in declared)
        self._explore(closure(filter(self._is_fussy, graph.nodes), _givers))
        causes = closure((parent for _, parent, _, _ in self.misfits), _givers)
        self.starts = [row for row in self.starts if row[1] in causes]
        self.maps = [row for row in self.maps if row[3] in causes]
        self._demand_bytes()

    def _demand_bytes(self) -> None:
        """A tensor whose elements change their type must fill a dense allocation of insitu's.

        This demand passes from a tensor to its parent, as a layout does the other way.
        """
        inputs = [(offer, offer.parent) for offer in self._graph.retypings if offer.parent]
        self.starts += [(offer, parent, _BYTES) for offer, parent in inputs]

        def parents(node: Node) -> list[Node]:
            return [
                move.parent for move in node.moves if move.parent and self._is_whole(node, move)
            ]

        for node in sorted(closure((node for _, node in inputs), parents), key=lambda n: n.id):
            for move in node.moves:
                if not self._is_whole(node, move):
                    self.misfits.append((move, node, _BYTES, node))
                elif move.parent:
                    self.maps.append((move, node, _BYTES, move.parent, _BYTES))

    def _is_whole(self, node: Node, move: Offer) -> bool:
        if move.parent is None:
            return node.is_static and fresh_type(self._graph, node) == allocated_type(
                self._graph, node
            )
        return keeps_every_byte(node, move)

    def _is_fussy(self, node: Node) -> bool:
        return self._has_maps or node.wanted is not None or isinstance(node.view, Collapse | Opaque)

    def _explore(self, nodes: set[Node]) -> None:
        takers: defaultdict[Node, list[tuple[Offer | None, Node]]] = defaultdict(list)
        found: defaultdict[Node, set[Type]] = defaultdict(set)
        pending: deque[tuple[Node, Type]] = deque()

        def reach(node: Node, buffer: Type) -> Type:
            if buffer not in found[node] and len(found[node]) >= _MOST_LAYOUTS:
                buffer = _widest(buffer)
            if buffer not in found[node]:
                found[node].add(buffer)
                pending.append((node, buffer))
            return buffer

        for node in sorted(nodes, key=lambda node: node.id):
            for move in node.moves:
                if move.parent:
                    takers[move.parent].append((move, node))
                else:
                    self.starts.append((move, node, reach(node, fresh_type(self._graph, node))))
            if not node.moves and (node.declared or not node.incoming):
                self.starts.append((None, node, reach(node, fresh_type(self._graph, node))))
            if node.declared is None or node.widens:
                for source in node.incoming:
                    takers[source].append((None, node))
        while pending:
            parent, buffer = pending.popleft()
            for taken_by, node in takers[parent]:
                viewed = self._through(taken_by, node, buffer)
                if viewed is None:
                    self.misfits.append((taken_by, parent, buffer, node))
                else:
                    self.maps.append((taken_by, parent, buffer, node, reach(node, viewed)))

    def _through(self, move: Offer | None, node: Node, buffer: Type) -> Type | None:
        if move is None:
            joins_a_map = isinstance(buffer, MemRefType) and not layouts.strides_of(buffer)
            is_join = len(node.incoming) + node.widens > 1
            return None if joins_a_map and node.sizes and is_join else buffer
        view = view_of(node, move)
        buffer = allocated_type(self._graph, node) if move.is_retyped else buffer
        viewed = view_type(view, buffer) if view else buffer
        if viewed is None:
            return None
        viewed = _shaped_as(node, viewed)
        return viewed if node.wanted is None or satisfies(viewed, node.wanted) else None


def _givers(node: Node) -> Iterator[Node]:
    yield from (move.parent for move in node.moves if move.parent)
    if node.declared is None or node.widens:
        yield from node.incoming


def _widest(buffer: Type) -> Type:
    if isinstance(buffer, MemRefType) and buffer.layout and layouts.strides_of(buffer):
        return replace(buffer, layout=layouts.fully_dynamic(buffer.shape))
    return buffer


def infer_types(graph: Graph, move_of: Callable[[Node], Offer | None]) -> dict[Node, Type]:
    """The narrowest type of each buffer, to a fixed point through loops, blocks and calls."""
    types: dict[Node, Type] = {}
    takers: defaultdict[Node, list[Node]] = defaultdict(list)
    roots: list[Node] = []
    joins: list[Node] = []
    for node in graph.nodes:
        move = move_of(node)
        if move and move.is_retyped:
            roots.append(node)  # it has the type of a new buffer
        elif move and move.parent:
            takers[move.parent].append(node)
        elif node.incoming and (node.declared is None or node.widens):
            (roots if node.widens else joins).append(node)
            for source in node.incoming:
                takers[source].append(node)
        else:
            roots.append(node)
    # A join that no buffer ever reaches, such as the result of an endless recursion, comes last.
    for root in (*roots, *joins):
        if root in types:
            continue
        types[root] = fresh_type(graph, root)
        pending = [root]
        while pending:
            giver = pending.pop()
            for node in takers.get(giver, ()):
                buffer = _taken(node, move_of(node), types[giver], types.get(node, node.declared))
                if types.get(node) != buffer:
                    types[node] = buffer
                    pending.append(node)
    return types


def _taken(node: Node, move: Offer | None, given: Type, so_far: Type | None) -> Type:
    if move is None:
        if isinstance(given, MemRefType) and isinstance(so_far, MemRefType):
            return layouts.join([so_far, _shaped_like(given, so_far)])
        return _shaped_as(node, given)
    view = view_of(node, move)
    if view is None or isinstance(view, Border):
        return _shaped_as(node, given)
    # A view without a type serves no move that was chosen. Nor does a legal plan take a view that
    # a map forbids, but a cost function is shown other plans too.
    has_map = isinstance(given, MemRefType) and isinstance(given.layout, MapLayout)
    if node.serves is not None or has_map:
        found = view_type(view, given)
        if found is None and isinstance(given, MemRefType):
            found = replace(given, shape=node.shape, layout=None)
        return _shaped_as(node, found or given)
    return _shaped_as(node, trusted_view_type(view, given))


def _shaped_like(buffer: MemRefType, other: MemRefType) -> MemRefType:
    return buffer if buffer.shape == other.shape else replace(buffer, shape=other.shape)
