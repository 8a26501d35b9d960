"""The tensor dialect. `extract`, `dim` and `rank` stand beside their twins in `memref`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from insitu.ir import Op
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.buffers import Buffer, borrow
from insitu.verify.interpret.dialects.arith import bitcast, elementwise
from insitu.verify.interpret.dialects.memref import collapsed_shape, expanded_shape, store, subview
from insitu.verify.interpret.machine import Machine, handles
from insitu.verify.interpret.values import (
    Array,
    Data,
    blank,
    boxed,
    checked_shape,
    dtype_for,
    grids,
    merged,
    mixed,
    require_same_shape,
    require_shape,
    shape_for,
)

elementwise("tensor.bitcast", bitcast)


def insert_slice(
    machine: Machine, op: Op, source: Data, target: Buffer, dynamic: Sequence[Data]
) -> None:
    view = subview(op, target, dynamic, op.operands[0].type)
    require_same_shape(source.shape, view.shape)
    if view.repeats:
        raise Fault("inserts several elements at one place")
    machine.memory.write(op, view, source)


def _typed(op: Op, result: Data) -> list[Data]:
    require_shape(result.shape, op.result.type)
    return [result]


@handles("tensor.empty")
def _empty(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return [blank(shape_for(op.result.type, operands), dtype_for(op.result.type))]


@handles("tensor.cast")
def _cast(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return _typed(op, operands[0])


@handles("tensor.splat")
def _splat(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    type_ = op.result.type
    return [boxed(operands[0], dtype_for(type_)).spread(shape_for(type_, operands[1:]))]


@handles("tensor.from_elements", "vector.from_elements")
def _from_elements(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    shape, dtype = shape_for(op.result.type), dtype_for(op.result.type)
    if not operands:
        return [blank(shape, dtype)]
    elements = (boxed(operand, dtype) for operand in operands)
    return [merged(lambda *each: np.stack(each).reshape(shape), *elements)]


@handles("tensor.generate")
def _generate(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    shape, dtype = shape_for(op.result.type, operands), dtype_for(op.result.type)
    points = np.argwhere(np.ones(shape, bool))
    return [machine.tabulate(op.regions[0], points, dtype).reshaped(shape)]


@handles("tensor.insert")
def _insert(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    value, destination, *indices = operands
    return machine.update(destination, lambda buffer: store(machine, op, value, buffer, indices))


@handles("tensor.extract_slice")
def _extract_slice(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    view = subview(op, borrow(operands[0]), operands[1:], op.result.type)
    return _typed(op, machine.memory.read(view))


@handles("tensor.insert_slice")
def _insert_slice(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    source, target, *dynamic = operands
    return machine.update(target, lambda buffer: insert_slice(machine, op, source, buffer, dynamic))


@handles("tensor.collapse_shape")
def _collapse_shape(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return _typed(op, operands[0].reshaped(collapsed_shape(op, operands[0].shape)))


@handles("tensor.expand_shape")
def _expand_shape(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return _typed(op, operands[0].reshaped(expanded_shape(op, operands[0].shape, operands[1:])))


@handles("tensor.reshape")
def _reshape(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return _typed(op, operands[0].reshaped(operands[1].defined("the shape").tolist()))


@handles("tensor.concat")
def _concat(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    axis = op.get("dim")
    others = [operand.shape[:axis] + operand.shape[axis + 1 :] for operand in operands]
    for shape in others:
        require_same_shape(others[0], shape)
    return _typed(op, merged(lambda *parts: np.concatenate(parts, axis), *operands))


@handles("tensor.pad")
def _pad(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    source, rest = operands[0], iter(operands[1:])
    low, high = mixed(op, "static_low", rest), mixed(op, "static_high", rest)
    if min(*low, *high, 0, 0) < 0:
        raise Fault(f"the padding is negative: {low} and {high}")
    shape = checked_shape(list(map(sum, zip(low, source.shape, high, strict=True))))
    border = np.ones(shape, bool)
    border[tuple(slice(at, at + size) for at, size in zip(low, source.shape, strict=True))] = False
    padding = machine.tabulate(op.regions[0], np.argwhere(border), source.values.dtype)

    def surround(inside: Array, outside: Array) -> Array:
        result = np.zeros(shape, inside.dtype)
        result[~border], result[border] = inside.reshape(-1), outside
        return result

    return _typed(op, merged(surround, source, padding))


@handles("tensor.gather")
def _gather(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    source, dimensions = borrow(operands[0]), op.get("gather_dims")
    addresses = _scattered(source, operands[1], dimensions, op.result.type)
    return _typed(op, machine.memory.read(source, addresses))


@handles("tensor.scatter")
def _scatter(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    source, destination, coordinates = operands

    def write(target: Buffer) -> None:
        addresses = _scattered(target, coordinates, op.get("scatter_dims"), op.operands[0].type)
        require_same_shape(source.shape, addresses.shape)
        if np.unique(addresses).size < addresses.size:
            raise Fault("the coordinates are marked unique, and some repeat")
        machine.memory.write(op, target, source, addresses)

    return machine.update(destination, write)


def _scattered(whole: Buffer, coordinates: Data, dimensions: Sequence[int], type_: Any) -> Array:
    """The addresses of the slices that the coordinates pick, shaped like the gathered type."""
    places = coordinates.defined("a coordinate").astype(np.int64)
    if type_.shape is None:
        raise Undecided("the interpreter cannot gather or scatter an unranked tensor")
    sizes = [1 if d in dimensions else size for d, size in enumerate(whole.shape)]
    indices = list(grids(sizes))
    for position, dimension in enumerate(dimensions):
        indices[dimension] = places[..., position].reshape(places.shape[:-1] + (1,) * len(sizes))
    addresses = whole.locate(indices)
    if len(type_.shape) == addresses.ndim:
        return addresses
    return addresses.squeeze(tuple(dimension - len(sizes) for dimension in dimensions))
