"""IREE's `iree_linalg_ext` and torch-mlir's `tm_tensor`, on tensors and on buffers.

Each op but attention does what its lowering to loops does, ties and repeated indices included.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from insitu.ir import Op
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.buffers import Buffer, borrow, scratch
from insitu.verify.interpret.machine import ELEMENTS_PER_STEP, Machine, as_tensor, handles
from insitu.verify.interpret.values import (
    Array,
    Data,
    choose,
    computed,
    dtype_for,
    grids,
    integer,
    merged,
    require_same_shape,
)

# From the inputs, what becomes of the inits, which come as buffers that may be written.
Meaning = Callable[[Machine, Op, list[Data], list[Buffer]], None]


def _means(name: str, inits: int | None, *, in_torch: bool = True) -> Callable[[Meaning], Meaning]:
    """Register an op whose last `inits` operands, or all of them, are its inits."""

    def register(meaning: Meaning) -> Meaning:
        @handles(f"iree_linalg_ext.{name}", *[f"tm_tensor.{name}"] * in_torch)
        def handler(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
            first = len(operands) - (inits or len(operands))
            outputs = [x if isinstance(x, Buffer) else scratch(x) for x in operands[first:]]
            sources = [x for x in operands[:first] if isinstance(x, Buffer)]
            pairs = (*product(outputs, sources), *combinations(outputs, 2))
            if any(output.overlaps(other) for output, other in pairs):
                raise Fault("an output overlaps another operand")
            meaning(machine, op, list(map(machine.contents, operands[:first])), outputs)
            return list(map(as_tensor, outputs)) if op.results else []

        return meaning

    return register


def _region(machine: Machine, op: Op, *arguments: Data) -> Data:
    """What the region yields for each element of arguments that have one shape."""
    shape = arguments[0].shape
    machine.spend(math.prod(shape) * len(op.body.ops) // ELEMENTS_PER_STEP)
    if machine.can_batch(op.body) or 0 in shape:
        return Data.spread(machine.run(op.regions[0], arguments)[0], shape)
    each = (
        machine.run(op.regions[0], [_at(x, i) for x in arguments])[0] for i in np.ndindex(shape)
    )
    return merged(lambda *elements: np.reshape(elements, shape), *each)


def _at(data: Data, index: Any) -> Data:
    return data.moved(lambda array: np.asarray(array[index]))


def _along(buffer: Buffer, op: Op) -> Array:
    """The addresses, with the op's dimension first."""
    return np.moveaxis(buffer.addresses, op.get("dimension"), 0)


def _picked(condition: Data, chosen: Data, other: Data) -> Data:
    result = choose(condition.values, chosen, other)
    return computed(result.values, [result, condition])


def _indexed(op: Op, whole: Buffer, indices: Data, shape: Sequence[int]) -> tuple[Array, int]:
    """Where each element of the slices lies in the whole, and how many dimensions count slices."""
    dimensions = op.get("dimension_map")
    places = indices.defined("an index").astype(np.int64)
    # IREE lets a single coordinate go without a dimension of its own.
    has_all_dimensions = places.ndim + len(whole.shape) - 1 == len(shape)
    if len(dimensions) == 1 and op.dialect != "tm_tensor" and has_all_dimensions:
        places = places[..., None]
    batch, point = places.ndim - 1, grids(shape)
    require_same_shape(places.shape, (*shape[:batch], len(dimensions)))
    starts: list[Any] = [*[0] * (len(whole.shape) + batch - len(shape)), *point[batch:]]
    for position, dimension in enumerate(dimensions):
        starts[dimension] = starts[dimension] + places[(*point[:batch], position)]
    return whole.locate([np.broadcast_to(start, shape) for start in starts]), batch


@_means("scatter", 1)
def _scatter(machine: Machine, op: Op, inputs: list[Data], outputs: list[Buffer]) -> None:
    if len(inputs) != 2:
        raise Undecided("the interpreter does not know a scatter with a mask")
    (updates, indices), (target,) = inputs, outputs
    addresses, batch = _indexed(op, target, indices, updates.shape)
    is_unique = np.unique(addresses).size == addresses.size
    if op.get("unique_indices", True) and not is_unique:
        raise Fault("the indices are marked unique, and some repeat")
    for index in [...] if is_unique else np.ndindex(updates.shape[:batch]):
        where = np.asarray(addresses[index])
        new = _region(machine, op, _at(updates, index), machine.memory.read(target, where))
        machine.memory.write(op, target, new, where)


