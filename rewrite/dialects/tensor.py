"""The tensor dialect."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import product

from msgspec.structs import replace

from insitu.ir import INDEX, Attribute, Builder, Index, Op, PlainType, Type, Value
from insitu.rewrite import emit
from insitu.rewrite.rewriter import Rewrite, Rewriter, vanish
from insitu.rules.extract.dialects.tensor import interior, padding_value, tensor_type
from insitu.rules.model.views import Slice


def _dim(r: Rewriter, op: Op) -> None:
    """A tensor that has no buffer gets none just to be measured."""
    node, b = r.graph.taken[op, 0], r.b
    dimension = r.graph.indices.constant(op.operands[1])
    if not node.sizes:
        b.value("memref.dim", [r.buffer(node), op.operands[1]], INDEX)
    elif dimension is None or not 0 <= dimension < len(node.sizes):
        size = b.index(0)
        for position, extent in enumerate(r.indices(b, node.sizes)):
            asked = emit.compare(b, "eq", op.operands[1], position)
            size = b.value("arith.select", [asked, b.index(extent), size], INDEX)
    elif isinstance(known := node.sizes[dimension], int):
        b.value("arith.constant", [], INDEX, {"value": Attribute.integer(known, INDEX)})
    elif isinstance(known, Value) and known in r.graph.dimensions:
        holder, position = r.graph.dimensions[known]
        b.value("memref.dim", [r.buffer(holder), b.index(position)], INDEX)
    else:
        b.value("arith.addi", [b.index(r.index(b, known)), b.index(0)], INDEX)
    emit.define(b, op.result)


def _rank(r: Rewriter, op: Op) -> None:
    node = r.graph.taken[op, 0]
    if node.sizes is None:
        r.b.value("memref.rank", [r.buffer(node)], INDEX)
    else:
        r.b.value("arith.constant", [], INDEX, {"value": Attribute.integer(len(node.sizes), INDEX)})
    emit.define(r.b, op.result)


def _extract(r: Rewriter, op: Op) -> None:
    r.b.ops.append(replace(op, name="memref.load", operands=r.operands(op)))


def _insert(r: Rewriter, op: Op) -> None:
    r.b.ops.append(replace(op, name="memref.store", operands=r.operands(op), results=()))


def _from_elements(r: Rewriter, op: Op) -> None:
    buffer = r.output(op.result)
    positions = product(*(range(size or 0) for size in emit.memref_type(buffer).shape or ()))
    for element, position in zip(op.operands, positions, strict=True):
        emit.store(r.b, element, buffer, position)


def _splat(r: Rewriter, op: Op) -> None:
    if r.graph.given[op.result] not in r.unused:
        emit.fill(r.b, op.operands[0], r.output(op.result))


def _generate(r: Rewriter, op: Op, skipped: Slice | None = None) -> None:
    """Run the op's region for each element, but for those of a box."""
    buffer = r.output(op.result)
    starts, sizes = (
        (r.indices(r.b, p) for p in (skipped.offsets, skipped.sizes)) if skipped else ((), ())
    )
    ends = [emit.compute(r.b, "+", *pair) for pair in zip(starts, sizes, strict=True)]
    (body,) = r.region(op.regions[0])

    def run(b: Builder) -> Value:
        b.ops += body.ops[:-1]
        return body.terminator.operands[0]

    def element(b: Builder, _: list[Value], old: Value) -> Value:
        b.ops[:] = [replace(o, results=(v,)) for o, v in zip(b.ops, body.arguments, strict=True)]
        if not skipped:
            return run(b)
        inside = []
        for start, index, end in zip(starts, body.arguments, ends, strict=True):
            inside += [emit.compare(b, "sle", start, index), emit.compare(b, "slt", index, end)]
        return emit.choose(b, inside, lambda _: old, run)

    emit.generate(r.b, buffer, element)


def _widths(r: Rewriter, pad: Op) -> tuple[list[Index], list[Index]]:
    """Before and after the interior, as numbers where the program or the types give them."""
    shapes = (tensor_type(value).shape or () for value in (pad.operands[0], pad.result))
    is_kept = [old is not None and old == new for old, new in zip(*shapes, strict=True)]

    def known(width: Index, dimension: int) -> Index:
        number = 0 if is_kept[dimension] else r.graph.indices.constant(width)
        return width if number is None else number

    lows, highs = map(pad.mixed, ("static_low", "static_high"), pad.segments()[1:])
    return [known(w, d) for d, w in enumerate(lows)], [known(w, d) for d, w in enumerate(highs)]


