"""Ops that move elements about: broadcasts, reshapes, transposes, slices, pads and joins."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from insitu.ir.attributes import Attribute
from insitu.ir.builder import segment_sizes, split_mixed
from insitu.ir.front_ends.stablehlo.conversions import convert
from insitu.ir.front_ends.stablehlo.elements import element_of, kind_of, rank_of, shape_of, signless
from insitu.ir.front_ends.stablehlo.emitter import Emitter, tensor_type
from insitu.ir.front_ends.stablehlo.lowering import Broadcast, Lowered, Lowering, lowers
from insitu.ir.program import Index, Op, Value
from insitu.ir.types import I64, INDEX, Shape, TensorType

_LONGEST_LIST = 8  # of sizes or indices, which is built from scalars so that they fold


def _result_sizes(e: Lowering, op: Op) -> list[Index]:
    """The dynamic form of an op has them as its last operand."""
    shape = shape_of(op.result)
    if None not in shape:
        return [size or 0 for size in shape]
    listed = zip(shape, e.listed(op.operands[-1]), strict=True)
    return [given if size is None else size for size, given in listed]


@lowers("iota", "dynamic_iota")
def _iota(e: Lowering, op: Op) -> Lowered:
    element, sizes, axis = element_of(op.result), _result_sizes(e, op), op.get("iota_dimension")

    def counter(at: list[Value]) -> Value:
        return convert(e, e.cast("index_cast", at[axis], I64), I64, element)

    return e.tabulate(sizes, signless(element), counter)


@lowers("broadcast_in_dim", "dynamic_broadcast_in_dim")
def _broadcast_in_dim(e: Lowering, op: Op) -> Lowered:
    return _broadcast(e, op.operands[0], op.get("broadcast_dimensions"), _result_sizes(e, op))


@lowers("broadcast")
def _broadcast_in_front(e: Lowering, op: Op) -> Lowered:
    added, (operand,) = op.get("broadcast_sizes"), op.operands
    dims = range(len(added), rank_of(op.result))
    return _broadcast(e, operand, dims, [*added, *e.extents(operand)])


def _broadcast(e: Lowering, operand: Value, dims: Sequence[int], sizes: list[Index]) -> Lowered:
    view, shape = e.view(operand), shape_of(operand)
    if view.is_splat:
        return Broadcast(view.source, (), tuple(sizes))
    if None in shape:  # such a dimension is broadcast if it turns out to be 1

        def element(at: list[Value]) -> Value:
            pairs = zip(view.sizes, dims, strict=True)
            index = [e.select(e.compare("eq", e.index(n), 1), 0, at[d]) for n, d in pairs]
            return e.element(operand, index)

        return e.tabulate(sizes, element_of(view.source), element)
    only_adds_units = list(dims) == sorted(dims) and _count(sizes) == _count(view.sizes)
    if only_adds_units and view.source is e.tensor(operand):
        return reshape(e, view.source, sizes)
    moved = (None if d is None or shape[d] == 1 else dims[d] for d in view.dims)
    return Broadcast(view.source, tuple(moved), tuple(sizes))


def _count(sizes: Sequence[Index | None]) -> int | None:
    known = [size for size in sizes if isinstance(size, int)]
    return math.prod(known) if len(known) == len(sizes) else None


@lowers("reshape", "dynamic_reshape")
def _reshape(e: Lowering, op: Op) -> Lowered:
    operand, sizes = op.operands[0], _result_sizes(e, op)
    if e.view(operand).is_splat or _count(sizes) == 1:
        return Broadcast(e.element(operand, [0] * rank_of(operand)), (), tuple(sizes))
    return reshape(e, e.tensor(operand), sizes)


def reshape(e: Emitter, tensor: Value, sizes: Sequence[Index]) -> Value:
    """Collapses and expands only the dimensions that change, so that a view can stay one."""
    element, old = element_of(tensor), shape_of(tensor)
    type_ = tensor_type(sizes, element)
    new = type_.shape or ()
    if 0 in old or 0 in new:
        return e.empty(sizes, element)
    old_cuts, new_cuts = _cuts(old), _cuts(new)
    common = sorted(old_cuts.keys() & new_cuts.keys(), reverse=True)
    old_ends = [0, *(old_cuts[count] for count in common), len(old)]
    new_ends = [0, *(new_cuts[count] for count in common), len(new)]
    if len(old) > len(common) + 1:
        collapsed = TensorType(_grouped(old, old_ends), element)
        tensor = e.value("tensor.collapse_shape", [tensor], collapsed, _reassociation(old_ends))
    tensor = e.retyped(tensor, TensorType(_grouped(new, new_ends), element))
    if len(new) == len(common) + 1:
        return tensor
    static, dynamic = split_mixed(sizes)
    attributes = {**_reassociation(new_ends), "static_output_shape": static}
    return e.value("tensor.expand_shape", [tensor, *dynamic], type_, attributes)


def _cuts(shape: Shape) -> dict[int, int]:
    """Where the shape can be cut in two, by the number of elements behind the cut."""
    counts = ((_count(shape[at:]), at) for at in range(1, len(shape)))
    return {count: at for count, at in counts if count and 1 < count != _count(shape)}


def _grouped(shape: Shape, ends: Sequence[int]) -> Shape:
    return tuple(_count(shape[start:end]) for start, end in pairwise(ends))


def _reassociation(ends: Sequence[int]) -> dict[str, Attribute]:
    groups = (Attribute.array(map(Attribute.integer, range(*pair))) for pair in pairwise(ends))
    return {"reassociation": Attribute.array(groups)}


@lowers("transpose")
def _transpose(e: Lowering, op: Op) -> Lowered:
    moved = permuted(e.view(op.operands[0]), op.get("permutation"))
    return moved if moved.is_splat else e.materialized(moved)


def permuted(view: Broadcast, order: Sequence[int]) -> Broadcast:
    dims = tuple(None if d is None else order.index(d) for d in view.dims)
    return Broadcast(view.source, dims, tuple(view.sizes[d] for d in order))


@lowers("reverse")
def _reverse(e: Lowering, op: Op) -> Lowered:
    return reverse(e, e.tensor(op.operands[0]), op.get("dimensions"))


def reverse(e: Emitter, tensor: Value, dims: Sequence[int]) -> Value:
    sizes = e.sizes(tensor)
    dims = [d for d in dims if sizes[d] != 1]

    def element(at: list[Value]) -> Value:
        index = [e.calculate("subi", sizes[d], 1, i) if d in dims else i for d, i in enumerate(at)]
        return e.extract(tensor, index)

    return e.tabulate(sizes, element_of(tensor), element) if dims else tensor


@lowers("slice", "real_dynamic_slice")
def _slice(e: Lowering, op: Op) -> Lowered:
    operand, *lists = op.operands
    names = ("start_indices", "limit_indices", "strides")
    starts, limits, strides = map(e.listed, lists) if lists else map(op.get, names)
    sizes = [
        e.calculate("divui", e.calculate("addi", e.calculate("subi", limit, start, 1), step), step)
        for start, limit, step in zip(starts, limits, strides, strict=True)
    ]
    return sliced(e, operand, starts, sizes, strides)


def sliced(
    e: Lowering,
    operand: Value,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    strides: Sequence[Index] = (),
) -> Lowered:
    if e.view(operand).is_splat:
        return Broadcast(e.element(operand), (), tuple(sizes))
    return e.extract_slice(e.tensor(operand), offsets, sizes, strides)


@lowers("concatenate")
def _concatenate(e: Lowering, op: Op) -> Lowered:
    axis, shape = op.get("dimension"), shape_of(op.result)
    parts = [operand for operand in op.operands if shape_of(operand)[axis] != 0] or op.operands[:1]
    if len(parts) == 1:
        return e.unchanged(parts[0])
    is_list = len(shape) == 1 and (shape[0] or math.inf) <= _LONGEST_LIST
    is_list = is_list and kind_of(element_of(op.result)) in ("signed", "unsigned")
    if is_list and all(None not in shape_of(part) for part in parts):
        scalars = [e.element(x, [at]) for x in parts for at in range(shape_of(x)[0] or 0)]
        return e.from_elements(scalars, [len(scalars)])
    tensors, dimension = [e.tensor(part) for part in parts], {"dim": Attribute.integer(axis)}
    return e.value("tensor.concat", tensors, signless(op.result.type), dimension)


@lowers("pad", "dynamic_pad")
def _pad(e: Lowering, op: Op) -> Lowered:
    operand, filler, *lists = op.operands
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    low, high, interior = map(e.listed, lists) if lists else map(op.get, names)
    return pad(e, e.tensor(operand), e.element(filler), low, high, interior)


def pad(
    e: Emitter,
    tensor: Value,
    filler: Value,
    low: Sequence[Index],
    high: Sequence[Index],
    interior: Sequence[Index],
) -> Value:
    """Negative padding cuts elements off, after the rest has been added."""
    sizes = e.sizes(tensor)
    strides = [e.calculate("addi", gap, 1) for gap in interior]
    spread = [
        e.calculate("maxsi", e.calculate("subi", e.calculate("muli", size, stride), gap), 0)
        if gap != 0
        else size
        for size, stride, gap in zip(sizes, strides, interior, strict=True)
    ]
    before, after = ([e.calculate("maxsi", width, 0) for width in side] for side in (low, high))
    grown = [e.calculate("addi", *row) for row in zip(before, spread, after, strict=True)]
    final = [e.calculate("addi", *row) for row in zip(low, spread, high, strict=True)]
    if 0 in sizes or 0 in final:
        return e.fill(final, filler)
    if spread != sizes:
        tensor = e.insert_slice(tensor, e.fill(grown, filler), before, sizes, strides)
    elif any(width != 0 for width in (*before, *after)):
        tensor = _surrounded(e, tensor, filler, before, after, grown)
    if [*before, *after] == [*low, *high]:
        return tensor
    offsets = [e.calculate("subi", *pair) for pair in zip(before, low, strict=True)]
    return e.extract_slice(tensor, offsets, final)


def _surrounded(
    e: Emitter,
    tensor: Value,
    filler: Value,
    low: Sequence[Index],
    high: Sequence[Index],
    sizes: Sequence[Index],
) -> Value:
    (static_low, lows), (static_high, highs) = split_mixed(low), split_mixed(high)
    attributes = {"static_low": static_low, "static_high": static_high}
    attributes |= segment_sizes(1, len(lows), len(highs))
    region = e.region([INDEX] * len(sizes), lambda _: [filler], "tensor.yield")
    type_ = tensor_type(sizes, filler.type)
    return e.op("tensor.pad", [tensor, *lows, *highs], [type_], attributes, [region]).result
