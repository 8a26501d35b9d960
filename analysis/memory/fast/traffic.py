"""The bytes that are read and written through each buffer value, as if there were no cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from insitu.analysis.buffers import ops
from insitu.analysis.cost.frequency import Frequencies
from insitu.ir.program import Block, Op, Program, Value
from insitu.ir.types import MemRefType, VectorType, element_bytes

_ELEMENTS = {"memref.load": 1, "memref.store": 1, "affine.load": 1, "affine.store": 1}
_ELEMENTS |= {"memref.atomic_rmw": 2, "memref.generic_atomic_rmw": 2}
_NO_DATA = ("memref.dim", "memref.rank", "memref.prefetch", "affine.prefetch", "vector.type_cast")


def traffic_by_value(program: Program, frequencies: Frequencies) -> dict[Value, float]:
    """Over one call of each public function."""
    traffic: dict[Value, float] = defaultdict(float)
    for block, op in program.outer_ops:
        if ops.only_accesses(op) and op.name not in _NO_DATA:
            for buffer, amount in _accesses(block, op, frequencies):
                traffic[buffer] += amount
    return dict(traffic)


def _accesses(block: Block, op: Op, frequencies: Frequencies) -> Iterator[tuple[Value, float]]:
    types = (value.type for value in (*op.results, *op.operands))
    vector = next((type_ for type_ in types if isinstance(type_, VectorType)), None)
    for position, buffer in enumerate(op.operands):
        if not isinstance(buffer.type, MemRefType):
            continue
        element = element_bytes(buffer.type.element)
        if op.indexing_maps is not None:
            yield buffer, frequencies.total(op.body) * element * _per_point(op, position)
        elif op.name in _ELEMENTS:
            yield buffer, frequencies.total(block) * element * _ELEMENTS[op.name]
        elif vector:
            yield buffer, frequencies.total(block) * element_bytes(vector)
        else:
            yield buffer, frequencies.total(block, frequencies.extents.byte_factors(buffer))


def _per_point(op: Op, position: int) -> int:
    """At each point, a structured op loads the operands that its body uses, and stores its outs."""
    body = op.body
    is_written = position >= len(op.operands) - len(body.terminator.operands)
    is_read = position < len(body.arguments) and any(
        body.arguments[position] in inner.operands for outer in body.ops for inner in outer.walk()
    )
    return is_read + is_written
