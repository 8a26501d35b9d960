"""Symbolic dimensions, and the ops of the shape dialect that exporters compute them with."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.ir.front_ends.stablehlo.elements import I32
from insitu.ir.front_ends.stablehlo.emitter import attribute
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers, refusal
from insitu.ir.program import Index, Op, Value
from insitu.ir.types import INDEX, TensorType


@lowers("get_dimension_size")
def _get_dimension_size(e: Lowering, op: Op) -> Lowered:
    return e.cast("index_cast", e.index(e.extents(op.operands[0])[op.get("dimension")]), I32)


def _extent_tensor(e: Lowering, op: Op, sizes: Sequence[Index]) -> Value:
    if not isinstance(op.result.type, TensorType):
        raise refusal(op, "its result is not a tensor")
    if not sizes:
        return e.empty([0], INDEX)
    return e.from_elements([e.index(size) for size in sizes], [len(sizes)])


@lowers("shape.shape_of")
def _shape_of(e: Lowering, op: Op) -> Lowered:
    return _extent_tensor(e, op, e.extents(op.operands[0]))


@lowers("shape.const_shape")
def _const_shape(e: Lowering, op: Op) -> Lowered:
    shape = op.attributes["shape"]
    return e.value("arith.constant", [], shape.type, {"value": shape})


def _broadcast_sizes(e: Lowering, op: Op) -> tuple[list[Index], Value]:
    """The sizes that the shapes broadcast to, and whether they can."""
    shapes = [e.listed(operand) for operand in op.operands]
    rank = max(map(len, shapes))
    sizes, fits = [e.index(1)] * rank, []
    for shape in shapes:
        for d, size in enumerate(map(e.index, shape), rank - len(shape)):
            sizes[d] = e.select(e.compare("eq", sizes[d], 1), size, sizes[d])
            fits.append(e.apply("ori", e.compare("eq", size, 1), e.compare("eq", size, sizes[d])))
    return list(sizes), e.all_of(fits)


@lowers("shape.broadcast")
def _broadcast(e: Lowering, op: Op) -> Lowered:
    return _extent_tensor(e, op, _broadcast_sizes(e, op)[0])


@lowers("shape.cstr_broadcastable")
def _require_broadcastable(e: Lowering, op: Op) -> Lowered:
    e.require(_broadcast_sizes(e, op)[1], "the shapes cannot be broadcast together")
    return e.value("shape.const_witness", [], op.result.type, {"passing": attribute("true")})


@lowers("shape.num_elements")
def _num_elements(e: Lowering, op: Op) -> Lowered:
    return e.index(e.calculate("muli", 1, *e.listed(op.operands[0])))
