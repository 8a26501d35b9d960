"""Loops. Branches need nothing of their own."""

from __future__ import annotations

from msgspec.structs import replace

from insitu.ir import Block, Op
from insitu.ir.builder import segment_sizes
from insitu.rewrite.rewriter import Rewrite, Rewriter


def _for(r: Rewriter, op: Op) -> None:
    """A result has its argument's type, even where a narrower one would do."""
    given = r.graph.given
    pairs = zip(op.results, op.body.arguments[1:], strict=True)
    r.rebuild(op, {result: r.type(given[carried]) for result, carried in pairs if result in given})


def _forall(r: Rewriter, op: Op) -> None:
    count = len(op.body.arguments) - len(op.results)
    first = len(op.operands) - len(op.results)
    shared = r.operands(op)[first:]
    for argument, buffer in zip(op.body.arguments[count:], shared, strict=True):
        r.made[r.graph.given[argument]] = buffer
    (body,) = r.region(op.regions[0])
    attributes = op.attributes.update(segment_sizes(*op.get("operandSegmentSizes")[:3], 0))
    region = (Block(body.arguments[:count], body.ops),)
    r.b.ops.append(
        replace(
            op, operands=op.operands[:first], results=(), attributes=attributes, regions=(region,)
        )
    )
    for result, buffer in zip(op.results, shared, strict=True):
        r.bind(r.graph.given[result], buffer)


def _in_parallel(r: Rewriter, op: Op) -> None:
    r.b.ops.append(replace(op, regions=((Block((), ()),),)))


REWRITES: dict[str, Rewrite] = {
    "affine.for": _for,
    "scf.for": _for,
    "scf.forall": _forall,
    "scf.forall.in_parallel": _in_parallel,
}
