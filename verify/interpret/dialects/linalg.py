"""The linalg dialect. One model serves every structured op, on tensors and on buffers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from insitu.ir import AffineMap, Attribute, Op, PlainType, Value, VectorType
from insitu.ir.affine import Dim
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.buffers import Buffer, scratch
from insitu.verify.interpret.machine import (
    ELEMENTS_PER_STEP,
    Machine,
    as_buffer,
    as_tensor,
    handles,
)
from insitu.verify.interpret.values import (
    Array,
    Data,
    boxed,
    checked_shape,
    choose,
    computed,
    grids,
    mixed,
    number,
    require_same_shape,
    spell,
    unboxed,
)


@dataclass(slots=True)
class _Access:
    """The addresses that an operand has at each point, with one axis for each loop."""

    buffer: Buffer
    addresses: Array
    is_read: bool


@handles("linalg.generic")
def _structured(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    body, maps = op.body, _indexing_maps(op.indexing_maps)
    inputs = len(operands) - len(body.terminator.operands)
    buffers: list[Buffer | None] = [
        None if isinstance(value.type, PlainType | VectorType) else as_buffer(operand)
        for value, operand in zip(op.operands[:inputs], operands, strict=False)
    ]
    outputs = [x if isinstance(x, Buffer) else scratch(x) for x in operands[inputs:]]
    buffers += outputs
    if op.name == "linalg.copy" and len(body.ops) == 1 and all(map(_is_buffer, operands)):
        machine.memory.copy(op, *operands)
        return []

    sizes = _loop_sizes(maps, buffers)
    if 0 not in sizes:
        machine.spend(math.prod(sizes) * len(body.ops) // ELEMENTS_PER_STEP)
        used, _ = _uses(op)
        point, accesses = grids(sizes), {}
        for position, (buffer, map_) in enumerate(zip(buffers, maps, strict=True)):
            if buffer is not None:
                addresses = buffer.locate(map_.apply(point))
                addresses = addresses.reshape(addresses.shape or (1,) * len(sizes))
                is_read = position < len(body.arguments) and body.arguments[position] in used
                accesses[position] = _Access(buffer, addresses, is_read)
        together = _independent_loops(machine, op, maps[inputs:], list(accesses.values()))
        _iterate(machine, op, operands, accesses, sizes, together)
    return [as_tensor(b) for b, x in zip(outputs, operands[inputs:], strict=True) if b is not x]


@lru_cache(maxsize=64)
def _uses(op: Op) -> tuple[set[Value], bool]:
    """The values that an op's body uses, and whether it asks where the loops have got to."""
    _, *inner = op.walk()
    used = {value for part in inner for value in part.operands}
    return used, any(part.name == "linalg.index" for part in inner)


def _is_buffer(value: Any) -> bool:
    return isinstance(value, Buffer)


@lru_cache(maxsize=1024)
def _decoded_maps(text: str) -> tuple[AffineMap, ...]:
    return tuple(Attribute(text).value)


def _indexing_maps(maps: Attribute | None) -> tuple[AffineMap, ...]:
    """Programs share few maps, and looking one up is quicker than decoding it."""
    assert maps is not None
    return _decoded_maps(maps.text)


def _loop_sizes(maps: Sequence[AffineMap], buffers: Sequence[Buffer | None]) -> list[int]:
    sizes: dict[int, int] = {}
    for map_, buffer in zip(maps, buffers, strict=True):
        for result, size in zip(map_.results, buffer.shape if buffer else (), strict=False):
            if isinstance(result, Dim) and sizes.setdefault(result.position, size) != size:
                raise Fault(
                    f"the operands disagree on the size of loop {result.position}: "
                    f"{sizes[result.position]} and {size}"
                )
    if len(sizes) < maps[0].dims:
        raise Undecided("no operand gives the size of one of the loops")
    return [sizes[loop] for loop in range(len(sizes))]


def _independent_loops(
    machine: Machine, op: Op, output_maps: Sequence[AffineMap], accesses: list[_Access]
) -> list[int]:
    """The loops whose iterations may all run at once, since none touches what another writes."""
    if not output_maps or not machine.can_batch(op.body):
        return []
    loaded = [machine.values[x.operands[0]] for x in op.body.ops if x.name == "memref.load"]
    outputs = accesses[len(accesses) - len(output_maps) :]
    for output in outputs:
        buffer = output.buffer
        if buffer.repeats or any(map(buffer.overlaps, loaded)):
            return []
        for other in accesses:
            matters = other is not output and (other.is_read or any(other is x for x in outputs))
            if matters and other.buffer.storage is buffer.storage:
                ours, theirs = buffer.units(output.addresses), other.buffer.units(other.addresses)
                if not np.array_equal(ours, theirs) and buffer.overlaps(other.buffer):
                    return []
    loops = range(output_maps[0].dims)
    return [loop for loop in loops if all(Dim(loop) in map_.results for map_ in output_maps)]


