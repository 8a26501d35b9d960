"""The math and complex dialects."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from insitu.ir import Op
from insitu.verify.interpret.dialects.arith import (
    Operation,
    bits_of,
    elementwise,
    on_integers,
    plain,
    signed,
    unsigned,
)
from insitu.verify.interpret.machine import Machine, handles
from insitu.verify.interpret.values import Array, Data, computed, dtype_for, number


def _rounded(function: Callable[..., Any]) -> Operation:
    """Compute in double precision and round once, so that no result depends on NumPy's SIMD."""

    def operation(op: Op, operands: list[Data]) -> Data:
        wide = (x.values.astype(complex if x.values.dtype.kind == "c" else float) for x in operands)
        return computed(np.asarray(function(*wide)).astype(dtype_for(op.result.type)), operands)

    return operation


def _each(function: Callable[..., int]) -> Operation:
    """A function of the width and of the operands, as unsigned Python integers."""

    def operation(op: Op, operands: list[Data]) -> Data:
        bits = bits_of(op.result.type)
        each = np.vectorize(lambda *row: function(bits, *map(int, row)), [np.uint64])
        return on_integers(unsigned, each)(op, operands)

    return operation


def _integer_power(bits: int, base: int, exponent: int) -> int:
    is_negative, is_unit = exponent >> (bits - 1), base in (1, 2**bits - 1)
    return 0 if is_negative and not is_unit else pow(base, exponent, 2**bits)


def _round_away(values: Array) -> Array:
    whole = np.trunc(values)
    return np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole)


def _fused(op: Op, operands: list[Data]) -> Data:
    """A product of narrower floats is exact in double precision, and one of doubles is not."""
    if dtype_for(op.result.type) == np.float64:
        return _rounded(np.vectorize(_exact_fma, [float]))(op, operands)
    return _rounded(lambda a, b, c: a * b + c)(op, operands)


def _exact_fma(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _complex(real: Array, imaginary: Array) -> Array:
    return np.stack(np.broadcast_arrays(real, imaginary), -1).view(complex)[..., 0]


_SHARED = ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh")
_REAL = ("exp2", "log2", "log10", "cbrt", "sinh", "cosh", "ceil", "floor", "trunc", "copysign")
_INVERSE = ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"math.{name}": getattr(np, name) for name in (*_SHARED, *_REAL, *_INVERSE)},
    **{f"math.{name}": getattr(np, name) for name in ("isnan", "isinf", "isfinite")},
    **{f"complex.{name}": getattr(np, name) for name in (*_SHARED, "abs", "conj", "angle", "sign")},
    **dict.fromkeys(("math.rsqrt", "complex.rsqrt"), lambda x: 1 / np.sqrt(x)),
    **dict.fromkeys(("math.powf", "math.fpowi", "complex.pow", "complex.powi"), np.float_power),
    "math.absf": np.abs,
    "math.round": _round_away,
    "math.roundeven": np.rint,
    "math.erf": np.vectorize(math.erf, [float]),
    "math.erfc": np.vectorize(math.erfc, [float]),
    "math.clampf": np.clip,
    "complex.create": _complex,
    "complex.re": np.real,
    "complex.im": np.imag,
    "complex.add": np.add,
    "complex.sub": np.subtract,
    "complex.mul": np.multiply,
    "complex.div": np.divide,
    "complex.neg": np.negative,
}
for _name, _function in _FUNCTIONS.items():
    elementwise(_name, _rounded(_function))
elementwise("math.fma", _fused)
elementwise("vector.fma", _fused)
elementwise("complex.eq", plain(np.equal))
elementwise("complex.neq", plain(np.not_equal))
elementwise("math.absi", on_integers(signed, np.abs))
elementwise("math.ctpop", on_integers(unsigned, np.bitwise_count))
elementwise("math.ctlz", _each(lambda bits, x: bits - x.bit_length()))
elementwise("math.cttz", _each(lambda bits, x: (x & -x).bit_length() - 1 if x else bits))
elementwise("math.ipowi", _each(_integer_power))


@handles("complex.constant", batched=True)
def _constant(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return [number(complex(*op.get("value")), dtype_for(op.result.type))]
