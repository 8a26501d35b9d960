"""The numbers that programs mention. What a program does tends to change at one of them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import lru_cache

from insitu.ir import Attribute, Op, PlainType, Program
from insitu.ir.decode import DYNAMIC
from insitu.ir.dense import to_array
from insitu.verify.interpret.values import declared_shape

_VALUES = ("value", "initial_value", "case_values")
_LISTS = ("cases", "static_offsets", "static_sizes", "static_strides", "static_low", "static_high")
_MAPS = ("map", "lowerBoundMap", "upperBoundMap", "condition")
_MOST_ELEMENTS = 64  # in a constant whose elements count: a longer one holds data, not thresholds


@lru_cache(maxsize=4)
def mentioned(program: Program, *others: Program) -> tuple[float, ...]:
    """Sizes and constants: first those that only the `others` have, and large before small."""
    own = _numbers(program)
    found = own.union(*map(_numbers, others))
    ordered = sorted(found, key=lambda each: (each in own, -abs(each[0]), each))
    return tuple(number for number, _ in ordered)


def _numbers(program: Program) -> set[tuple[float, bool]]:
    """Each with whether it is a float, since 1 and 1.0 have different neighbours."""
    found: set[tuple[float, bool]] = set()
    for op in program.module.walk():
        for number in _in_op(op):
            if type(number) in (int, float) and math.isfinite(number) and number != DYNAMIC:
                found.add((number, isinstance(number, float)))
    return found


def _in_op(op: Op) -> Iterator[float]:
    for type_ in {value.type for value in (*op.operands, *op.results)}:
        yield from (size for size in declared_shape(type_) or () if size)
    for name, attribute in op.attributes.items():
        if name in _LISTS and isinstance(attribute.value, list | tuple):
            yield from attribute.value
        elif name in _MAPS and attribute.text.startswith("affine_"):
            yield from map(int, re.findall(r"\b\d+\b", attribute.text))
        elif name in _VALUES and op.origin is None:
            yield from _elements(op, attribute)


def _elements(op: Op, attribute: Attribute) -> list[float]:
    if op.results and isinstance(op.results[0].type, PlainType):
        return [attribute.value]
    if not attribute.is_elements:
        return []
    if (only := attribute.splat) is not None:
        return [only.value]
    is_short = math.prod(n or 0 for n in declared_shape(attribute.type) or ()) <= _MOST_ELEMENTS
    values = to_array(attribute) if is_short else None
    if values is None or values.dtype.names or values.dtype.kind == "c":
        return []
    return list(values.astype(int if values.dtype.kind in "biu" else float).reshape(-1).tolist())