@_means("gather", 1, in_torch=False)
def _gather(machine: Machine, op: Op, inputs: list[Data], outputs: list[Buffer]) -> None:
    if len(inputs) != 2:
        raise Undecided("the interpreter does not know a gather with a mask")
    source, (target,) = borrow(inputs[0]), outputs
    addresses, _ = _indexed(op, source, inputs[1], target.shape)
    machine.memory.write(op, target, machine.memory.read(source, addresses))


@_means("sort", None)
def _sort(machine: Machine, op: Op, inputs: list[Data], outputs: list[Buffer]) -> None:
    """A bubble sort of as many passes as elements, each pass two steps behind the one before."""
    for output in outputs:
        require_same_shape(output.shape, outputs[0].shape)
    memory, places = machine.memory, [_along(output, op) for output in outputs]
    size = len(places[0])
    for time in range(3 * size):
        steps = time - 2 * np.arange(size)
        steps = steps[(steps >= 0) & (steps < size - 1)]
        if not steps.size:
            continue
        rows = list(zip(outputs, places, strict=True))
        pairs = [[memory.read(output, at[steps + n]) for n in (0, 1)] for output, at in rows]
        stays = _region(machine, op, *(side for pair in pairs for side in pair))
        for (output, at), (left, right) in zip(rows, pairs, strict=True):
            memory.write(op, output, _picked(stays, left, right), at[steps])
            memory.write(op, output, _picked(stays, right, left), at[steps + 1])


@_means("scan", 2)
def _scan(machine: Machine, op: Op, inputs: list[Data], outputs: list[Buffer]) -> None:
    (target, accumulator), memory = outputs, machine.memory
    require_same_shape(inputs[0].shape, target.shape)
    terms = inputs[0].moved(lambda array: np.moveaxis(array, op.get("dimension"), 0))
    require_same_shape(terms.shape[1:], accumulator.shape)
    if not terms.shape[0]:
        return
    lag = 0 if op.get("inclusive") else 1
    total = memory.read(accumulator) if lag else _at(terms, 0)
    for step, addresses in enumerate(_along(target, op)):
        if step:
            total = _region(machine, op, total, _at(terms, step - lag))
            memory.write(op, accumulator, total)
        memory.write(op, target, total, np.asarray(addresses))


@_means("topk", 2)
def _topk(machine: Machine, op: Op, inputs: list[Data], outputs: list[Buffer]) -> None:
    """Each element passes down the best so far, and changes place with any that it beats."""
    (best, places), memory, axis = outputs, machine.memory, op.get("dimension")
    require_same_shape(best.shape, places.shape)
    counted = Data(grids(inputs[0].shape)[axis].astype(places.dtype)).spread(inputs[0].shape)
    values, indices = (
        x.moved(lambda array: np.moveaxis(array, axis, 0)) for x in [*inputs, counted][:2]
    )
    require_same_shape(values.shape, indices.shape)
    require_same_shape(values.shape[1:], _along(best, op).shape[1:])
    for step in range(values.shape[0]):
        value, index = _at(values, step), _at(indices, step)
        for slot in zip(_along(best, op), _along(places, op), strict=True):
            at_value, at_index = map(np.asarray, slot)
            held, held_index = memory.read(best, at_value), memory.read(places, at_index)
            wins, loses = _region(machine, op, value, held), _region(machine, op, held, value)
            is_tie = computed(np.asarray(wins.values == loses.values), [wins, loses])
            is_earlier = np.asarray(wins.values | (index.values < held_index.values))
            takes = _picked(is_tie, computed(is_earlier, [index, held_index]), wins)
            memory.write(op, best, _picked(wins, value, held), at_value)
            memory.write(op, places, _picked(takes, index, held_index), at_index)
            value, index = _picked(wins, held, value), _picked(takes, held_index, index)


