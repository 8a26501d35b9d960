"""The bufferization dialect."""

from __future__ import annotations

from typing import Any

from insitu.ir import Op
from insitu.verify.destinations import destinations_of
from insitu.verify.interpret.buffers import Buffer, has_layout, holding
from insitu.verify.interpret.machine import Machine, handles
from insitu.verify.interpret.values import (
    Data,
    blank,
    dtype_for,
    number,
    require_same_shape,
    require_shape,
    shape_for,
)


@handles("bufferization.alloc_tensor")
def _alloc_tensor(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    sizes, copies, _ = op.get("operandSegmentSizes")
    if copies:
        return [operands[sizes]]
    return [blank(shape_for(op.result.type, operands[:sizes]), dtype_for(op.result.type))]


@handles("bufferization.dealloc_tensor")
def _dealloc_tensor(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return []


@handles("bufferization.materialize_in_destination")
def _materialize(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    source, destination = operands
    require_same_shape(source.shape, destination.shape)
    if op.results:
        machine.materialized.pop(op, None)
        machine.materialized[op] = source
    return machine.update(destination, lambda buffer: machine.memory.write(op, buffer, source))


@handles("bufferization.to_tensor")
def _to_tensor(machine: Machine, op: Op, operands: list[Buffer]) -> list[Any]:
    (buffer,) = operands
    require_shape(buffer.shape, op.result.type)
    if machine.backed:
        return [buffer]
    tensor = machine.memory.read(buffer)
    given_up = "writable" in op.attributes and not buffer.storage.read_only
    if given_up and op.result in destinations_of(machine.symbols):
        # Whether the updates of the tensor reach this buffer is up to the bufferizer.
        machine.memory.write(op, buffer, blank(buffer.shape, buffer.dtype))
    return [tensor]


@handles("bufferization.to_buffer")
def _to_buffer(machine: Machine, op: Op, operands: list[Any]) -> list[Buffer]:
    (tensor,), type_ = operands, op.result.type
    require_shape(tensor.shape, type_)
    if isinstance(tensor, Buffer) and has_layout(tensor, type_):
        return [tensor]
    buffer = holding(machine.contents(tensor), type_)
    buffer.storage.origin = op.location
    if "read_only" in op.attributes:
        buffer.storage.read_only = "a tensor's buffer that was taken as read-only"
    elif not machine.backed:
        buffer.storage.owner = "heap"  # a tensor program may free it
    return [buffer]


@handles("bufferization.clone")
def _clone(machine: Machine, op: Op, operands: list[Buffer]) -> list[Buffer]:
    clone = machine.memory.allocate(op, op.result.type, operands[0].shape)
    machine.memory.copy(op, operands[0], clone)
    return [clone]


@handles("bufferization.dealloc")
def _dealloc(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    """Free what is owned and not retained, once. Each result says if a retained one was owned."""
    count = op.get("operandSegmentSizes")[0]
    rows = zip(operands[:count], operands[count : 2 * count], strict=True)
    owned = dict.fromkeys(buffer.storage for buffer, flag in rows if flag.defined("a condition"))
    retained = [buffer.storage for buffer in operands[2 * count :]]
    for storage in owned:
        if storage not in retained:
            machine.memory.free(op, storage)
    return [number(storage in owned, bool) for storage in retained]
