"""The vector dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from insitu.ir import Op, Type
from insitu.ir.affine import Dim
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.buffers import Buffer
from insitu.verify.interpret.dialects.arith import (
    FLOAT_OPERATIONS,
    bits_of,
    signed,
    unsigned,
    wrapped,
)
from insitu.verify.interpret.machine import Machine, as_buffer, handles
from insitu.verify.interpret.values import (
    Array,
    Data,
    Sizes,
    blank,
    choose,
    computed,
    dtype_for,
    grids,
    integer,
    keyword,
    merged,
    mixed,
    number,
    shape_for,
)

_KINDS: dict[str, Callable[[Array, Array], Array]] = {
    **FLOAT_OPERATIONS,
    **dict.fromkeys(("minsi", "minui"), np.minimum),
    **dict.fromkeys(("maxsi", "maxui"), np.maximum),
    "add": np.add,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@handles("vector.print")
def _print(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    machine.printed.extend(operands)
    return []


@handles("vector.mask")
def _mask(machine: Machine, op: Op, operands: list[Data]) -> list[Any]:
    lanes = machine.lanes = operands[0].defined("the mask")
    results = machine.run(op.regions[0])
    machine.lanes = None
    if len(operands) > 1:
        results[0] = choose(lanes, results[0], operands[1])
    return results


@handles("vector.create_mask", "vector.constant_mask")
def _create_mask(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    shape, limits = shape_for(op.result.type), op.get("mask_dim_sizes") or map(integer, operands)
    mask = np.ones(shape or (1,), bool)
    for index, limit in zip(grids(mask.shape), limits, strict=True):
        mask &= index < limit
    return [Data(mask.reshape(shape))]


@handles("vector.step")
def _step(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return [number(range(*shape_for(op.result.type)))]


@handles("vector.broadcast")
def _broadcast(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return [operands[0].spread(shape_for(op.result.type))]


@handles("vector.shape_cast")
def _shape_cast(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return [operands[0].reshaped(shape_for(op.result.type))]


@handles("vector.transpose")
def _transpose(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return [operands[0].moved(lambda array: array.transpose(op.get("permutation")))]


@handles("vector.to_elements")
def _to_elements(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return [_part(operands[0], index) for index in np.ndindex(operands[0].shape)]


@handles("vector.shuffle")
def _shuffle(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    left, right = (operand.moved(np.atleast_1d) for operand in operands)
    poison = blank((1, *left.shape[1:]), left.values.dtype)  # what the index -1 picks
    picks = list(op.get("mask"))
    return [merged(lambda *parts: np.concatenate(parts)[picks], left, right, poison)]


@handles("vector.extract", "vector.extract_strided_slice")
def _extract(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    shape, index = shape_for(op.result.type), _position(op, operands[0], operands[1:], None)
    if index is None:
        return [blank(shape, dtype_for(op.result.type))]
    return [_part(operands[0], index).reshaped(shape)]


@handles("vector.insert", "vector.insert_strided_slice")
def _insert(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    value, whole = operands[:2]
    index = _position(op, whole, operands[2:], value.shape)
    if index is None:
        return [blank(whole.shape, whole.values.dtype)]

    def insert(part: Array, array: Array) -> Array:
        array = np.array(array)
        array[index] = part.reshape(array[index].shape)
        return array

    return [merged(insert, value, whole)]


def _part(whole: Data, index: Any) -> Data:
    return whole.moved(lambda array: array[index])


def _position(op: Op, whole: Data, dynamic: list[Data], inserted: Sizes | None) -> Any:
    """NumPy's index for a part of a vector, or None where that is poison."""
    if "offsets" in op.attributes:
        starts = op.get("offsets")
        sizes = op.get("sizes") if inserted is None else ((1,) * len(starts) + inserted)
        pairs = zip(starts, sizes[len(sizes) - len(starts) :], strict=True)
        return tuple(slice(start, start + size) for start, size in pairs)
    position = mixed(op, "static_position", iter(dynamic))
    inside = all(0 <= at < size for at, size in zip(position, whole.shape, strict=False))
    return tuple(position) if inside else None


def _combine(kind: str, type_: Type, left: Data, right: Data) -> Data:
    if dtype_for(type_).kind not in "biu":
        return computed(_KINDS[kind](left.values, right.values), [left, right])
    read, bits = unsigned if kind.endswith("ui") else signed, bits_of(type_)
    values = _KINDS[kind](read(left.values, bits), read(right.values, bits))
    return computed(wrapped(values, type_), [left, right])


def _reduce(machine: Machine, op: Op, terms: Data, axes: Sequence[int], total: Data | None) -> Data:
    """Fold the active terms along some axes into the total, in order."""
    active = np.broadcast_to(True if machine.lanes is None else machine.lanes, terms.shape)
    front = range(len(axes))
    terms, active = (
        terms.moved(lambda x: np.moveaxis(x, axes, front)),
        np.moveaxis(active, axes, front),
    )
    for index in np.ndindex(terms.shape[: len(axes)]):
        term = _part(terms, index)
        if total is not None:
            combined = _combine(keyword(op, "kind"), op.result.type, total, term)
            total = choose(active[index], combined, total)
        elif active[index]:
            total = term
    if total is None:
        raise Undecided("the interpreter cannot reduce no lanes without an accumulator")
    return total


