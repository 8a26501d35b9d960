"""Ops whose meaning a plugin gives, as a function over NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from insitu.ir import MemRefType, Op, Type
from insitu.ir.dense import dtype_of
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.buffers import Buffer, Storage, conforming
from insitu.verify.interpret.memory import Memory
from insitu.verify.interpret.values import Array, Data, element_of, require_shape

# Scalars and tensors come by value, memrefs as writable views, and other types as they were made.
Function = Callable[[Op, Sequence[Any]], Sequence[Any] | None]
Meaning = Function | str  # or the name of a built-in op that does the same, as `memref.dealloc`

_FILLERS = (1, 0x4B)


def apply_meaning(meaning: Function, memory: Memory, op: Op, operands: list[Any]) -> list[Any]:
    """A meaning knows nothing of undefined elements, so it runs with two different fillers in
    their place. What differs between the runs is undefined."""
    known = [x for x in operands if isinstance(x, Data | Buffer)]
    before = {x: memory.read(x) if isinstance(x, Buffer) else x for x in known}
    twice = any(data.undefined is not None for data in before.values())
    runs = []
    if twice:
        spare = [x if isinstance(x, Data | Buffer) else deepcopy(x) for x in operands]
        runs.append(_run(meaning, op, spare, _FILLERS[0]))
    runs.append(_run(meaning, op, operands, _FILLERS[1]))
    (first_views, first_results), (views, results) = runs[0], runs[-1]

    for operand, first, last in zip(operands, first_views, views, strict=True):
        if isinstance(operand, Buffer):
            old, new = before[operand], _agreed(first, last)
            changed = (old.mask != new.mask) | (~new.mask & _differs(old.values, new.values))
            written = Data(new.values[changed], new.mask[changed])
            memory.write(op, operand, written, operand.addresses[changed])
    buffers = {id(v): x for v, x in zip(views, operands, strict=True) if isinstance(x, Buffer)}
    return [
        conforming(buffers[id(last)], value.type)
        if isinstance(value.type, MemRefType) and id(last) in buffers
        else _result(memory, op, value.type, first, last)
        for value, first, last in zip(op.results, first_results, results, strict=True)
    ]


def _run(
    meaning: Function, op: Op, operands: list[Any], filler: int
) -> tuple[list[Any], list[Any]]:
    copies: dict[Storage, Array] = {}  # operands that overlap still do so in these
    views = []
    for operand in operands:
        if isinstance(operand, Buffer):
            storage, width = operand.storage, operand.cells.itemsize
            if storage not in copies:
                copies[storage] = _filled(Data(storage.cells, storage.undefined), filler)
            start = operand.shift + operand.offset * width if operand.nbytes else 0
            strides = [stride * width for stride in operand.strides]
            raw = copies[storage].view(np.uint8)
            views.append(np.ndarray(operand.shape, operand.dtype, raw, start, strides))
        else:
            views.append(_filled(operand, filler) if isinstance(operand, Data) else operand)
    try:
        returned = meaning(op, views)
        results = [] if returned is None else list(returned)
    except Exception as error:
        raise Undecided(f"the plugin's meaning of '{op.name}' failed: {error!r}") from error
    if len(results) != len(op.results):
        raise Undecided(
            f"the plugin's meaning of '{op.name}' gave {len(results)} results, "
            f"not {len(op.results)}"
        )
    return views, results


def _filled(data: Data, filler: int) -> Array:
    values = np.array(data.values)
    values[data.mask] = filler if values.dtype.kind != "b" else filler == _FILLERS[0]
    return values


def _result(memory: Memory, op: Op, type_: Type, first: Any, last: Any) -> Any:
    dtype = dtype_of(element_of(type_))
    if dtype is None:
        return last
    try:
        data = _agreed(np.array(first).astype(dtype), np.array(last).astype(dtype))
        require_shape(data.shape, type_)
    except (Fault, TypeError, ValueError):
        raise Undecided(f"what the plugin's meaning of '{op.name}' gave is not a {type_}") from None
    if not isinstance(type_, MemRefType):
        return data
    buffer = memory.allocate(op, type_, data.shape)
    memory.write(op, buffer, data)
    return buffer


def _agreed(first: Array, last: Array) -> Data:
    differs = _differs(first, last)
    return Data(last, differs if differs.any() else None)


def _differs(left: Array, right: Array) -> Array:
    return np.asarray((left != right) & ((left == left) | (right == right)))  # NaN equals NaN
