"""A Hypothesis strategy for the arguments of any function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

from insitu.ir import Op, PlainType, Program, Type, VectorType
from insitu.verify.calls import function_named
from insitu.verify.dialects.arith import wrapped
from insitu.verify.faults import Undecided
from insitu.verify.symbols import symbols_of
from insitu.verify.values import Array, declared_shape, dtype_for, element_of

_MAX_ELEMENTS = 2**24
_SIZES = (4, 1, 2, 3, 0, 5, 8, 16)
_INTEGERS = (1, 0, 2, 3, 4, 5, 7, -1)
_LARGEST_HINT = 512
# Distinct elements show a misplaced one best. Scaled ones keep a deep network finite, and small
# integers can serve as indices.
_STYLES = ("distinct", "scaled", "signed", "small")


def arguments(program: Program, function: str) -> st.SearchStrategy[list[Any]]:
    """Lists of NumPy arrays for a function. Raises Undecided if a type has no values to draw.

    Dynamic sizes mostly agree with each other, and they and the integers favour zero, small
    numbers and those that the program mentions. Elements stay distinct as a list shrinks.
    """
    entry = function_named(symbols_of(program), function)
    types = [parameter.type for parameter in entry.body.arguments]
    try:
        for type_ in types:
            dtype_for(type_)
        if sum(math.prod(n or 1 for n in declared_shape(t) or ()) for t in types) > _MAX_ELEMENTS:
            raise Undecided("the arguments have too many elements to interpret")
    except Undecided as stop:
        raise stop.at(entry.location) from None
    hints = _mentioned(program.module)
    sizes = st.sampled_from(list(dict.fromkeys((*_SIZES, *hints))))
    integers = st.sampled_from(list(dict.fromkeys((*_INTEGERS, *hints, *(n - 1 for n in hints)))))
    return _arguments(types, sizes, integers)


@st.composite
def _arguments(
    draw: st.DrawFn,
    types: Sequence[Type],
    sizes: st.SearchStrategy[int],
    integers: st.SearchStrategy[int],
) -> list[Any]:
    style, seed = draw(st.sampled_from(_STYLES)), draw(st.sampled_from(range(256)))
    random, first, drawn = np.random.default_rng(seed), 1, []
    common = draw(sizes) if any(None in (declared_shape(t) or ()) for t in types) else 1
    size = st.just(common) if draw(st.booleans()) is False else st.just(common) | sizes
    integer = st.sampled_from((1, 0)) if style == "small" else integers | st.just(common)
    for type_ in types:
        if isinstance(type_, PlainType) and dtype_for(type_).kind in "biu":
            is_flag = dtype_for(type_).kind == "b"
            number = draw(st.booleans() if is_flag else integer)
            drawn.append(wrapped(np.asarray(number, np.int64), type_))
            continue
        declared = declared_shape(type_)
        if declared is None:
            declared = (None,) * draw(st.sampled_from((1, 2, 0, 3, 4)))
        shape = [draw(size) if extent is None else extent for extent in declared]
        while (
            math.prod(shape) > _MAX_ELEMENTS // 16 and (at := _widest(declared, shape)) is not None
        ):
            shape[at] //= 2
        drawn.append(_elements(element_of(type_), shape, style, first, random))
        first += min(math.prod(shape), 1000)
    return drawn


def _widest(declared: Sequence[int | None], shape: Sequence[int]) -> int | None:
    dynamic = [at for at, size in enumerate(declared) if size is None and shape[at] > 1]
    return max(dynamic, key=shape.__getitem__, default=None)


def _elements(
    type_: Type, shape: Sequence[int], style: str, first: int, random: np.random.Generator
) -> Array:
    dtype = dtype_for(type_) if not isinstance(type_, VectorType) else None
    if dtype is None:
        assert isinstance(type_, VectorType)
        return _elements(type_.element, [*shape, *type_.shape], style, first, random)
    distinct = first + np.arange(math.prod(shape)).reshape(shape)
    if dtype.kind == "b":
        return np.asarray(random.integers(0, 2, shape), bool)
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


def _mentioned(module: Op) -> list[int]:
    """The sizes in a program's types and its integer constants, which dynamic ones must suit."""
    found: set[int] = set()
    for op in module.walk():
        for type_ in {value.type for value in (*op.operands, *op.results)}:
            found.update(size for size in declared_shape(type_) or () if size)
        if op.name == "arith.constant" and isinstance(op.result.type, PlainType):
            found.update([op.get("value")] if type(op.get("value")) is int else ())
        elif op.name == "scf.index_switch":
            found.update(op.get("cases"))
    return sorted(number for number in found if 0 < number <= _LARGEST_HINT)