def _pad(r: Rewriter, op: Op) -> None:
    value, inner = padding_value(op), interior(op, r.graph.taken[op, 0])
    if value is None:
        _generate(r, op, inner)
        r.settle(r.b, r.graph.deferred[op])
        return
    b, buffer = r.b, r.output(op.result)
    b.ops += op.body.ops[:-1]
    lows, highs = _widths(r, op)
    sizes, extents = r.indices(b, inner.sizes), emit.sizes(b, buffer)
    for d, high in enumerate(highs):
        end = emit.compute(b, "+", lows[d], sizes[d]) if high != 0 else 0
        rest = high
        if isinstance(high, Value) and isinstance(extents[d], int):
            # The type has the last word: the border ends where the buffer does.
            end = emit.compute(b, "min", end, extents[d])
            rest, sizes[d] = (
                emit.compute(b, "-", extents[d], end),
                emit.compute(b, "-", end, lows[d]),
            )
        for start, width in ((0, lows[d]), (end, rest)):
            if width != 0:
                offsets = [*lows[:d], start, *[0] * (len(lows) - d - 1)]
                slab = emit.subview(b, buffer, offsets, [*sizes[:d], width, *extents[d + 1 :]])
                emit.fill(b, value, slab)


def _reshape(r: Rewriter, op: Op) -> None:
    node = r.graph.given[op.result]
    source, shape = (
        emit.cast(r.b, buffer, replace(emit.memref_type(buffer), layout=None))
        for buffer in r.operands(op)
    )
    r.bind(node, r.b.value("memref.reshape", [source, shape], r.type(node)))


def _signless(type_: Type) -> Type:
    return PlainType(re.sub(r"^[su]i", "i", str(type_)))


def _bitcast(r: Rewriter, op: Op) -> None:
    def body(b: Builder, elements: Sequence[Value]) -> list[Value]:
        old, new = elements
        bits = emit.cast(b, old, _signless(old.type))
        return [emit.cast(b, b.value("arith.bitcast", [bits], _signless(new.type)), new.type)]

    emit.structured(r.b, "linalg.generic", r.operands(op), [r.output(op.result)], body)


def _scattered(
    b: Builder, at: Sequence[Value], coordinates: Value, dimensions: Sequence[int], whole: Value
) -> list[Index]:
    """Where an element of a gathered tensor lies in the whole one."""
    batch = emit.rank(coordinates) - 1
    rest = list(at[batch:])
    keeps_units = len(rest) == emit.rank(whole)
    found: list[Index] = []
    for dimension in range(emit.rank(whole)):
        own = rest.pop(0) if keeps_units or dimension not in dimensions else 0
        if dimension in dimensions:
            own = emit.load(b, coordinates, [*at[:batch], dimensions.index(dimension)])
            own = own if own.type == INDEX else b.value("arith.index_cast", [own], INDEX)
        found.append(own)
    return found


def _gather(r: Rewriter, op: Op) -> None:
    source, coordinates = r.operands(op)

    def element(b: Builder, at: list[Value], _: Value) -> Value:
        return emit.load(b, source, _scattered(b, at, coordinates, op.get("gather_dims"), source))

    emit.generate(r.b, r.output(op.result), element)


def _scatter(r: Rewriter, op: Op) -> None:
    source, target, coordinates = r.operands(op)

    def body(b: Builder, at: list[Value]) -> None:
        where = _scattered(b, at, coordinates, op.get("scatter_dims"), target)
        emit.store(b, emit.load(b, source, at), target, where)

    emit.for_each(r.b, emit.sizes(r.b, source), body)


_VIEWS_AND_COPIES = ("cast", "collapse_shape", "concat", "empty", "expand_shape")
REWRITES: dict[str, Rewrite] = {
    **{f"tensor.{name}": vanish for name in (*_VIEWS_AND_COPIES, "extract_slice", "insert_slice")},
    "tensor.bitcast": _bitcast,
    "tensor.dim": _dim,
    "tensor.extract": _extract,
    "tensor.from_elements": _from_elements,
    "tensor.gather": _gather,
    "tensor.generate": _generate,
    "tensor.insert": _insert,
    "tensor.pad": _pad,
    "tensor.rank": _rank,
    "tensor.reshape": _reshape,
    "tensor.scatter": _scatter,
    "tensor.splat": _splat,
}
