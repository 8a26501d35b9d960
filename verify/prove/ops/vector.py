"""Vectors. One is a single term, and only an access to memory looks at its lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from insitu.ir import Op, Type, VectorType
from insitu.ir.affine import Dim
from insitu.ir.types import I1
from insitu.verify.faults import Undecided
from insitu.verify.prove.addresses import require_aligned
from insitu.verify.prove.choices import (
    at_most,
    below,
    both,
    choose,
    either,
    equal,
    first_of,
    inside,
    is_empty,
    ite,
    mapped,
    truth,
)
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.opaque import require_twin
from insitu.verify.prove.ops.views import at_window
from insitu.verify.prove.regions import run_region
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.steps import Slice, dense_strides
from insitu.verify.prove.tensors import Lanes, Operation, Tensor, element_type
from insitu.verify.prove.terms import UNDEFINED, Expr, Index, Term, point, unknown


def lane(vector: Term, index: Index, element: Type) -> Term:
    def of_leaf(leaf: Term) -> Term:
        name = getattr(getattr(leaf, "head", None), "name", None)
        if isinstance(leaf, Expr) and name == ("splat",):
            return leaf.args[0]
        if isinstance(leaf, Expr) and name == ("mask",):
            return both(*(below(at, n) for at, n in zip(index or (0,), leaf.args, strict=True)))
        return UNDEFINED if leaf is UNDEFINED else Operation("lane", element)(leaf, *index)

    return mapped(vector, of_leaf)


def _shape(type_: Type) -> Index:
    assert isinstance(type_, VectorType)
    scale = unknown("vscale", (), (1, 2**16))
    return tuple(scale * n if d in type_.scalable else n for d, n in enumerate(type_.shape))


@handles("vector.vscale")
def _vscale(run: Run, op: Op, operands: list[Any]) -> list[Term]:
    return [unknown("vscale", (), (1, 2**16))]


@handles("vector.create_mask", "vector.constant_mask", models="mask_dim_sizes")
def _create_mask(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    type_, shape = op.result.type, _shape(op.result.type) or (1,)
    assert isinstance(type_, VectorType)
    limits = operands or [
        shape[d] if n and d in type_.scalable else n for d, n in enumerate(op.get("mask_dim_sizes"))
    ]
    limits = [n if at_most(n, x) == 1 else x for x, n in zip(limits, shape, strict=True)]
    if tuple(limits) == shape or is_empty(limits) == 1:
        return [Operation(("splat",), type_)(int(tuple(limits) == shape))]
    return [Operation(("mask",), type_)(*map(run.control, limits))]


@handles("vector.broadcast")
def _broadcast(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    source = operands[0]
    if op.operands[0].type == op.result.type:
        return [source]
    if not isinstance(op.operands[0].type, VectorType):
        return [Operation(("splat",), op.result.type)(source)]
    if isinstance(source, Expr) and getattr(source.head, "name", None) == ("splat",):
        return [Operation(("splat",), op.result.type)(*source.args)]
    return [Operation(("vector.broadcast",), op.result.type)(source)]


@handles("vector.mask")
def _mask(run: Run, op: Op, operands: list[Term]) -> list[Any]:
    is_full = operands[0] == Operation(("splat",), op.operands[0].type)(1)
    run.mask = None if is_full else operands[0]
    try:
        results = run_region(run, op.regions[0])
    finally:
        run.mask = None
    if len(operands) > 1 and results and not is_full:
        results[0] = Operation("passthru", op.results[0].type)(operands[0], results[0], operands[1])
    return results


def _window(
    run: Run, op: Op, base: Tensor | Memref, type_: Type, starts: Sequence[Term], mask: Term | None
) -> tuple[Slice, Lanes, list[int]]:
    """The window of memory, which of it is touched, and the vector's axis for each dimension."""
    whole, shape, map_ = run.shape_of(base), _shape(type_), op.get("permutation_map")
    if isinstance(element_type(next(x.type for x in op.operands if x.type != type_)), VectorType):
        raise Undecided("the prover cannot transfer elements that are vectors")
    results = map_.results if map_ else [Dim(d) for d in range(len(whole) - len(shape), len(whole))]
    axes = {result.position: axis for axis, result in enumerate(results) if isinstance(result, Dim)}
    kept, offsets = sorted(axes), tuple(map(run.control, starts))
    sizes = tuple(shape[axes[d]] if d in axes else 1 for d in range(len(whole)))
    window = Slice(offsets, sizes, (1,) * len(whole), tuple(kept), may_stick_out=True)
    enabled = run.mask if mask is None else mask
    clipped = [d for d in kept if map_ and not op.get("in_bounds")[axes[d]]]

    def lanes(index: Index) -> Term:
        place = window.forward(index)
        on = 1 if enabled is None else truth(lane(enabled, index, I1))
        return both(on, *(below(place[d], whole[d]) for d in clipped))

    index = point(window.shape, run.depth)
    active = both(inside(index, window.shape), lanes(index))
    for at, size in zip(window.forward(index), whole, strict=True):
        run.expect(inside([at], [size]), "its lanes are in bounds", active)
    if not map_ and isinstance(base, Memref) and whole:
        for when, view in run.options(base):
            run.expect(
                either(at_most(sizes[-1], 1), equal(view.strides[-1], 1)),
                "the last stride is 1",
                when,
            )
    if (alignment := op.get("alignment")) and isinstance(base, Memref):
        require_aligned(run, at_window(run, base, window), alignment)
    return window, lanes, [axes[d] for d in kept]