@handles("vector.reduction", "vector.multi_reduction")
def _reduction(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    axes = sorted(op.get("reduction_dims", range(len(operands[0].shape))))
    return [_reduce(machine, op, operands[0], axes, operands[1] if operands[1:] else None)]


@handles("vector.contract")
def _contract(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    maps, type_ = op.get("indexing_maps"), op.result.type
    sizes: dict[int, int] = {}
    for map_, operand in zip(maps, operands, strict=True):
        sizes.update(zip(map_.projection, operand.shape, strict=True))
    point = grids([sizes[loop] for loop in range(len(sizes))])
    left, right = (_widened(_part(operands[k], maps[k].apply(point)), type_) for k in (0, 1))
    kept = list(maps[2].projection)
    reduced = [loop for loop in range(len(sizes)) if loop not in kept]
    total = operands[2].moved(lambda array: array.transpose(np.argsort(kept)))
    total = _reduce(machine, op, _combine("mul", type_, left, right), reduced, total)
    return [total.moved(lambda array: array.transpose([sorted(kept).index(k) for k in kept]))]


def _widened(data: Data, type_: Type) -> Data:
    return Data(data.values.astype(dtype_for(type_)), data.undefined)


@handles("vector.outerproduct")
def _outer_product(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    left, right, *total = operands
    left = _part(left, (..., None)) if right.shape else left
    product = _combine("mul", op.result.type, left, right)
    if total:
        return [_reduce(machine, op, product, [], total[0])]
    return [
        product if machine.lanes is None else computed(product.values, [product], ~machine.lanes)
    ]


def _lanes(
    machine: Machine, op: Op, buffer: Buffer, shape: Sizes, starts: list[Data], mask: Data | None
) -> tuple[Array, Array]:
    """Which lanes of a vector touch memory, and the addresses of those that do."""
    if buffer.dtype.names:
        raise Undecided("the interpreter cannot transfer elements that are vectors")
    indices: list[Any] = [integer(start) for start in starts]
    rank, point, active = len(indices), grids(shape), np.ones(shape, bool)
    map_ = op.get("permutation_map")
    results = map_.results if map_ else [Dim(d) for d in range(rank - len(shape), rank)]
    axes = {result.position: axis for axis, result in enumerate(results) if isinstance(result, Dim)}
    for dimension, axis in axes.items():
        indices[dimension] = indices[dimension] + point[axis]
        if map_ and not op.get("in_bounds")[axis]:
            active &= indices[dimension] < buffer.shape[dimension]
    # A mask has the dimensions of memory, in their order there.
    enabled = machine.lanes if mask is None else mask.defined("the mask")
    if enabled is not None:
        active &= enabled[tuple(point[axes[d]] for d in sorted(axes))] if axes else enabled.all()
    addresses = buffer.locate([np.broadcast_to(index, shape)[active] for index in indices])
    return active, np.broadcast_to(addresses, int(active.sum()))


def _read(machine: Machine, buffer: Buffer, active: Array, addresses: Array, rest: Data) -> Data:
    def fill(loaded: Array, others: Array) -> Array:
        result = np.array(np.broadcast_to(others, active.shape))
        result[active] = loaded
        return result

    return merged(fill, machine.memory.read(buffer, addresses), rest)


@handles("vector.transfer_read", "vector.load", "vector.maskedload")
def _load(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    buffer, shape = as_buffer(operands[0]), shape_for(op.result.type)
    starts, extras = operands[1 : 1 + len(buffer.shape)], operands[1 + len(buffer.shape) :]
    if op.name == "vector.maskedload":
        extras.reverse()
    rest, mask = extras[0] if extras else blank((), buffer.dtype), (extras[1:] or [None])[0]
    return [_read(machine, buffer, *_lanes(machine, op, buffer, shape, starts, mask), rest)]


@handles("vector.transfer_write", "vector.store", "vector.maskedstore")
def _store(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    if op.name == "vector.maskedstore":
        operands = [operands[-1], *operands[:-1]]
    value, destination, *rest = operands
    rank = len(destination.shape)
    starts, mask = rest[:rank], (rest[rank:] or [None])[0]

    def write(buffer: Buffer) -> None:
        active, addresses = _lanes(machine, op, buffer, value.shape, starts, mask)
        machine.memory.write(op, buffer, _part(value, active), addresses)

    return machine.update(destination, write)


@handles("vector.gather")
def _gather(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    buffer = as_buffer(operands[0])
    return [_read(machine, buffer, *_scattered(machine, buffer, operands[1:-1]), operands[-1])]


@handles("vector.scatter")
def _scatter(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    def write(buffer: Buffer) -> None:
        active, addresses = _scattered(machine, buffer, operands[1:-1])
        machine.memory.write(op, buffer, _part(operands[-1], active), addresses)

    return machine.update(operands[0], write)


def _scattered(machine: Machine, buffer: Buffer, operands: list[Data]) -> tuple[Array, Array]:
    """Offsets count along the last dimension. They may run on into later rows, as LLVM's do."""
    *starts, offsets, mask = operands
    active = mask.defined("the mask") & (True if machine.lanes is None else machine.lanes)
    steps = _part(offsets, active).defined("an offset").astype(np.int64)
    if starts and steps.any() and buffer.strides[-1] != 1 and buffer.shape[-1] > 1:
        raise Fault(f"the operand's last stride is not 1: {buffer.geometry}")
    first = buffer.offset + sum(integer(x) * s for x, s in zip(starts, buffer.strides, strict=True))
    addresses = first + steps
    if not np.isin(addresses, buffer.addresses).all():
        raise Fault("out of bounds: an offset leads outside the operand")
    return active, addresses
