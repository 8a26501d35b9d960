"""Which tensors could share storage, under any plan and in any order of the ops.

Tensors of one *class* have one size, and either one buffer or two that are apart, unless the class
is *nested*: its tensors may then be parts of another's.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from math import prod

from insitu.ir import layouts
from insitu.ir.disjoint_sets import DisjointSets
from insitu.ir.types import I8, MemRefType, Strided
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Node
from insitu.rules.model.views import Border, Collapse, Opaque, Slice
from insitu.rules.moves.rearranging import rearrangement
from insitu.rules.moves.retype import inputs_as_wide
from insitu.rules.moves.survey import guarded_views, inputs_like


class Sharing:
    def __init__(self, graph: Graph, nodes: list[Node]) -> None:
        self._classes = DisjointSets[Node]()
        guarded = guarded_views(graph)
        nested = [*graph.may_alias, *((older, node) for node, older in graph.may_alias)]
        views: list[tuple[Node, Node]] = []  # through which nothing is written
        firsts: dict[Node, Node] = {}
        extending = [node for each in graph.extensions for node in (each.whole, each.prefix)]
        for node in nodes:
            inputs = *inputs_like(node), *inputs_as_wide(graph, node)
            same = [*node.incoming, *(each for each in inputs if each not in guarded)]
            if node.base and isinstance(node.view, Slice | Border | Opaque):
                nested.append((node, node.base))
            elif node.base:
                same.append(node.base)
            if source := viewed(graph, node):
                if source in guarded or repeated_dimensions(node):
                    views.append((node, source))
                else:
                    same.append(source)
            if node in graph.tiles and node.source and node.base:
                # In another order, one concat may extend another that holds the same part.
                other = firsts.setdefault(node.source, node.base)
                if other is not node.base and other.op.name == node.op.name == "tensor.concat":
                    nested += [(other, node.base), (node.base, other)]
                    extending += [other, node.base]
            for other in same:
                self._classes.unite(other, node)
        for node, home in graph.rejoined:
            if prod(filter(None, node.shape or ())) == prod(filter(None, home.shape or ())):
                self._classes.unite(home, node)
            else:
                nested.append((node, home))
        placeable = {self.of(node) for node in nodes if node.is_placeable}
        wishes = *graph.wishes, *(store.wish for store in graph.stores)
        for wish in [wish for wish in wishes if self.of(wish.source) in placeable]:
            self._classes.unite(wish.target, wish.source)
        self._extending = set(map(self.of, extending))
        self._outer: defaultdict[Node, set[Node]] = defaultdict(set)
        self._inner: defaultdict[Node, set[Node]] = defaultdict(set)
        for part, whole in nested:
            self._outer[self.of(part)].add(self.of(whole))
            self._inner[self.of(whole)].add(self.of(part))
        for view, source in views:
            self._outer[self.of(view)].add(self.of(source))

    def of(self, node: Node) -> Node:
        """The tensor that stands for its class."""
        return self._classes.find(node)

    def is_nested(self, node: Node) -> bool:
        return self.of(node) in self._outer

    def around(self, nodes: Iterable[Node]) -> set[Node]:
        """The classes of which these may be a part."""
        return self._beyond(nodes, self._outer)

    def within(self, nodes: Iterable[Node]) -> set[Node]:
        """The classes that may be written within these."""
        return self._beyond(nodes, self._inner)

    def may_overlap(self, one: Node, other: Node) -> bool:
        homes = {self.of(one), *self.around([one])}
        return not homes.isdisjoint({self.of(other), *self.around([other])})

    def may_spare_the_copy(self, piece: Node) -> bool:
        """False for a copy into a part of a tensor that every plan makes."""
        if not (piece.source and piece.base):
            return False
        return self.may_overlap(piece.source, piece.base) or self.of(piece.base) in self._extending

    def _beyond(self, nodes: Iterable[Node], edges: dict[Node, set[Node]]) -> set[Node]:
        next_ = (each for node in nodes for each in edges.get(self.of(node), ()))
        return closure(next_, lambda each: edges.get(each, ()))


def viewed(graph: Graph, node: Node) -> Node | None:
    """The input of an op that need not run, since its result can be a view of that."""
    return graph.rearranged[node] if any(move.is_view for move in node.moves) else None


def unlikely_views(graph: Graph) -> set[Node]:
    """Those that the cheapest plan forgoes: slow ones, and those that a reshape would copy."""
    found = {node for node in graph.slow_views if viewed(graph, node)}
    for node in graph.nodes:
        turned = node.base.base if isinstance(node.view, Collapse) and node.base else None
        source = turned and viewed(graph, turned)
        if turned and source and isinstance(node.view, Collapse) and turned.is_static:
            steps = layouts.dense(source.shape or ()).strides
            order = rearrangement(turned.op) or ()
            strides = tuple(0 if behind is None else steps[behind] for behind in order)
            view = MemRefType(turned.shape, I8, Strided(strides))
            if not layouts.is_collapsible(view, node.view.groups):
                found.add(turned)
    return found


def repeated_dimensions(node: Node) -> set[int]:
    """Those along which an op that only moves data broadcasts its input."""
    pairs = zip(rearrangement(node.op) or (), node.shape or (), strict=True)
    return {d for d, (behind, size) in enumerate(pairs) if behind is None and size != 1}
