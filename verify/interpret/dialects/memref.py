"""The memref dialect."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from insitu.ir import INDEX, MemRefType, Op, Type
from insitu.ir.decode import DYNAMIC
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.buffers import (
    Buffer,
    conforming,
    declared_layout,
    dense_strides,
    holding,
    lay_out,
)
from insitu.verify.interpret.dialects.arith import constant
from insitu.verify.interpret.machine import Machine, as_buffer, handles
from insitu.verify.interpret.values import (
    Data,
    blank,
    boxed,
    declared_shape,
    dtype_for,
    integer,
    mixed,
    number,
    shape_for,
    spell,
    unboxed,
)

_ADDRESS_BITS = 32  # each storage has a range of addresses to itself


def load(machine: Machine, buffer: Buffer, indices: Sequence[Data]) -> Any:
    addresses = buffer.locate([index.defined("an index") for index in indices])
    element = machine.memory.read(buffer, addresses)
    if buffer.dtype.hasobject:
        element.defined("the memref that is loaded")
        return element.values
    return unboxed(element)


def store(machine: Machine, op: Op, value: Any, buffer: Buffer, indices: Sequence[Data]) -> None:
    addresses = buffer.locate([index.defined("an index") for index in indices])
    if buffer.dtype.hasobject:
        machine.memory.write(op, buffer, number([value], object), addresses.reshape(1))
    else:
        machine.memory.write(op, buffer, boxed(value, buffer.dtype), addresses)


def subview(op: Op, source: Buffer, dynamic: Iterable[Data], type_: Type) -> Buffer:
    """The slice that an op's offsets, sizes and strides describe, with the rank of `type_`."""
    rest = iter(dynamic)
    starts, sizes, steps = (mixed(op, f"static_{x}", rest) for x in ("offsets", "sizes", "strides"))
    if min(sizes, default=1) > 0:
        source.locate(starts)
        source.locate([a + (n - 1) * s for a, n, s in zip(starts, sizes, steps, strict=True)])
    wanted, kept = list(declared_shape(type_) or ()), []
    for dimension, size in enumerate(op.get("static_sizes")):
        if wanted and (size != 1 or wanted[0] == 1):
            kept.append(dimension)
            wanted.pop(0)
    offset = source.offset + sum(map(math.prod, zip(starts, source.strides, strict=True)))
    strides = [source.strides[d] * steps[d] for d in kept]
    return source.viewed(offset, [sizes[d] for d in kept], strides)


def dropped_by_mlir(op: Op) -> list[int]:
    """The dimensions that MLIR takes a subview to drop.

    Where more have size 1 than are dropped, it picks the first whose strides, in the source's type,
    occur more often than in the result's. All dynamic strides count as one and the same.
    """
    sizes, rank = op.get("static_sizes"), len(declared_shape(op.result.type) or ())
    units = [dimension for dimension, size in enumerate(sizes) if size == 1]
    if len(sizes) - rank in (0, len(units)):
        return units[: len(sizes) - rank]
    strides, dropped = _declared_strides(op.operands[0].type), []
    spare = Counter(strides) - Counter(_declared_strides(op.result.type))
    for dimension in units:
        if spare[strides[dimension]]:
            spare[strides[dimension]] -= 1
            dropped.append(dimension)
    return dropped


def drops_the_right_dimensions(op: Op) -> bool:
    dropped = dropped_by_mlir(op)
    kept = (size for at, size in enumerate(op.get("static_sizes")) if at not in dropped)
    return tuple(None if n == DYNAMIC else n for n in kept) == declared_shape(op.result.type)


def _declared_strides(type_: Type) -> Sequence[int | None]:
    if layout := declared_layout(type_):
        return layout.strides
    shape = declared_shape(type_) or ()
    inner = (shape[at + 1 :] for at in range(len(shape)))
    return [None if None in sizes else math.prod(n or 0 for n in sizes) for sizes in inner]


def expanded_shape(op: Op, shape: Sequence[int], dynamic: Iterable[Data]) -> list[int]:
    sizes = mixed(op, "static_output_shape", iter(dynamic))
    for size, group in zip(shape, op.get("reassociation"), strict=True):
        if math.prod(sizes[d] for d in group) != size:
            raise Fault(f"cannot expand {spell(shape)} to {spell(sizes)}")
    return sizes