def _iterate(
    machine: Machine,
    op: Op,
    operands: list[Any],
    accesses: dict[int, _Access],
    sizes: list[int],
    together: list[int],
) -> None:
    """Step through the other loops in order, so each element accumulates as in a loop nest."""
    in_order = [loop for loop in range(len(sizes)) if loop not in together and sizes[loop] > 1]
    trips = tuple(sizes[loop] for loop in in_order)
    axes = in_order + [loop for loop in range(len(sizes)) if loop not in in_order]

    def by_trip(array: Array) -> Array:
        if trips:
            array = array.transpose(axes)
            array = np.broadcast_to(array, trips + array.shape[len(trips) :])
        return array if together else array.reshape(trips)

    addresses = {position: by_trip(access.addresses) for position, access in accesses.items()}
    _, indexed = _uses(op)
    counters = [by_trip(grid) for grid in grids(sizes)] if indexed else []
    arguments = operands[: len(op.body.arguments)]
    reads = [position for position, access in accesses.items() if access.is_read]
    first_output = len(operands) - len(op.body.terminator.operands)
    memory, outer = machine.memory, machine.point
    for trip in np.ndindex(trips):
        machine.point = [counter[trip] for counter in counters]
        for at in reads:
            arguments[at] = unboxed(memory.read(accesses[at].buffer, addresses[at][trip]))
        for at, result in enumerate(machine.run(op.regions[0], arguments), first_output):
            buffer = accesses[at].buffer
            memory.write(op, buffer, boxed(result, buffer.dtype), addresses[at][trip])
    machine.point = outer


@handles("linalg.index", batched=True)
def _index(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    return [number(machine.point[op.get("dim")])]


@handles("linalg.softmax")
def _softmax(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    source, axis = _input(machine, *operands, may_coincide=True), op.get("dimension")
    require_same_shape(source.shape, operands[1].shape)
    wide = source.values.astype(np.float64, order="C")
    powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    values = (powers / powers.sum(axis, keepdims=True)).astype(source.values.dtype)
    result = computed(values, [], np.asarray(source.mask.any(axis, keepdims=True)))
    return machine.update(operands[1], lambda buffer: machine.memory.write(op, buffer, result))


@handles("linalg.pack")
def _pack(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    source, padded = _input(machine, *operands[:2]), op.get("operandSegmentSizes")[2]
    indices, covered = _unpacked_indices(op, operands[1].shape, operands[2 + padded :])
    if covered != source.shape and (not padded or np.less(covered, source.shape).any()):
        raise Fault(f"tiles that cover {spell(covered)} do not fit {spell(source.shape)}")
    widths = [(0, whole - size) for whole, size in zip(covered, source.shape, strict=True)]
    if padded:
        inside = np.pad(np.ones(source.shape, bool), widths)
        source = choose(inside, source.moved(lambda array: np.pad(array, widths)), operands[2])
    packed = source.moved(lambda array: array[indices])
    return machine.update(operands[1], lambda buffer: machine.memory.write(op, buffer, packed))


@handles("linalg.unpack")
def _unpack(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    source, shape = _input(machine, *operands[:2]), operands[1].shape
    indices, covered = _unpacked_indices(op, source.shape, operands[2:])
    if np.less(covered, shape).any():
        raise Fault(f"tiles that cover {spell(covered)} do not fill {spell(shape)}")

    def unpack(array: Array) -> Array:
        whole = np.zeros(covered, array.dtype)
        whole[indices] = array
        return whole[tuple(map(slice, shape))]

    result = source.moved(unpack)
    return machine.update(operands[1], lambda buffer: machine.memory.write(op, buffer, result))


def _unpacked_indices(
    op: Op, packed: Sequence[int], dynamic: list[Data]
) -> tuple[tuple[Array, ...], tuple[int, ...]]:
    """Where each packed element lies in the unpacked tensor, and the shape that they cover."""
    tiles, point = mixed(op, "static_inner_tiles", iter(dynamic)), grids(packed)
    rank = len(packed) - len(tiles)
    require_same_shape(tuple(tiles), tuple(packed[rank:]))
    order = list(op.get("outer_dims_perm") or range(rank))
    indices = [point[order.index(dimension)] for dimension in range(rank)]
    covered = [packed[order.index(dimension)] for dimension in range(rank)]
    for dimension, tile, inner in zip(op.get("inner_dims_pos"), tiles, point[rank:], strict=True):
        indices[dimension] = indices[dimension] * tile + inner
        covered[dimension] *= tile
    return tuple(indices), checked_shape(covered)


def _input(machine: Machine, source: Any, target: Any, *, may_coincide: bool = False) -> Data:
    """The input of an op that has no loop order, and so no meaning if its output overlaps it."""
    overlap = _is_buffer(source) and _is_buffer(target) and source.overlaps(target)
    if overlap and not (may_coincide and source.coincides(target)):
        raise Fault("the input and the output overlap")
    return machine.contents(source)
