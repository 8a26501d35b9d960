"""A vector.mask. The ops under it take buffers as they are."""

from __future__ import annotations

from msgspec.structs import replace

from insitu.ir import Block, Op
from insitu.rewrite.rewriter import Rewrite, Rewriter


def _mask(r: Rewriter, op: Op) -> None:
    *masked, last = op.body.ops
    given, ops = r.graph.given, []
    for inner in masked:
        r.prepare(inner)
        r.rebuild(inner)
        ops.append(r.b.ops.pop())
    ops.append(replace(last, operands=tuple(v for v in last.operands if v not in given)))
    results = tuple(value for value in op.results if value not in given)
    r.b.ops.append(replace(op, results=results, regions=((Block((), tuple(ops)),),)))


REWRITES: dict[str, Rewrite] = {"vector.mask": _mask}
