"""Linalg. Structured ops take buffers as they are, and packing becomes index arithmetic."""

from __future__ import annotations

from insitu.ir import Builder, Index, Op, Value
from insitu.rewrite import emit
from insitu.rewrite.rewriter import Rewrite, Rewriter


def structured(r: Rewriter, op: Op) -> None:
    node = r.graph.given[op.results[0]] if op.results else None
    move = node and r.plan.move(node)
    if node not in r.unused and not (move and move.is_view):
        r.rebuild(op)


def _tiling(op: Op, tiles: tuple[Value, ...], rank: int) -> tuple[dict[int, Index], list[int]]:
    """The tile size of each tiled dimension, and the dimension behind each outer one."""
    sizes = dict(zip(op.get("inner_dims_pos"), op.mixed("static_inner_tiles", tiles), strict=True))
    return sizes, list(op.get("outer_dims_perm") or range(rank))


def _pack(r: Rewriter, op: Op) -> None:
    source, target = r.operand(op, 0), r.operand(op, 1)
    _, _, padding, tiles = op.segments()
    rank = emit.rank(source)
    sizes, outer = _tiling(op, tiles, rank)

    def element(b: Builder, indices: list[Value], _: Value) -> Value:
        at: list[Index] = [indices[outer.index(dimension)] for dimension in range(rank)]
        for (dimension, size), inner in zip(sizes.items(), indices[rank:], strict=True):
            at[dimension] = emit.compute(b, "+", emit.compute(b, "*", at[dimension], size), inner)
        tiled = sizes if padding else ()
        inside = [emit.compare(b, "slt", at[d], emit.size(b, source, d)) for d in tiled]
        return emit.choose(
            b, inside, lambda then: emit.load(then, source, at), lambda _: padding[0]
        )

    emit.generate(r.b, target, element)


def _unpack(r: Rewriter, op: Op) -> None:
    source, target = r.operand(op, 0), r.operand(op, 1)
    sizes, outer = _tiling(op, op.operands[2:], emit.rank(target))

    def element(b: Builder, indices: list[Value], _: Value) -> Value:
        tiles = [emit.compute(b, "floordiv", indices[d], sizes.get(d, 1)) for d in outer]
        within = [emit.compute(b, "mod", indices[d], size) for d, size in sizes.items()]
        return emit.load(b, source, [*tiles, *within])

    emit.generate(r.b, target, element)


REWRITES: dict[str, Rewrite] = {"linalg.pack": _pack, "linalg.unpack": _unpack}