def collapsed_shape(op: Op, shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[d] for d in group) for group in op.get("reassociation")]


def global_buffer(machine: Machine, symbol: Op) -> Buffer:
    """The storage of a `memref.global` or an `ml_program.global`."""
    if symbol not in machine.globals:
        type_ = symbol.get("type")
        initial = symbol.attributes.get("initial_value") or symbol.attributes.get("value")
        if initial is None or initial.text == "unit":
            data = blank(shape_for(type_), dtype_for(type_))
        elif initial.text.startswith("#"):
            raise Undecided(f"the file does not hold the value of @{symbol.get('sym_name')}")
        else:
            data = constant(initial, initial.type)
        buffer = machine.globals[symbol] = holding(data, type_)
        buffer.storage.owner, buffer.storage.origin = "global", symbol.location
        buffer.storage.read_only = "a constant" if "constant" in symbol.attributes else None
    return machine.globals[symbol]


@handles("memref.get_global")
def _get_global(machine: Machine, op: Op, operands: list[Any]) -> list[Buffer]:
    return [global_buffer(machine, machine.resolve(op.get("name")))]


@handles("memref.alloc")
def _alloc(machine: Machine, op: Op, operands: list[Data]) -> list[Buffer]:
    return [machine.memory.allocate(op, op.result.type, _sizes(op, operands))]


@handles("memref.alloca")
def _alloca(machine: Machine, op: Op, operands: list[Data]) -> list[Buffer]:
    type_ = op.result.type
    if isinstance(type_, MemRefType) and isinstance(type_.element, MemRefType):
        sizes = shape_for(replace(type_, element=INDEX), operands)
        buffer = lay_out(type_, sizes, np.dtype(object))  # whose elements are Buffers
    else:
        buffer = lay_out(type_, _sizes(op, operands), dtype_for(type_))
    buffer.storage.owner, buffer.storage.origin = "stack", op.location
    machine.stack.append(buffer.storage)
    return [buffer]


def _sizes(op: Op, operands: list[Data]) -> tuple[int, ...]:
    if op.get("operandSegmentSizes", (0, 0))[1]:
        raise Undecided("the interpreter cannot allocate a layout that has symbols")
    return shape_for(op.result.type, operands)