@_means("fft", 2, in_torch=False)
def _fft(machine: Machine, op: Op, inputs: list[Data], outputs: list[Buffer]) -> None:
    """One stage of butterflies along the last dimension."""
    require_same_shape(outputs[0].shape, outputs[1].shape)
    stage, (*rows, size) = integer(inputs[0], "the stage"), outputs[0].shape
    if not 0 < stage < 63 or size % 2**stage:
        raise Fault(f"{size} elements have no stage {stage}")
    half, memory = 2 ** (stage - 1), machine.memory
    angles = -np.pi * np.arange(half) / half
    factors = inputs[1:] or [Data(f(angles).astype(outputs[0].dtype)) for f in (np.cos, np.sin)]
    for factor in factors:
        require_same_shape(factor.shape, (half,))
    halves = [
        (output, output.addresses.reshape(*rows, size // (2 * half), 2, half)[..., side, :])
        for side in (0, 1)
        for output in outputs
    ]
    parts = [memory.read(*each) for each in halves]
    low_real, low_imaginary, real, imaginary, cos, sin = (x.values for x in (*parts, *factors))
    real, imaginary = cos * real - sin * imaginary, cos * imaginary + sin * real
    sums = (low_real + real, low_imaginary + imaginary, low_real - real, low_imaginary - imaginary)
    for at, ((output, addresses), values) in enumerate(zip(halves, sums, strict=True)):
        memory.write(op, output, computed(values, [parts[at % 2], *parts[2:], *factors]), addresses)


@_means("attention", 1)
def _attention(machine: Machine, op: Op, inputs: list[Data], outputs: list[Buffer]) -> None:
    """softmax(query * key * scale + mask) * value, in double precision."""
    (target,), (query, key, value, *rest) = outputs, inputs
    if op.dialect == "tm_tensor":
        *batch, m, k, j, n = range(len(query.shape) + 2)
        masked = [[*batch, m, j][len(query.shape) - len(mask.shape) :] for mask in rest]
        loops = [[*batch, m, k], [*batch, j, k], [*batch, j, n], *masked, [*batch, m, n]]
        scale, masks = 1 / math.sqrt(query.shape[-1] or 1), rest
    else:
        loops = [list(map_.projection) for map_ in op.get("indexing_maps")]
        del loops[3]
        scale, masks = float(rest[0].values), rest[1:]
    sizes: dict[int, int] = {}
    shapes = (query.shape, key.shape, value.shape, target.shape)
    for names, shape in zip([*loops[:3], loops[-1]], shapes, strict=True):
        rows = zip(names, shape, strict=True)
        require_same_shape(shape, tuple(sizes.setdefault(*row) for row in rows))
    machine.spend(math.prod(sizes.values()) // ELEMENTS_PER_STEP**2)

    kept = sorted({*loops[0], *loops[1]} & {*loops[2], *loops[-1]})
    wide: list[Any] = [x.values.astype(np.float64, order="C") for x in (query, key, value)]
    scores = scale * np.einsum(wide[0], loops[0], wide[1], loops[1], kept)
    if op.regions and op.regions[0]:
        narrow = Data(scores.astype(dtype_for(op.body.arguments[0].type)))
        scores = _region(machine, op, narrow).values.astype(np.float64)
    for mask in masks:
        spread = mask.values[
            tuple(_grid(scores, kept, *row) for row in zip(loops[3], mask.shape, strict=True))
        ]
        is_flag = spread.dtype.kind in "biu"
        scores = scores + (np.where(spread, 0, -np.inf) if is_flag else spread.astype(np.float64))
    axes = tuple(at for at, loop in enumerate(kept) if loop not in loops[-1])
    powers = np.exp(scores - scores.max(axes, keepdims=True, initial=-np.inf))
    result = np.einsum(powers / powers.sum(axes, keepdims=True), kept, wide[2], loops[2], loops[-1])
    undefined = np.asarray(any(x.mask.any() for x in inputs))
    machine.memory.write(op, target, computed(result.astype(target.dtype), [], undefined))


def _grid(scores: Array, loops: list[int], loop: int, size: int) -> Array:
    """The indices into one dimension of a mask, which may be broadcast along it."""
    axis = loops.index(loop)
    if size not in (1, scores.shape[axis]):
        raise Fault(f"the mask has a size of {size}, where the scores have {scores.shape[axis]}")
    return np.asarray(grids(scores.shape)[axis] * (size > 1))
