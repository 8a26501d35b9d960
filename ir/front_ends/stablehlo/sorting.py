"""Sorts and top-k, as ops of `iree_linalg_ext` whose comparators settle ties and NaN."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.ir.attributes import Attribute
from insitu.ir.builder import segment_sizes
from insitu.ir.front_ends.stablehlo.arithmetic import compare, total_order_key
from insitu.ir.front_ends.stablehlo.elements import (
    I32,
    bits_of,
    element_of,
    integer,
    kind_of,
    rank_of,
    signless,
)
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers, refusal
from insitu.ir.program import Index, Op, Value

_YIELD = "iree_linalg_ext.yield"


@lowers("sort")
def _sort(e: Lowering, op: Op) -> Sequence[Lowered]:
    return sort(e, op, op.get("dimension", -1))


def sort(e: Lowering, op: Op, axis: int) -> Sequence[Value]:
    """IREE's sort swaps neighbours unless its region holds. `not b < a` makes that stable."""

    def stays(given: list[Value]) -> list[Value]:
        swapped = [given[position ^ 1] for position in range(len(given))]
        return [e.negate(e.call(op.regions[0], swapped)[0])]

    tensors = [e.tensor(operand) for operand in op.operands[: len(op.results)]]
    region = e.region([element_of(x) for x in tensors for _ in range(2)], stays, _YIELD)
    attributes = {"dimension": Attribute.integer(axis % rank_of(tensors[0]))}
    attributes |= segment_sizes(0, len(tensors))
    types = [tensor.type for tensor in tensors]
    return e.op("iree_linalg_ext.sort", tensors, types, attributes, [region]).results


@lowers("chlo.top_k")
def _top_k(e: Lowering, op: Op) -> Sequence[Lowered]:
    return top_k(e, op, op.get("k"))


def top_k(e: Lowering, op: Op, k: Index) -> Sequence[Lowered]:
    """Floats go by their total order, and of equal elements the earlier comes first.

    The best so far start as the least value at the greatest index, which any element displaces.
    """
    operand = op.operands[0]
    kind, element = kind_of(element_of(operand)), signless(element_of(operand))
    if kind == "complex":
        raise refusal(op, "complex numbers have no order")
    if kind == "float":
        least = e.cast("bitcast", e.constant(-1, integer(bits_of(element))), element)
    else:
        least = e.constant(-(2 ** (bits_of(element) - 1)) if kind == "signed" else 0, element)

    def beats(given: list[Value]) -> list[Value]:
        if kind == "float":
            return [compare(e, "gt", "signed", *(total_order_key(e, x) for x in given))]
        return [compare(e, "gt", kind, *given)]

    sizes = [*e.extents(operand)[:-1], k]
    inits = [e.fill(sizes, least), e.fill(sizes, e.constant(2**31 - 1, I32))]
    attributes = {"dimension": Attribute.integer(len(sizes) - 1), **segment_sizes(1, 2)}
    region = e.region([element] * 2, beats, _YIELD)
    operands, types = [e.tensor(operand), *inits], [init.type for init in inits]
    return e.op("iree_linalg_ext.topk", operands, types, attributes, [region]).results
