"""Constants, and the ops that compute each element apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from insitu.ir.dense import with_signless_elements
from insitu.ir.front_ends.stablehlo.arithmetic import MEANINGS, compare, compute, total_order_key
from insitu.ir.front_ends.stablehlo.attributes import keyword
from insitu.ir.front_ends.stablehlo.conversions import (
    FLOAT_FIELDS,
    as_bits,
    convert,
    reduce_precision,
)
from insitu.ir.front_ends.stablehlo.elements import (
    bits_of,
    element_of,
    integer,
    kind_of,
    rank_of,
    shape_of,
    signless,
)
from insitu.ir.front_ends.stablehlo.lowering import Broadcast, Lowered, Lowering, lowers, refusal
from insitu.ir.program import Op, Value
from insitu.ir.types import INDEX


@lowers("constant")
def _constant(e: Lowering, op: Op) -> Lowered:
    value, element = op.attributes["value"], signless(element_of(op.result))
    if (splat := value.splat) is None:
        elements = {"value": with_signless_elements(value)}
        return e.value("arith.constant", [], signless(op.result.type), elements)
    if kind_of(element) == "float":
        scalar = e.value("arith.constant", [], element, {"value": splat})
    else:
        scalar = e.constant(splat.value, element)
    return Broadcast(scalar, (), tuple(size or 0 for size in shape_of(op.result)))


def _each(e: Lowering, op: Op, function: Callable[..., Value]) -> Lowered:
    """Operands of rank 0 are broadcast. If all are splats, so is the result."""
    views = [e.view(operand) for operand in op.operands]
    sizes = max((view.sizes for view in views), key=len)
    if all(view.is_splat for view in views):
        return Broadcast(function(*(view.source for view in views)), (), sizes)

    def body(given: list[Value]) -> Sequence[Value]:
        read = iter(given)
        return [function(*(view.source if view.is_splat else next(read) for view in views))]

    inputs = [view.access for view in views if not view.is_splat]
    init = e.empty(sizes, signless(element_of(op.result))), range(len(sizes))
    return e.generic(len(sizes), inputs, [init], body)[0]


@lowers(*MEANINGS)
def _arithmetic(e: Lowering, op: Op) -> Lowered:
    name, element = op.name.partition(".")[2], element_of(op.operands[0])
    if kind_of(element) not in MEANINGS[name]:
        raise refusal(op, f"it has no lowering for elements of {element}")
    return _each(e, op, lambda *x: compute(e, name, kind_of(element), *x))


@lowers("compare")
def _compare(e: Lowering, op: Op) -> Lowered:
    direction = str(keyword(op, "comparison_direction")).lower()
    kind, order = kind_of(element_of(op.operands[0])), keyword(op, "compare_type")
    if kind == "float" and order == "TOTALORDER":
        return _each(
            e, op, lambda *x: compare(e, direction, "signed", *(total_order_key(e, y) for y in x))
        )
    if kind == "signed" and order == "UNSIGNED":
        kind = "unsigned"
    return _each(e, op, lambda a, b: compare(e, direction, kind, a, b))


@lowers("select")
def _select(e: Lowering, op: Op) -> Lowered:
    return _each(e, op, e.select)


@lowers("clamp")
def _clamp(e: Lowering, op: Op) -> Lowered:
    kind = kind_of(element_of(op.result))

    def clamp(least: Value, x: Value, most: Value) -> Value:
        return compute(e, "minimum", kind, compute(e, "maximum", kind, x, least), most)

    return _each(e, op, clamp)


@lowers("complex")
def _complex(e: Lowering, op: Op) -> Lowered:
    return _each(e, op, lambda *parts: e.value("complex.create", parts, element_of(op.result)))


@lowers("map")
def _map(e: Lowering, op: Op) -> Lowered:
    return _each(e, op, lambda *scalars: e.call(op.regions[0], scalars)[0])


@lowers("convert")
def _convert(e: Lowering, op: Op) -> Lowered:
    source, target = element_of(op.operands[0]), element_of(op.result)
    if signless(source) == signless(target):
        return e.unchanged(op.operands[0])
    sums = e.unrounded.get(op.operands[0])
    if sums is not None and element_of(sums) == target:
        return sums  # XLA does not round a product that is widened again at once
    return _each(e, op, lambda x: convert(e, x, source, target))


@lowers("reduce_precision")
def _reduce_precision(e: Lowering, op: Op) -> Lowered:
    if str(element := element_of(op.result)) not in FLOAT_FIELDS:
        raise refusal(op, f"it has no lowering for elements of {element}")
    fields = op.get("exponent_bits"), op.get("mantissa_bits")
    return _each(e, op, lambda x: reduce_precision(e, x, *fields))


@lowers("bitcast_convert")
def _bitcast_convert(e: Lowering, op: Op) -> Lowered:
    """A wide element's pieces lie along the last dimension, the least significant first."""
    (operand,), target = op.operands, signless(element_of(op.result))
    source = signless(element_of(operand))
    if source == target:
        return e.unchanged(operand)
    if "complex" in (kind_of(source), kind_of(target)):
        raise refusal(op, "it has no lowering for complex numbers")
    old, new = bits_of(source), bits_of(target)
    if old == new:
        return _each(e, op, lambda x: e.cast("bitcast", x, target))

    def piece(at: list[Value]) -> Value:
        whole = as_bits(e, e.element(operand, at[:-1]))
        shift = e.apply("muli", convert(e, at[-1], INDEX, whole.type), new)
        return e.cast("trunci", e.apply("shrui", whole, shift), integer(new))

    def joined(at: list[Value]) -> Value:
        whole = e.constant(0, integer(new))
        for position in range(new // old):
            bits = e.cast("extui", as_bits(e, e.element(operand, [*at, position])), whole.type)
            whole = e.apply("ori", whole, e.apply("shli", bits, position * old))
        return whole

    sizes = [*e.extents(operand), old // new][: rank_of(op.result)]
    bits = piece if new < old else joined
    return e.tabulate(sizes, target, lambda at: e.cast("bitcast", bits(at), target))