@handles(
    "vector.transfer_read",
    "vector.load",
    "vector.maskedload",
    models="permutation_map in_bounds alignment nontemporal",
)
def _load(run: Run, op: Op, operands: list[Any]) -> list[Term]:
    base, type_, rank = operands[0], op.result.type, len(run.shape_of(operands[0]))
    assert isinstance(type_, VectorType)
    extras = operands[1 + rank :][:: -1 if op.name == "vector.maskedload" else 1]
    window, lanes, axes = _window(
        run, op, base, type_, operands[1 : 1 + rank], (extras[1:] or [None])[0]
    )
    seen = (
        base.through(window)
        if isinstance(base, Tensor)
        else run.read(at_window(run, base, window), lanes)
    )

    def other(index: Index) -> Term:
        padding: Term = extras[0] if extras else UNDEFINED
        return lane(padding, index, type_.element) if op.name == "vector.maskedload" else padding

    loaded = Tensor(window.shape, lambda i: choose(lanes(i), lambda: seen.at(i), lambda: other(i)))
    return [run.node(("vector", tuple(axes)), type_, [run.part(loaded)]).at(())]


@handles(
    "vector.transfer_write",
    "vector.store",
    "vector.maskedstore",
    models="permutation_map in_bounds alignment nontemporal",
)
def _store(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    at = -1 if op.name == "vector.maskedstore" else 0
    type_, vector, (base, *rest) = op.operands[at].type, operands.pop(at), operands
    assert isinstance(type_, VectorType)
    rank = len(run.shape_of(base))
    window, lanes, axes = _window(run, op, base, type_, rest[:rank], (rest[rank:] or [None])[0])
    order = [axes.index(axis) for axis in range(len(axes))]
    stored = Tensor(window.shape, lambda i: lane(vector, tuple(i[d] for d in order), type_.element))
    if isinstance(base, Tensor):
        return [run.read(base).updated(window, stored, lanes)]
    run.write(at_window(run, base, window), stored, lanes)
    return []


@handles("vector.gather", "vector.scatter")
def _scattered(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    """Offsets may run on into later rows, so the strides are part of what it is given."""
    base, scalars = operands[0], [*operands[1:], *([] if run.mask is None else [run.mask])]
    old = run.read(base)
    layouts = (
        [(1, dense_strides(old.shape))]
        if isinstance(base, Tensor)
        else [(c, x.strides) for c, x in run.options(base)]
    )
    for d, size in enumerate(old.shape):
        stride = first_of([(when, strides[d]) for when, strides in layouts])
        scalars.append(stride if d == len(old.shape) - 1 else ite(at_most(size, 1), 0, stride))
    is_gather = op.name == "vector.gather"
    type_ = op.result.type if is_gather else element_type(op.operands[0].type)
    node = run.node((op.name, len(scalars)), type_, [run.part(x) for x in (old, *scalars)])
    require_twin(run, node)
    if is_gather:
        return [node.at(())]
    if isinstance(base, Tensor):
        return [node.tensor(old.shape)]
    run.write(base, node.tensor(old.shape))
    return []
