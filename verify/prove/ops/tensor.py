"""The tensor dialect. Most of it only says which elements come from where."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

from insitu.ir import Op, PlainType, Type, Value
from insitu.verify.faults import Undecided
from insitu.verify.interpret.values import declared_shape
from insitu.verify.prove.choices import (
    all_equal,
    at_most,
    equal,
    first_of,
    negated,
    restrict,
)
from insitu.verify.prove.flow import branch
from insitu.verify.prove.layers import box_of
from insitu.verify.prove.ops.control import counted
from insitu.verify.prove.ops.linalg import tabulated
from insitu.verify.prove.ops.scalars import compute, mixed
from insitu.verify.prove.ops.shapes import (
    as_ranked,
    check_window,
    element_in,
    extent,
    inserted_window,
    is_unranked,
    rank_of,
    regrouped,
    same_shape,
    shape_for,
    typed_shape,
    window_of,
)
from insitu.verify.prove.regions import run_region
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.steps import Reshape, Slice
from insitu.verify.prove.tensors import Patch, Tensor, element_type, filled, width_of
from insitu.verify.prove.terms import UNDEFINED, Index, Term, linear, low, product


@handles("tensor.empty")
def _empty(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    return [filled(shape_for(run, op.result.type, operands))]


@handles("tensor.splat")
def _splat(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    return [filled(shape_for(run, op.result.type, operands[1:]), operands[0])]


@handles("tensor.cast")
def _cast(run: Run, op: Op, operands: list[Tensor]) -> list[Tensor]:
    step = as_ranked(run, run.shape_of(operands[0]), op.result.type)
    return [operands[0].through(step) if step else operands[0]]


@handles("tensor.bitcast")
def _bitcast(run: Run, op: Op, operands: list[Tensor]) -> list[Tensor]:
    old, new = (Value(_signless(element_type(x.type))) for x in (op.operands[0], op.result))
    scalar, source = Op("arith.bitcast", (old,), (new,)), run.read(operands[0])
    if step := as_ranked(run, source.shape, op.result.type):
        source = source.through(step)
    type_ = element_type(op.result.type)
    return [tabulated(run, source.shape, type_, lambda i: compute(run, scalar, [source.at(i)])[0])]


def _signless(type_: Type) -> Type:
    return PlainType(f"i{bits}") if (bits := width_of(type_)) else type_


@handles("tensor.dim", "memref.dim")
def _dim(run: Run, op: Op, operands: list[Any]) -> list[Term]:
    shape = run.shape_of(operands[0])
    (dimension,) = element_in(run, (rank_of(shape),), operands[1:])
    if is_unranked(shape):
        return [extent(shape, dimension)]
    return [first_of([(equal(dimension, d), size) for d, size in enumerate(shape)] or [(1, 0)])]


@handles("tensor.rank", "memref.rank")
def _rank(run: Run, op: Op, operands: list[Any]) -> list[Term]:
    return [rank_of(run.shape_of(operands[0]))]


@handles("tensor.from_elements")
def _from_elements(run: Run, op: Op, operands: list[Term]) -> list[Tensor]:
    shape = shape_for(run, op.result.type, ())
    places = list(itertools.product(*(range(low(size)) for size in shape)))
    known: dict[Index, Term] = dict(zip(places, operands, strict=True))

    def element(index: Index) -> Term:
        if index in known or not known:
            return known.get(index, UNDEFINED)
        return first_of([(all_equal(index, place), value) for place, value in known.items()])

    return [Tensor(shape, element)]


@handles("tensor.generate")
def _generate(run: Run, op: Op, operands: list[Term]) -> list[Tensor]:
    shape, type_ = shape_for(run, op.result.type, operands), element_type(op.result.type)
    return [tabulated(run, shape, type_, lambda index: _yielded(run, op, index))]


def _yielded(run: Run, op: Op, index: Index) -> Term:
    value: Term = (run_region(run, op.regions[0], index) or [UNDEFINED])[0]
    return value


@handles("tensor.extract")
def _extract(run: Run, op: Op, operands: list[Any]) -> list[Term]:
    return [operands[0].at(element_in(run, run.shape_of(operands[0]), operands[1:]))]


@handles("tensor.insert")
def _insert(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    whole = run.read(operands[1])
    window = Slice.element(element_in(run, whole.shape, operands[2:]))
    return [whole.updated(window, filled((), operands[0]))]


@handles("tensor.extract_slice", models="static_offsets static_sizes static_strides")
def _extract_slice(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    whole, window = run.read(operands[0]), window_of(run, op, operands[1:], op.result.type)
    check_window(run, window, whole.shape)
    return [whole.through(window)]


@handles("tensor.insert_slice", models="static_offsets static_sizes static_strides")
def _insert_slice(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    part, whole = operands[0], run.read(operands[1])
    return [whole.updated(inserted_window(run, op, part, whole, operands[2:]), part)]


@handles("tensor.collapse_shape", "tensor.expand_shape", models="reassociation static_output_shape")
def _regroup(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    source = run.read(operands[0])
    step = regrouped(run, op, source.shape, operands[1:])
    as_ranked(run, step.shape, op.result.type)
    return [source.through(step)]


def reshaping(run: Run, op: Op, old: Index, sizes: Tensor) -> Reshape:
    (rank,) = sizes.shape
    if not isinstance(rank, int):
        raise Undecided("the prover cannot reshape to an unknown rank")
    shape = typed_shape(run, [run.control(sizes.at((d,))) for d in range(rank)], op.result.type)
    run.expect(equal(product(old), product(shape)), "the number of elements stays the same")
    return Reshape.whole(old, shape)


@handles("tensor.reshape")
def _reshape(run: Run, op: Op, operands: list[Tensor]) -> list[Tensor]:
    source, sizes = map(run.read, operands)
    return [source.through(reshaping(run, op, source.shape, sizes))]


@handles("tensor.concat", models="dim")
def _concat(run: Run, op: Op, operands: list[Tensor]) -> list[Tensor]:
    axis, parts = op.get("dim"), [run.read(operand) for operand in operands]
    shape = list(parts[0].shape)
    shape[axis] = linear((part.shape[axis], 1) for part in parts)
    whole, patch = typed_shape(run, shape, op.result.type), None
    offsets: list[Term] = [0] * len(shape)
    for part in parts:
        shape[axis] = part.shape[axis]
        same_shape(run, part.shape, tuple(shape))
        box = Slice.box(tuple(offsets), part.shape).cover(box_of(part.shape))
        patch = Patch(patch, box, partial(_in_appended, axis, offsets[axis]), part)
        offsets[axis] = offsets[axis] + shape[axis]
    assert patch
    return [Tensor.of(whole, patch)]


def _in_appended(axis: int, start: Term, index: Index) -> tuple[Term, Index]:
    """For an element that no later part has."""
    own = (*index[:axis], index[axis] - start, *index[axis + 1 :])
    return 1 if start == 0 else at_most(start, index[axis]), own


@handles("tensor.pad", models="static_low static_high nofold")
def _pad(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    source, rest, type_ = run.read(operands[0]), iter(operands[1:]), op.result.type
    before, after = mixed(run, op, "static_low", rest), mixed(run, op, "static_high", rest)
    for width in (*before, *after):
        run.expect(at_most(0, width), "no padding is negative")
    sizes = zip(before, source.shape, after, strict=True)
    shape = typed_shape(run, [a + size + b for a, size, b in sizes], type_)
    window = Slice.box(before, source.shape)

    def border(index: Index) -> Term:
        outside = negated(window.backward(index)[0])
        arms: list[Any] = [(outside, lambda: [_yielded(run, op, index)]), (1, lambda: [UNDEFINED])]
        found: Term = restrict((branch(run, arms) or [UNDEFINED])[0], outside)
        return found

    return [tabulated(run, shape, element_type(type_), border).updated(window, source)]


def _scattered(
    run: Run, at: Index, coordinates: Tensor, picked: Sequence[int], whole: Index
) -> Index:
    """Where an element of a gathered tensor lies in the whole one."""
    batch = len(coordinates.shape) - 1
    rest = list(at[batch:])
    keeps_units, found = len(rest) == len(whole), []
    for d in range(len(whole)):
        own = rest.pop(0) if keeps_units or d not in picked else 0
        found.append(coordinates.at((*at[:batch], picked.index(d))) if d in picked else own)
    return element_in(run, whole, found)


def _gathered_shape(coordinates: Index, picked: Sequence[int], whole: Index, rank: int) -> Index:
    keeps_units = rank == len(coordinates) - 1 + len(whole)
    rest = (1 if d in picked else n for d, n in enumerate(whole) if keeps_units or d not in picked)
    return *coordinates[:-1], *rest


@handles("tensor.gather", models="gather_dims unique")
def _gather(run: Run, op: Op, operands: list[Tensor]) -> list[Tensor]:
    (source, coordinates), picked, type_ = (
        map(run.read, operands),
        op.get("gather_dims"),
        op.result.type,
    )
    shape = _gathered_shape(
        coordinates.shape, picked, source.shape, len(declared_shape(type_) or ())
    )

    def element(index: Index) -> Term:
        return source.at(_scattered(run, index, coordinates, picked, source.shape))

    return [tabulated(run, typed_shape(run, shape, type_), element_type(type_), element)]


@handles("tensor.scatter", models="scatter_dims unique")
def _scatter(run: Run, op: Op, operands: list[Tensor]) -> list[Any]:
    """A nest of loops. Its coordinates are unique, so the order does not matter."""
    (source, target, coordinates), picked = map(run.read, operands), op.get("scatter_dims")
    same_shape(
        run,
        source.shape,
        _gathered_shape(coordinates.shape, picked, target.shape, len(source.shape)),
    )

    def nest(at: Index, carried: list[Any]) -> list[Any]:
        if len(at) == len(source.shape):
            place = _scattered(run, at, coordinates, picked, target.shape)
            return [carried[0].updated(Slice.element(place), filled((), source.at(at)))]
        bounds = 0, source.shape[len(at)], 1
        return counted(
            run, (op, len(at)), bounds, carried, [op.result.type], lambda i, x: nest((*at, i), x)
        )

    return nest((), [target])
