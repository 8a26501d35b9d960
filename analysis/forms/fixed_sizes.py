"""Part of the move `fold`: a dynamic size that an op needs to equal a constant becomes static.

It would be priced by assumption, and the same bytes would cost more in one buffer than in another.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from insitu.analysis.cost.extents import Extents
from insitu.analysis.forms.editing import Uses, define_as, edited, slice_op
from insitu.ir import Builder, MemRefType, Op, Program, TensorType, Value
from insitu.ir.types import Shape, is_static
from insitu.rules.extract.dialects.tensor import slice_of
from insitu.rules.model.views import static
from insitu.rules.options import Options


def fix_sizes(program: Program, options: Options) -> Iterator[Program]:
    ops = [op for op in program.ops if op.name in _FIXES and _has_dynamic_sizes(op)]
    if not ops:
        return
    fixer, edits = _Fixer(program), {}
    for op in ops:
        b = Builder(op.location)
        _FIXES[op.name](fixer, b, op)
        if b.ops:
            edits[op] = b.ops
    if edits:
        made_by = (*program.made_by, *["fold"] * len(edits))
        yield replace(program, module=edited(program.module, edits), made_by=made_by)


def _has_dynamic_sizes(op: Op) -> bool:
    types = [x.type for x in op.operands if isinstance(x.type, TensorType | MemRefType)]
    is_plain = all(x.shape is not None and not getattr(x, "encoding", None) for x in types)
    return is_plain and not all(map(is_static, types))


class _Fixer:
    def __init__(self, program: Program) -> None:
        self._indices = Uses(program).indices
        self._extents = Extents(self._indices, exact=True)

    def _known(self, value: Value) -> Shape:
        return static(self._extents.shape(value))

    def materialize(self, b: Builder, op: Op) -> None:
        source, target = map(self._known, op.operands)
        if source == target or (shape := _merged(source, target)) is None:
            return
        operands = tuple(_cast(b, value, shape) for value in op.operands)
        results = tuple(Value(operands[1].type, op.location) for _ in op.results)
        b.ops.append(replace(op, operands=operands, results=results))
        if results:
            b.value("tensor.cast", results, op.result.type)
            define_as(b, op.result)

    def insert_slice(self, b: Builder, op: Op) -> None:
        part, whole = op.operands[:2]
        window, known = slice_of(op, part), self._known(part)
        is_box = len(window.sizes) == len(known) and all(x == 1 for x in window.strides)
        shape = is_box and _merged(known, static([*map(self._indices.expand, window.sizes)]))
        if shape and shape != known:
            offsets = op.mixed("static_offsets", op.segments()[2])
            given = op.mixed("static_sizes", op.segments()[3])
            sizes = [old if new is None else new for old, new in zip(given, shape, strict=True)]
            slice_op(b, op.name, [_cast(b, part, shape), whole], offsets, sizes)
            define_as(b, op.result)

    def concat(self, b: Builder, op: Op) -> None:
        axis, whole, operands = op.get("dim"), self._known(op.result), []
        for part in op.operands:
            known = self._known(part)
            shape = _merged(known, (*whole[:axis], None, *whole[axis + 1 :]))
            operands.append(part if shape is None or shape == known else _cast(b, part, shape))
        if b.ops:
            b.ops.append(replace(op, operands=tuple(operands)))


def _merged(one: Shape, other: Shape) -> Shape | None:
    """None if no buffer can have both shapes, so that the op never runs."""
    pairs = list(zip(one, other, strict=True))
    if any(len({*pair} - {None}) > 1 or any(x and x < 0 for x in pair) for pair in pairs):
        return None
    return tuple(right if left is None else left for left, right in pairs)


def _cast(b: Builder, value: Value, shape: Sequence[int | None]) -> Value:
    assert isinstance(value.type, TensorType | MemRefType)
    name = "tensor.cast" if isinstance(value.type, TensorType) else "memref.cast"
    type_ = replace(value.type, shape=tuple(shape))
    return value if type_ == value.type else b.value(name, [value], type_)


_FIXES = {
    "bufferization.materialize_in_destination": _Fixer.materialize,
    "tensor.concat": _Fixer.concat,
    "tensor.insert_slice": _Fixer.insert_slice,
}
