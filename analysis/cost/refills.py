"""What another tool's output spends on filling tensors again, which no copy op shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from insitu.analysis.cost.frequency import Frequencies
from insitu.ir import MemRefType, Op, Program, TensorType, Value
from insitu.ir.indices import Indices
from insitu.rules.options import Options

_MAKERS = ("tensor.pad", "tensor.splat", "tensor.generate")  # which a fill may stand for


def refilled(source: Program, output: Program, options: Options) -> int:
    """The bytes that the output fills beyond the source, in each static shape that both fill.

    Fills of other shapes are borders and tiles, which are the program's own work.
    """
    before, after = _filled(source, options), _filled(output, options)
    return round(sum(max(after[shape] - size, 0) for shape, size in before.items()))


def _filled(program: Program, options: Options) -> Counter[Hashable]:
    frequencies = Frequencies(program, options, Indices.of(program))
    sizes: Counter[Hashable] = Counter()
    for op in program.ops:  # a constant costs nothing, and may be filled in instead
        if op.name == "arith.constant" and isinstance(op.result.type, TensorType):
            sizes[op.result.type.shape, op.result.type.element] = 0
    for block in (block for op in program.ops for r in op.regions for block in r):
        for target in filter(None, map(_target, block.ops)):
            type_ = target.type
            if isinstance(type_, TensorType | MemRefType) and None not in (type_.shape or [None]):
                size = frequencies.total(block, frequencies.extents.byte_factors(target))
                sizes.update({(type_.shape, type_.element): size})
    return sizes


def _target(op: Op) -> Value | None:
    if op.name in _MAKERS:
        return op.result
    shaped = [value for value in op.operands if isinstance(value.type, TensorType | MemRefType)]
    is_fill = op.dialect == "linalg" and len(shaped) == 1 and bool(op.regions)
    return shaped[0] if is_fill else None
