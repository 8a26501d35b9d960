"""The tensors that ops compute, from the term that a body gives at any point."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from insitu.ir import AffineMap, Type
from insitu.ir.affine import Dim
from insitu.verify.prove.choices import subterms
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.run import Run
from insitu.verify.prove.steps import Pick
from insitu.verify.prove.tensors import GIVEN, POINTWISE, Node, Part, Tensor, filled, instance
from insitu.verify.prove.terms import Expr, Index, Term, depth_bit, mask_of, point


def pointwise(run: Run, shape: Index, type_: Type, term: Term) -> Tensor:
    if not mask_of(term) & depth_bit(run.depth):
        if run.is_source:
            run.record.uniform.add(term)
        return filled(shape, term)
    part, depth = (shape, term), run.depth
    if is_plain(term, depth):  # such as an iota, for offsets
        return Tensor(shape, lambda index: instance(part, depth, index))
    node = run.node(POINTWISE, type_, [part])
    return constant_along(node, shape, idle_axes(node.parts[0], depth))


def name_operand(run: Run, operand: Tensor | Memref, type_: Type) -> None:
    """Give a tensor of many pieces a node, so that one more piece does not repeat them all.

    Both programs do so after the same op has read it, and so mostly get the same node.
    """
    if run.scope or run.state.guard != 1 or not run.attempt.abridges():
        return
    tensor = run.read(operand)
    shape, term = run.part(tensor)
    named = pointwise(run, shape, type_, term)
    if isinstance(operand, Tensor):
        operand.restate(named)
    elif len(operand.options) == 1 and (view := operand.options[0][1]).is_injective == 1:
        run.state.write(view, named)


def is_plain(term: Term, depth: int) -> bool:
    """Arithmetic on symbols that do not hide a use of the index."""
    found = subterms([term], set())
    return not any(x.kind == "apply" or _hides_index(x, depth, ("i",)) for x in found)


def _hides_index(term: Expr, depth: int, known: Sequence[str]) -> bool:
    """True for what a loop or a nested op makes of a point, unless its head is `known`."""
    if term.kind == "apply":
        return bool(getattr(term.head, "mask", 0) & depth_bit(depth))
    if term.kind != "symbol" or not term.mask & depth_bit(depth):
        return False
    return not (isinstance(term.head, tuple) and term.head[0] in known)


def cuttable(outputs: Sequence[AffineMap]) -> list[int]:
    """The loops of which each iteration writes elements of its own, in every output."""
    if len(outputs) == 1 and (loops := outputs[0].projection) is not None:
        return sorted(loops)
    if not all(isinstance(x, Dim | int) for map_ in outputs for x in map_.results):
        return []
    every = range(outputs[0].dims)
    return [d for d in every if all(map_.results.count(Dim(d)) == 1 for map_ in outputs)]


def reduced(node: Node, outputs: Sequence[AffineMap], k: int, shape: Index) -> Tensor:
    """Output `k` of a node whose parts are each output's term, and then each one's init."""
    idle = [idle_axes(part, node.depth) for part in node.parts]
    axes = []
    for loop in cuttable(outputs):
        places = [map_.results.index(Dim(loop)) for map_ in outputs]
        rows = zip([loop] * len(outputs) + places, idle, strict=True)
        if all(axis in found for axis, found in rows):
            axes.append(places[k])
    return constant_along(node, shape, axes)


def idle_axes(part: Part, depth: int) -> set[int]:
    """Those along which the elements are surely all the same."""
    idle = {x: d for d, x in enumerate(point(part[0], depth)) if x != 0}
    for term in subterms([part[1]], set()):
        idle.pop(term, None)
        if not idle or _hides_index(term, depth, ("i", GIVEN)):
            return set()
    return set(idle.values())


def constant_along(node: Node, shape: Index, axes: Collection[int]) -> Tensor:
    """Nothing shows where a tile lies along such axes, so its place there must not matter."""
    if not axes:
        return node.tensor(shape)
    sources = tuple(None if d in axes else d for d in range(len(shape)))
    return node.tensor(shape).through(Pick(shape, sources))
