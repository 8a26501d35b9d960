"""The ops whose results could be views of their inputs, and the views that they would be."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from insitu.ir import TensorType, layouts
from insitu.ir.indices import Term
from insitu.ir.types import Shape
from insitu.rules.model.graph import Graph, Node, Step
from insitu.rules.model.views import Cast, Collapse, Expand, Slice, View, static, transposition
from insitu.rules.moves.rearranging import Rearrangement, rearrangement
from insitu.rules.moves.walks import Walks


class Elision(Struct, frozen=True):
    is_strided: bool  # the view has other strides than the result would
    source: Node
    steps: tuple[Step, ...]  # from the source to the result
    back: tuple[Step, ...] = ()  # and from the result to the source, unless it is strided


def find_elisions(graph: Graph) -> dict[Node, Elision]:
    """Also notes each op that only moves data in the graph, whether or not it may be a view."""
    found, options, walks = {}, graph.options, Walks(graph)
    for value, node in graph.given.items():
        op = node.op
        is_result = op.results == (value,) and op not in graph.unknown and node.may_move
        if not is_result or (order := rearrangement(op)) is None:
            continue
        source = graph.rearranged[node] = graph.taken[op, 0]
        if node.pin or source.space != node.space or _is_outside(node):
            continue
        if node in graph.aligned:
            continue
        elision = _elision(source, node, order)
        if graph.has_map_layouts and elision.steps:  # MLIR takes no view of such a buffer
            continue
        is_on = "view" in options.allow if elision.is_strided else "elide" in options.moves
        if is_on and elision.is_strided and _turns_rows(source, order) and walks.are_many(node):
            graph.slow_views.add(node)
            is_on = options.rests_on_peak
        if is_on:
            found[node] = elision
    return found


def _is_outside(node: Node) -> bool:
    """True if the op's destination is a memref of the program's, which it may expect to be set."""
    while node.base:
        node = node.base
    return node.supply is not None and node.guard is None


def _turns_rows(source: Node, order: Rearrangement) -> bool:
    """True if the result's rows run across those of the source."""
    wide = [d for d in order if d is not None and _shape(source)[d] != 1]
    return bool(wide) and wide[-1] != max(wide)


def _elision(source: Node, result: Node, order: Rearrangement) -> Elision:
    # Either type may know a size that the other leaves open.
    old, new = _sizes(source), _sizes(result)
    for dimension, behind in enumerate(order):
        if behind is not None:
            is_known = _shape(result)[dimension] is not None
            old[behind] = new[dimension] = new[dimension] if is_known else old[behind]
    wide = [d for d in order if d is not None and old[d] != 1]
    repeats = [behind is None and size != 1 for behind, size in zip(order, new, strict=True)]
    if wide == sorted(wide) and not any(repeats):
        forth, back = _Chain(source, old), _Chain(result, new)
        return Elision(False, source, forth.reshape(new).to(result), back.reshape(old).to(source))
    chain = _Chain(source, old)
    if wide != sorted(wide):
        chain.reshape([size for size in old if size != 1])
        turned = [old[d] for d in wide]
        chain.add(transposition(result.op, [sorted(wide).index(d) for d in wide]), turned)
    chain.reshape([1 if is_new else size for size, is_new in zip(new, repeats, strict=True)])
    if any(repeats):
        strides = tuple(int(not is_new) for is_new in repeats)
        chain.add(Slice((0,) * len(new), tuple(new), strides, static(new)), new)
    return Elision(True, source, chain.to(result))


class _Chain:
    """Views, one of the other, that start from a tensor with these sizes."""

    def __init__(self, start: Node, sizes: Sequence[Term]) -> None:
        self._element, self._sizes = _type(start).element, sizes
        self._steps: list[Step] = []
        if static(sizes) != start.shape:
            self.add(Cast(static(sizes)), sizes)

    def add(self, view: View, sizes: Sequence[Term]) -> None:
        self._steps.append((view, TensorType(static(sizes), self._element)))
        self._sizes = sizes

    def reshape(self, sizes: Sequence[Term]) -> _Chain:
        """To sizes that differ only in their unit dimensions."""
        old, new = static(self._sizes), static(sizes)
        if old == new:
            return self
        if (groups := layouts.unit_groups(old, new)) is not None:
            self.add(Collapse(groups, old, new), sizes)
        elif (groups := layouts.unit_groups(new, old)) is not None:
            self.add(Expand(groups, tuple(sizes), new), sizes)
        else:
            self.reshape([size for size in sizes if size != 1]).reshape(sizes)
        return self

    def to(self, end: Node) -> tuple[Step, ...]:
        if static(self._sizes) != end.shape:
            self._steps.append((Cast(end.shape), end.type))
        return tuple(self._steps)


def _type(node: Node) -> TensorType:
    assert isinstance(node.type, TensorType)
    return node.type


def _shape(node: Node) -> Shape:
    return node.shape or ()


def _sizes(node: Node) -> list[Term]:
    return list(node.sizes or ())
