"""Modules, and terminators that stay as they are."""

from __future__ import annotations

from msgspec.structs import replace

from insitu.ir import Block, Op, Value
from insitu.rewrite.constants import Constants
from insitu.rewrite.rewriter import Rewrite, Rewriter


def _module(r: Rewriter, op: Op) -> None:
    r.tables.append(Constants(op, r.storage.alignment()))
    (body,) = r.region(op.regions[0])
    ops = (*r.tables.pop().builder.ops, *body.ops)
    r.b.ops.append(replace(op, regions=((Block(body.arguments, ops),),)))


def keep_verbatim(r: Rewriter, op: Op) -> None:
    """Its operands, and those of the ops within it, are numbered as one list."""
    operands = [value for inner in op.walk() for value in inner.operands]
    tensors = {
        value: r.tensor(r.b, node, value.type)
        for position, value in enumerate(operands)
        if (node := r.graph.taken.get((op, position)))
    }
    r.b.ops.append(substitute(op, tensors))


def substitute(op: Op, values: dict[Value, Value]) -> Op:
    regions = tuple(
        tuple(
            Block(b.arguments, tuple(substitute(inner, values) for inner in b.ops)) for b in region
        )
        for region in op.regions
    )
    return replace(op, operands=tuple(values.get(v, v) for v in op.operands), regions=regions)


def _crossing(r: Rewriter, op: Op) -> None:
    """A cast between a plugin's tensor and its buffer."""
    if op.result not in r.graph.given:
        r.rebuild(op)


REWRITES: dict[str, Rewrite] = {
    "builtin.unrealized_conversion_cast": _crossing,
    "builtin.module": _module,
    "gpu.module": _module,
}
