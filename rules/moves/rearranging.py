"""Recognizes the linalg ops that only move data: copies, transposes and broadcasts."""

from __future__ import annotations

from insitu.ir import MemRefType, Op, TensorType
from insitu.ir.affine import Dim

# For each dimension of the result, the input's dimension behind it, or None where it is new.
Rearrangement = tuple[int | None, ...]


def rearrangement(op: Op) -> Rearrangement | None:
    """For a named or generic op on tensors or memrefs. It reads its input and writes its init."""
    if op.indexing_maps is None or len(op.operands) != 2 or len(op.body.ops) != 1:
        return None
    source, target = (operand.type for operand in op.operands)
    shaped = TensorType | MemRefType
    if not isinstance(source, shaped) or not isinstance(target, shaped):
        return None
    passes_on = op.body.terminator.operands == op.body.arguments[:1]
    read, written = op.indexing_maps.value
    if not passes_on or source.element != target.element or not written.is_permutation:
        return None
    behind: dict[int, int] = {}
    for dimension, (index, size) in enumerate(zip(read.results, source.shape or (), strict=True)):
        if isinstance(index, Dim) and index.position not in behind:
            behind[index.position] = dimension
        elif index != 0 or size != 1:
            return None
    return tuple(behind.get(loop) for loop in written.projection)
