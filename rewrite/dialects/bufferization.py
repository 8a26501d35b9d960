"""The bufferization dialect."""

from __future__ import annotations

from insitu.ir import Op
from insitu.rewrite import emit
from insitu.rewrite.rewriter import Rewrite, Rewriter, vanish


def _to_buffer(r: Rewriter, op: Op) -> None:
    r.b.value("memref.cast", [r.operand(op, 0)], op.result.type)
    emit.define(r.b, op.result)


def _dealloc_tensor(r: Rewriter, op: Op) -> None:
    """Frees only what is surely an allocation of this block's. Under --dealloc, nothing need be."""
    site = node = r.graph.taken[op, 0]
    while (move := r.plan.move(node)) and move.parent and not (node.view and node.base):
        node = move.parent
    is_own = move is not None and move.parent is None and node.scope is site.scope
    if is_own and node in r.made and not r.graph.options.dealloc:
        r.b.op("memref.dealloc", [r.allocation(node)])


REWRITES: dict[str, Rewrite] = {
    "bufferization.alloc_tensor": vanish,
    "bufferization.dealloc_tensor": _dealloc_tensor,
    "bufferization.materialize_in_destination": vanish,
    "bufferization.to_buffer": _to_buffer,
    "bufferization.to_tensor": vanish,
}
