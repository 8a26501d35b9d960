"""The criterion `work`: the scalar ops that the bodies of linalg ops run."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from math import prod

from insitu.analysis.cost.frequency import Frequencies
from insitu.ir.affine import Dim
from insitu.ir.program import Block, Op


def work_of(op: Op) -> int:
    """For one execution of an op on tensors or buffers. Raises ValueError if a size is dynamic."""
    each = _per_point(op)
    points = _static_points(op) if each else 0
    if points is None:
        raise ValueError(f"the work of this {op.name} depends on a dynamic size")
    return each * points


def work_by_op(ops: Iterable[tuple[Block, Op]], frequencies: Frequencies) -> dict[Op, float]:
    """Over all the executions of each op that does any. Dynamic sizes are assumed."""
    found: dict[Op, float] = {}
    runs: dict[Block, float] = {}
    for block, op in ops:
        if not op.regions or not (each := _per_point(op)):
            continue
        points = _static_points(op)
        if points is None:
            found[op] = each * frequencies.total(op.body)
            continue
        if block not in runs:
            runs[block] = frequencies.total(block)
        found[op] = each * points * runs[block]
    return found


def _per_point(op: Op) -> int:
    """A `tensor.generate` counts as the linalg op that it becomes."""
    if op.indexing_maps is None and op.name != "tensor.generate":
        return 0
    return sum([_is_work(inner.name) for inner in op.body.ops])


@cache
def _is_work(name: str) -> bool:
    return name.startswith(("arith.", "math.")) and name != "arith.constant"


def _static_points(op: Op) -> int | None:
    """The size of the iteration space, unless it is dynamic."""
    if op.indexing_maps is None:
        shape = getattr(op.result.type, "shape", ())
        return None if None in shape else prod(shape)
    maps = op.indexing_maps.value
    sizes: dict[int, int] = {}
    for operand, map_ in zip(op.operands, maps, strict=False):
        shape = getattr(operand.type, "shape", None) or ()
        for index, size in zip(map_.results, shape, strict=False):
            if isinstance(index, Dim) and size is not None:
                sizes[index.position] = size
        if len(sizes) == map_.dims:
            return prod(sizes.values())
    return None
