"""How often a tensor's readers go over it, which decides whether a transposed view is slow."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from math import prod

from insitu.ir import Op
from insitu.ir.affine import Dim
from insitu.rules.model.contents import closure, reads_by_node
from insitu.rules.model.graph import Graph, Node, Use

_MOST_WALKS = 4  # beyond this, it is faster to transpose once: see docs/performance.md


class Walks:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._options = graph, graph.options

    def are_many(self, node: Node) -> bool:
        """True if its readers, all together, go over each element more than a few times."""
        family = closure([node], self._views)
        reads = {(use.op, use.node): use for each in family for use in self._reads[each]}
        elements = sum(self._elements_read(use, node) for use in reads.values() if not use.feeds)
        return elements > _MOST_WALKS * self._elements(node.shape)

    @cached_property
    def _reads(self) -> defaultdict[Node, list[Use]]:
        return reads_by_node(self._graph)

    @cached_property
    def _receivers(self) -> defaultdict[Node, list[Node]]:
        found: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in self._graph.nodes:
            for source in node.incoming:
                found[source].append(node)
        return found

    def _views(self, node: Node) -> list[Node]:
        heirs = [use.feeds for use in self._reads[node] if use.feeds and use.inherited]
        return [heir for heir in heirs if not heir.is_computed] + self._receivers[node]

    def _elements_read(self, use: Use, origin: Node) -> int:
        count = self._elements(use.window.shape if use.window else use.node.shape)
        if use.op.indexing_maps is not None:
            count = max(count, self._iterations(use.op))
        scope = use.scope
        while scope.parent and not scope.holds(origin.scope):
            if scope.loop and (op := scope.loop.op):
                trips = self._iterations(op) if op.indexing_maps else self._graph.indices.trips(op)
                count *= self._options.assume_trips if trips is None else trips
            scope = scope.parent
        return count

    def _iterations(self, op: Op) -> int:
        assert op.indexing_maps is not None
        sizes: dict[int, int | None] = {}
        for operand, map_ in zip(op.operands, op.indexing_maps.value, strict=True):
            for index, size in zip(map_.results, getattr(operand.type, "shape", ()), strict=False):
                if isinstance(index, Dim):
                    sizes[index.position] = sizes.get(index.position) or size
        return self._elements(tuple(sizes.values()))

    def _elements(self, shape: tuple[int | None, ...] | None) -> int:
        return prod(self._options.assume_size if size is None else size for size in shape or ())