@handles("memref.alloca_scope")
def _alloca_scope(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    with machine.stack_frame(op):
        return machine.run(op.regions[0])


@handles("memref.realloc")
def _realloc(machine: Machine, op: Op, operands: list[Any]) -> list[Buffer]:
    old = operands[0]
    new = machine.memory.allocate(op, op.result.type, shape_for(op.result.type, operands[1:]))
    kept = min(old.shape, new.shape)
    machine.memory.copy(op, old.viewed(old.offset, kept, old.strides), new.viewed(0, kept, [1]))
    machine.memory.free(op, old.storage)
    return [new]


@handles("memref.dealloc")
def _dealloc(machine: Machine, op: Op, operands: list[Buffer]) -> list[Any]:
    machine.memory.free(op, operands[0].storage)
    return []


@handles("memref.copy")
def _copy(machine: Machine, op: Op, operands: list[Buffer]) -> list[Any]:
    machine.memory.copy(op, *operands)
    return []


@handles("memref.load", "tensor.extract", batched=True)
def _load(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    return [load(machine, as_buffer(operands[0]), operands[1:])]


@handles("memref.store")
def _store(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    store(machine, op, operands[0], operands[1], operands[2:])
    return []


@handles("memref.dim", "tensor.dim")
def _dim(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    shape, dimension = operands[0].shape, integer(operands[1])
    if not 0 <= dimension < len(shape):
        raise Fault(f"out of bounds: there is no dimension {dimension} in {spell(shape)}")
    return [number(shape[dimension])]


@handles("memref.rank", "tensor.rank")
def _rank(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    return [number(len(operands[0].shape))]


@handles("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def _cast(machine: Machine, op: Op, operands: list[Buffer]) -> list[Buffer]:
    return [conforming(operands[0], op.result.type)]


@handles("memref.subview")
def _subview(machine: Machine, op: Op, operands: list[Any]) -> list[Buffer]:
    if machine.is_bufferized and not drops_the_right_dimensions(op):
        raise Fault(
            "MLIR's passes would drop other dimensions than the result's type does, "
            "since the strides do not tell them apart"
        )
    return [conforming(subview(op, operands[0], operands[1:], op.result.type), op.result.type)]


@handles("memref.reinterpret_cast")
def _reinterpret_cast(machine: Machine, op: Op, operands: list[Any]) -> list[Buffer]:
    rest = iter(operands[1:])
    offset, sizes, strides = (
        mixed(op, f"static_{x}", rest) for x in ("offsets", "sizes", "strides")
    )
    return [conforming(operands[0].viewed(offset[0], sizes, strides), op.result.type)]


@handles("memref.transpose")
def _transpose(machine: Machine, op: Op, operands: list[Buffer]) -> list[Buffer]:
    (source,), order = operands, op.get("permutation")
    return [source.viewed(source.offset, order.apply(source.shape), order.apply(source.strides))]


@handles("memref.view")
def _view(machine: Machine, op: Op, operands: list[Any]) -> list[Buffer]:
    source, start, type_ = operands[0], integer(operands[1]), op.result.type
    shape, dtype = shape_for(type_, operands[2:]), dtype_for(type_)
    end = start + math.prod(shape) * dtype.itemsize
    if start < 0 or end > source.shape[0]:
        raise Fault(f"out of bounds: bytes {start} to {end} of a buffer of {source.shape[0]}")
    if source.storage.cells.itemsize != 1:
        raise Undecided("the interpreter cannot view storage that was not allocated as bytes")
    shift = source.shift + start
    if shift % dtype.alignment and end > start:
        raise Fault(f"a {type_} at byte {shift} is misaligned")
    cells = source.cells[start:end].view(dtype)
    return [Buffer(source.storage, cells, 0, shape, dense_strides(shape), shift)]


@handles("memref.expand_shape")
def _expand_shape(machine: Machine, op: Op, operands: list[Any]) -> list[Buffer]:
    source = operands[0]
    shape = expanded_shape(op, source.shape, operands[1:])
    strides = [1] * len(shape)
    for group, stride in zip(op.get("reassociation"), source.strides, strict=True):
        for dimension, inner in zip(group, dense_strides([shape[d] for d in group]), strict=True):
            strides[dimension] = stride * inner
    return [conforming(source.viewed(source.offset, shape, strides), op.result.type)]


@handles("memref.collapse_shape")
def _collapse_shape(machine: Machine, op: Op, operands: list[Buffer]) -> list[Buffer]:
    (source,), strides = operands, []
    for group in op.get("reassociation"):
        wide = [d for d in group if source.shape[d] != 1] or [group[-1]]
        for outer, inner in pairwise(wide if source.nbytes else ()):
            if source.strides[outer] != source.strides[inner] * source.shape[inner]:
                raise Fault(
                    f"collapses dimensions {outer} and {inner}, which are not contiguous: "
                    f"{source.geometry}"
                )
        strides.append(source.strides[wide[-1]])
    view = source.viewed(source.offset, collapsed_shape(op, source.shape), strides)
    return [conforming(view, op.result.type)]


@handles("memref.reshape")
def _reshape(machine: Machine, op: Op, operands: list[Buffer]) -> list[Buffer]:
    source, shape = operands[0], machine.memory.read(operands[1]).defined("the shape").tolist()
    if math.prod(shape) != math.prod(source.shape):
        raise Fault(f"cannot reshape {spell(source.shape)} to {spell(shape)}")
    if not source.coincides(source.viewed(0, source.shape, dense_strides(source.shape))):
        raise Fault("reshapes a buffer that is not dense")
    return [conforming(source.viewed(0, shape, dense_strides(shape)), op.result.type)]


@handles("memref.extract_strided_metadata")
def _metadata(machine: Machine, op: Op, operands: list[Buffer]) -> list[Any]:
    (source,) = operands
    return [source.viewed(0, (), ()), *map(number, (source.offset, *source.shape, *source.strides))]


@handles("memref.extract_aligned_pointer_as_index")
def _pointer(machine: Machine, op: Op, operands: list[Buffer]) -> list[Data]:
    (source,) = operands
    return [number(((source.storage.serial % 2**30 + 1) << _ADDRESS_BITS) + source.shift)]
