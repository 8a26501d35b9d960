"""Arguments for any function: drawn ones, and those that go through its constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from insitu.ir import INDEX, PlainType, Program, Type, VectorType
from insitu.verify.faults import Undecided
from insitu.verify.interpret.calls import function_named
from insitu.verify.interpret.dialects.arith import bits_of, wrapped
from insitu.verify.interpret.values import Array, declared_shape, dtype_for, element_of
from insitu.verify.mentions import mentioned
from insitu.verify.search import Picks
from insitu.verify.symbols import symbols_of

_MAX_ELEMENTS = 2**24
_MAX_SIZE = 2**20  # of the elements in an argument with dynamic sizes
_SIZES = (4, 1, 2, 3, 0, 5, 8, 16)
_INTEGERS = (1, 0, 2, 3, 4, 5, 7, -1)
_LARGEST_HINT = 512  # that is drawn at random, since a large size or count takes long to run
# Distinct elements show a misplaced one best. Scaled ones keep a deep network finite, and small
# integers can serve as indices. The last style lies around the constants.
_STYLES = ("distinct", "scaled", "signed", "small", "near")


def arguments(program: Program, function: str, *others: Program) -> Callable[[Picks], list[Any]]:
    """Draws lists of NumPy arrays for a function. Raises Undecided if a type has no values to draw.

    Dynamic sizes mostly agree with each other, and they and the integers favour zero, small
    numbers and those on either side of what the program or the `others` mention. Elements stay
    distinct as a list shrinks.
    """
    types, numbers = _parameter_types(program, function), mentioned(program, *others)
    hints = sorted(n for n in numbers if isinstance(n, int) and 0 < n <= _LARGEST_HINT)
    near = (*hints, *(n + 1 for n in hints), *(n - 1 for n in hints))
    sizes = list(dict.fromkeys((*_SIZES, *near)))
    integers = list(dict.fromkeys((*_INTEGERS, *near)))
    return partial(_arguments, types, sizes, integers, tuple(numbers))


def boundary_inputs(program: Program, function: str, *others: Program) -> Iterator[list[Array]]:
    """Inputs that go through the constants of the programs, so that none is left to chance.

    In the first, elements lie on both sides of them all. The next have the least sizes, or differ
    only in their indices, for two calls in a row. Then the sizes, the scalars and all the elements
    in turn lie above one constant after another, then below, and then at each. Last, each argument
    of integers is as large and as small as it can be.
    """
    types, numbers = _parameter_types(program, function), mentioned(program, *others)
    shapes, random = [declared_shape(type_) for type_ in types], np.random.default_rng(0)
    has_sizes = any(shape is None or None in shape for shape in shapes)
    has_integers = any(map(_is_integer, types))
    has_elements = not all(map(_is_integer, types))

    def built(
        size: int, integer: int, pool: Sequence[float] = (), *, only_index: bool = False
    ) -> list[Array]:
        values, first = [], 1
        for type_, declared in zip(types, shapes, strict=True):
            if _is_integer(type_) and (type_ == INDEX or not only_index):
                values.append(wrapped(np.asarray(integer % 2**64, np.uint64), type_))
                continue
            declared = (None,) if declared is None else declared
            shape = _bounded(declared, [size if n is None else n for n in declared])
            style = "near" if pool else "distinct"
            values.append(_elements(element_of(type_), shape, style, first, random, pool))
            first += min(math.prod(shape), 1000)
        return values

    if has_elements:
        yield built(16, 1, _around(numbers))
    if has_sizes:
        yield from (built(size, 0) for size in (0, 1))
    if INDEX in types:
        yield from (built(4, index, only_index=True) for index in (1, 0, 1))
    for side in (1, -1, 0):
        for number in numbers:
            if isinstance(number, int):
                if has_sizes and 1 < number <= _MAX_SIZE:
                    yield built(number + side, 1)
                if has_integers:
                    fits = 0 <= number <= _MAX_SIZE
                    yield built(max(number + 2, 4) if fits else 4, number + side)
            if has_elements:
                yield built(4, 1, [_beside(number, side)])
    for position, type_ in enumerate(types):
        for extreme in _extremes(type_):
            for other in (1, -1):
                values = built(4, other)
                values[position] = np.full_like(values[position], extreme)
                yield values


def _extremes(type_: Type) -> tuple[int, ...]:
    """Where arithmetic on such integers wraps round."""
    if dtype_for(type_).kind != "i":
        return ()
    half = 2 ** (bits_of(type_) - 1)
    return half - 1, -half


def _parameter_types(program: Program, function: str) -> list[Type]:
    entry = function_named(symbols_of(program), function)
    types = [parameter.type for parameter in entry.body.arguments]
    try:
        for type_ in types:
            dtype_for(type_)
        if sum(math.prod(n or 1 for n in declared_shape(t) or ()) for t in types) > _MAX_ELEMENTS:
            raise Undecided("the arguments have too many elements to interpret")
    except Undecided as stop:
        raise stop.at(entry.location) from None
    return types


def _is_integer(type_: Type) -> bool:
    return isinstance(type_, PlainType) and dtype_for(type_).kind in "biu"


def _beside(number: float, side: int) -> float:
    """A float moves by more than the error that is allowed for rounding."""
    return number + side * (1 if isinstance(number, int) else abs(number) / 16 or 1 / 16)


def _around(numbers: Sequence[float]) -> list[float]:
    return [_beside(number, side) for number in numbers or [0] for side in (1, -1, 0)]


def _arguments(
    types: Sequence[Type],
    sizes: Sequence[int],
    integers: Sequence[int],
    numbers: Sequence[float],
    pick: Picks,
) -> list[Any]:
    style, seed = pick(_STYLES), pick(range(256))
    random, first, drawn = np.random.default_rng(seed), 1, []
    pool = _around(numbers) if style == "near" else []
    common = [pick(sizes) if any(None in (declared_shape(t) or ()) for t in types) else 1]
    # Lists, of which one is picked, and then a number from it.
    size_lists: list[Sequence[int]] = [common, sizes] if pick((False, True)) else [common]
    integer_lists = [[1, 0]] if style == "small" else [integers, common]
    for type_ in types:
        if _is_integer(type_):
            number = pick((0, 1) if dtype_for(type_).kind == "b" else pick(integer_lists))
            drawn.append(wrapped(np.asarray(number, np.int64), type_))
            continue
        declared = declared_shape(type_)
        if declared is None:
            declared = (None,) * pick((1, 2, 0, 3, 4))
        shape = _bounded(declared, [pick(pick(size_lists)) if n is None else n for n in declared])
        drawn.append(_elements(element_of(type_), shape, style, first, random, pool))
        first += min(math.prod(shape), 1000)
    return drawn


def _bounded(declared: Sequence[int | None], shape: list[int]) -> list[int]:
    """Dynamic sizes shrink until the elements are few enough, the last of them first."""
    for at in reversed(range(len(shape))):
        while declared[at] is None and shape[at] > 1 and math.prod(shape) > _MAX_SIZE + 2:
            shape[at] //= 2
    return shape


def _elements(
    type_: Type,
    shape: Sequence[int],
    style: str,
    first: int,
    random: np.random.Generator,
    pool: Sequence[float],
) -> Array:
    dtype = dtype_for(type_) if not isinstance(type_, VectorType) else None
    if dtype is None:
        assert isinstance(type_, VectorType)
        return _elements(type_.element, [*shape, *type_.shape], style, first, random, pool)
    distinct = first + np.arange(math.prod(shape)).reshape(shape)
    if dtype.kind == "b":
        return np.asarray(random.integers(0, 2, shape), bool)
    if style == "near":
        picks = random.permutation(distinct.reshape(-1)).reshape(shape) % len(pool)
        if dtype.kind in "iu":
            bits = np.array([int(number) % 2**64 for number in pool], np.uint64)
            return np.asarray(wrapped(np.asarray(bits[picks]), type_))
        with np.errstate(all="ignore"):
            return np.asarray(np.array(pool, float)[picks]).astype(dtype)
    if dtype.kind in "iu":
        low, high = {"scaled": (0, 4), "signed": (-99, 100)}.get(style, (0, 2))
        return np.asarray(
            wrapped(distinct if style == "distinct" else random.integers(low, high, shape), type_)
        )
    values: Any = distinct
    if style != "distinct":
        low_, fan_in = -1.9 if style == "signed" else 0.1, math.prod(shape[1:]) or 1
        values = random.uniform(low_, 1.9, shape) / (fan_in**0.5 if style == "signed" else fan_in)
    with np.errstate(all="ignore"):
        return np.asarray(values + 1j * (values + 1) if dtype.kind == "c" else values).astype(dtype)
