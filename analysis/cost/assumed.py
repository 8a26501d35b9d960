"""The sizes of a graph's tensors, traced as those of the output's buffers will be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from insitu.analysis.cost.frequency import Frequencies
from insitu.ir import MemRefType, TensorType, Value
from insitu.ir.indices import Formula, Term, combine, is_small
from insitu.ir.types import element_bytes, is_static
from insitu.rules.model.graph import Graph, Node
from insitu.rules.model.views import Border, Opaque, Slice

_DEEPEST = 100  # a size with a longer history counts as an unknown


class TensorSizes:
    """What no formula gives is left to `Frequencies`, which assumes it for the measurement too."""

    def __init__(self, graph: Graph, frequencies: Frequencies) -> None:
        self._graph, self._frequencies = graph, frequencies
        self._sizes: dict[Value, Term] = {}

    def once(self, node: Node) -> int:
        """The bytes that one allocation for a tensor adds to the peak."""
        is_ours = not self._graph.registry.tensor_like(node.type)
        return round(self._frequencies.once(self._factors(node))) if is_ours else 0

    def total(self, node: Node, user: Node) -> float:
        """The bytes of a tensor, as often as the user is made."""
        return self._frequencies.total(user.scope.block, self._factors(node))

    def sure(self, node: Node) -> int:
        """As `once`, or 0 if the size may differ between plans, trips or calls."""
        is_steady = node.scope.parent is None and not self._frequencies.call_graph.callee
        is_steady &= not self._graph.options.static  # where a bound takes the assumption's place
        return self.once(node) if node.is_static or (is_steady and self.are_consistent) else 0

    @cached_property
    def are_consistent(self) -> bool:
        """False if two sizes that are equal at run time are assumed to differ.

        The output then gets one assumption or the other, by which of the two buffers a plan keeps.
        """
        if all(map(is_static, {node.type for node in self._graph.nodes})):
            return True
        pairs = (pair for pair in self._equal() if not (pair[0].is_static and pair[1].is_static))
        agree = all(self.total(one, one) == self.total(other, one) for one, other in pairs)
        return agree and all(map(self._fills_its_window, self._graph.nodes))

    def _fills_its_window(self, node: Node) -> bool:
        """An inserted part has its source's sizes, but the output's subview has the op's own."""
        if node.is_static or not isinstance(node.view, Slice):
            return True
        factors = [self._factors(node)[0], *map(self._resolved, node.view.sizes)]
        return self._frequencies.total(node.scope.block, factors) == self.total(node, node)

    def _equal(self) -> Iterator[tuple[Node, Node]]:
        graph = self._graph
        for node in graph.nodes:
            same = [*node.incoming, *filter(None, [node.source])]
            same += [each for each in node.in_step if each.type == node.type]
            if node.base and not isinstance(node.view, Slice | Border | Opaque):
                same.append(node.base)
            yield from ((node, other) for other in same)
            yield from ((node, move.parent) for move in node.moves if move.parent and node.may_move)

    def _factors(self, node: Node) -> Sequence[Term]:
        if kind := self._graph.registry.tensor_like(node.type):
            buffer = kind.buffer_type(node.type)
            if isinstance(buffer, MemRefType):
                return [element_bytes(buffer.element), *(n or 0 for n in buffer.shape or ())]
            return [kind.size(buffer)]
        assert isinstance(node.type, TensorType)
        sizes = [self._graph.options.assume_size] if node.sizes is None else node.sizes
        return [element_bytes(node.type.element), *map(self._resolved, sizes)]

    def _resolved(self, size: Term, depth: int = 0) -> Term:
        """Traced as far as it will be in the buffer program, so that the two are priced alike."""
        if isinstance(size, Formula):
            sides = (self._resolved(side, depth + 1) for side in (size.left, size.right))
            return combine(size.operator, *sides)
        if isinstance(size, int) or depth > _DEEPEST:
            return size
        if size not in self._sizes:
            self._sizes[size] = size  # for a size that leads back to itself
            if is_small(found := self._resolved(self._source(size), depth + 1)):
                self._sizes[size] = found
        return self._sizes[size]

    def _source(self, size: Value) -> Term:
        extents = self._frequencies.extents
        if size in self._graph.dimensions:
            node, dimension = self._graph.dimensions[size]
            return extents.shape(node.value)[dimension] if node.value else size
        if size in extents.measured:
            value, dimension = extents.measured[size]
            given = self._graph.given.get(value)
            return given.sizes[dimension] if given and given.sizes else size
        return self._graph.indices.term(size)
