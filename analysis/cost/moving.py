"""The ops of a buffer program that only move or set data, and the bytes that they touch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from insitu.analysis.buffers.ops import LOOPS
from insitu.analysis.cost.frequency import Frequencies
from insitu.ir.dominance import ControlFlow
from insitu.ir.indices import counters
from insitu.ir.program import Block, Op, Program, Value
from insitu.ir.types import MemRefType, TensorType, element_bytes

_SHAPED = (MemRefType, TensorType)
_COPIES = ("memref.copy", "linalg.copy", "bufferization.clone")
_LOADS = ("memref.load", "affine.load", "tensor.extract", "vector.load", "vector.transfer_read")
_STORES = ("memref.store", "affine.store", "tensor.insert", "vector.store", "vector.transfer_write")
_PLAIN_MAKERS = {None, "arith.constant", *_LOADS}


class Movement(Struct, frozen=True):
    """Over all the executions of an op."""

    op: Op
    moved: float  # bytes read and written
    copied: float = 0
    copies: float = 0
    is_copy: bool = False


def may_move_data(op: Op) -> bool:
    return op.indexing_maps is not None or op.name in _COPIES or op.name in _STORES


def movements(program: Program, frequencies: Frequencies) -> list[Movement]:
    ops = program.outer_ops
    found, stores = [], []
    for block, op in ops:
        if op.name in _COPIES and (source := _copied(op)):
            size = frequencies.total(block, frequencies.extents.byte_factors(source))
            found.append(Movement(op, 2 * size, size, frequencies.total(block), is_copy=True))
        elif op.indexing_maps is not None and (size := _structured(block, op, frequencies)):
            found.append(Movement(op, size))
        elif op.name in _STORES:
            stores.append((block, op))
    if stores and any(op.name in LOOPS or op.successors or counters(op) for _, op in ops):
        found += _of_loops(stores, ops, frequencies)
    return found


def copies_in(program: Program, frequencies: Frequencies) -> list[Movement]:
    return [each for each in movements(program, frequencies) if each.is_copy]


def _copied(op: Op) -> Value | None:
    """The buffer whose bytes an op copies: of a copy's two, the one with more static sizes."""
    if op.name == "bufferization.clone":
        return op.operands[0]
    source, target = (value.type for value in op.operands)
    if not (isinstance(source, _SHAPED) and isinstance(target, _SHAPED)):
        return None
    if source.element != target.element:  # a conversion, not a copy
        return None
    return op.operands[target.shape is not None and None not in target.shape]


def _structured(block: Block, op: Op, frequencies: Frequencies) -> float:
    """Zero unless each element that it writes is one that it reads, or one value throughout."""
    assert op.indexing_maps is not None
    body, yielded = op.body, op.body.terminator.operands
    makers = {result: inner.name for inner in body.ops for result in inner.results}
    if op.name != "linalg.fill" and not _PLAIN_MAKERS.issuperset(map(makers.get, yielded)):
        return 0
    maps = op.indexing_maps.value

    def touched(position: int) -> float:
        operand = op.operands[position]
        if not isinstance(operand.type, _SHAPED):
            return 0
        whole = frequencies.total(block, frequencies.extents.byte_factors(operand))
        if maps[position].projection is not None:
            return whole
        return min(whole, frequencies.total(body) * element_bytes(operand.type.element))

    moved = 0.0
    for position, value in enumerate(yielded, len(op.operands) - len(yielded)):
        if value not in body.arguments:
            moved += touched(position) * (2 if makers.get(value) in _LOADS else 1)
        elif (source := body.arguments.index(value)) != position:
            moved += touched(position) + touched(source)
    return moved


def _of_loops(
    stores: list[tuple[Block, Op]], ops: Sequence[tuple[Block, Op]], frequencies: Frequencies
) -> Iterator[Movement]:
    """A store in a loop copies what a load gives, or fills with what the loop does not change."""
    homes = {value: block for block, _ in ops for value in block.arguments}
    homes |= {value: block for block, op in ops for value in op.results}
    makers = {value: op.name for _, op in ops for value in op.results}
    depths: dict[Block, int] = {}  # the loops around each block
    for block, op in ops:
        for region in op.regions:
            cycles = ControlFlow(region).cycles().values() if len(region) > 1 else ()
            cyclic = {region[position] for members in cycles for position in members}
            is_loop = (op.name in LOOPS or bool(counters(op))) and not frequencies.runs_once(op)
            for inner in region:
                depths[inner] = depths.get(block, 0) + (is_loop or inner in cyclic)
    for block, op in stores:
        value, depth = op.operands[0], depths.get(block, 0)
        size = frequencies.total(block) * element_bytes(value.type)
        if depth and (depths.get(homes[value], 0) < depth or makers.get(value) == "arith.constant"):
            yield Movement(op, size)
        elif depth and makers.get(value) in _LOADS:
            yield Movement(op, 2 * size)
