"""What each elementwise op does to scalars. Where arith's op is undefined, XLA's result is kept."""

from __future__ import annotations

import math
from collections.abc import Callable

from insitu.ir.front_ends.stablehlo.conversions import as_bits, parts_of
from insitu.ir.front_ends.stablehlo.elements import Kind, bits_of, part_of, widened
from insitu.ir.front_ends.stablehlo.emitter import Emitter
from insitu.ir.program import Value
from insitu.ir.types import I1

Function = Callable[..., Value]  # of an Emitter and the operands
_INTEGERS: tuple[Kind, ...] = ("signed", "unsigned")


def compute(e: Emitter, name: str, kind: Kind, *operands: Value) -> Value:
    meaning = MEANINGS[name][kind]
    return e.apply(meaning, *operands) if isinstance(meaning, str) else meaning(e, *operands)


def compare(e: Emitter, direction: str, kind: Kind, a: Value, b: Value) -> Value:
    """`direction` is eq, ne, lt, le, gt or ge. Complex numbers go by their real parts first."""
    if kind == "float":
        return e.compare("une" if direction == "ne" else f"o{direction}", a, b)
    if kind != "complex":
        sign = "" if direction in ("eq", "ne") else "s" if kind == "signed" else "u"
        return e.compare(sign + direction, a, b)
    if direction in ("eq", "ne"):
        return e.value("complex.eq" if direction == "eq" else "complex.neq", [a, b], I1)
    reals, imaginaries = zip(parts_of(e, a), parts_of(e, b), strict=True)
    by_real, by_imaginary = (compare(e, direction, "float", *x) for x in (reals, imaginaries))
    return e.select(e.compare("oeq", *reals), by_imaginary, by_real)


def total_order_key(e: Emitter, x: Value) -> Value:
    """A signed integer that orders floats as -NaN < -inf < -0 < +0 < +inf < +NaN."""
    bits = as_bits(e, x)
    flipped = e.apply("xori", bits, 2 ** (bits_of(x.type) - 1) - 1)
    return e.select(e.compare("slt", bits, 0), flipped, bits)


def _dividing(name: str) -> Function:
    """x / 0 is all ones, x % 0 is x, and the least integer divided by -1 is itself."""

    def divide(e: Emitter, a: Value, b: Value) -> Value:
        is_unsafe = is_zero = e.compare("eq", b, 0)
        if name.endswith("si"):
            is_least = e.compare("eq", a, -(2 ** (bits_of(a.type) - 1)))
            is_unsafe = e.apply("ori", is_zero, e.apply("andi", is_least, e.compare("eq", b, -1)))
        result = e.apply(name, a, e.select(is_unsafe, 1, b))
        return e.select(is_zero, -1 if name.startswith("div") else a, result)

    return divide


def _shifting(name: str) -> Function:
    """A shift by the width or more shifts every bit out."""

    def shift(e: Emitter, a: Value, b: Value) -> Value:
        most = bits_of(a.type) - 1
        shifted = e.apply(name, a, e.apply("minui", b, most))
        return shifted if name == "shrsi" else e.select(e.compare("ule", b, most), shifted, 0)

    return shift


def _unsigned_power(e: Emitter, base: Value, exponent: Value) -> Value:
    result = e.constant(1, base.type)
    for bit in range(bits_of(base.type)):
        is_set = e.compare("ne", e.apply("andi", exponent, 1 << bit), 0)
        result = e.select(is_set, e.apply("muli", result, base), result)
        base = e.apply("muli", base, base)
    return result


def _signed_power(e: Emitter, base: Value, exponent: Value) -> Value:
    is_unit = e.apply("ori", e.compare("eq", base, 1), e.compare("eq", base, -1))
    is_whole = e.apply("ori", is_unit, e.compare("sge", exponent, 0))
    return e.select(is_whole, _unsigned_power(e, base, exponent), 0)


def _float_sign(e: Emitter, x: Value) -> Value:
    return e.select(e.compare("one", x, 0), e.apply("math.copysign", 1, x), x)


def _logistic(e: Emitter, x: Value) -> Value:
    power = e.apply("math.exp", e.apply("negf", e.cast("extf", x, widened(x.type))))
    return e.cast("truncf", e.apply("divf", 1, e.apply("addf", 1, power)), x.type)


def _complex_logistic(e: Emitter, x: Value) -> Value:
    power = e.apply("complex.exp", e.apply("complex.neg", x))
    return e.apply("complex.div", 1, e.apply("complex.add", 1, power))


def _complex_atan2(e: Emitter, y: Value, x: Value) -> Value:
    """-i log((x + iy) / sqrt(x² + y²))"""
    i = e.value("complex.create", [e.constant(n, part_of(x.type)) for n in (0, 1)], x.type)
    squares = e.apply("complex.add", e.apply("complex.mul", x, x), e.apply("complex.mul", y, y))
    point = e.apply("complex.add", x, e.apply("complex.mul", i, y))
    unit = e.apply("complex.div", point, e.apply("complex.sqrt", squares))
    return e.apply("complex.mul", e.apply("complex.neg", i), e.apply("complex.log", unit))


def _complex_extreme(direction: str) -> Function:
    return lambda e, a, b: e.select(compare(e, direction, "complex", a, b), a, b)


def _on_bits(meaning: str | Function) -> dict[Kind, str | Function]:
    return dict.fromkeys(("boolean", *_INTEGERS), meaning)


def _on_integers(meaning: str | Function) -> dict[Kind, str | Function]:
    return dict.fromkeys(_INTEGERS, meaning)


def _analytic(name: str) -> dict[Kind, str | Function]:
    return {"float": f"math.{name}", "complex": f"complex.{name}"}


# By op and by the kind of its first operand: the op that does the same, or what builds some.
MEANINGS: dict[str, dict[Kind, str | Function]] = {
    "add": {"boolean": "ori", **_on_integers("addi"), "float": "addf", "complex": "complex.add"},
    "subtract": {**_on_integers("subi"), "float": "subf", "complex": "complex.sub"},
    "multiply": {**_on_bits("muli"), "boolean": "andi", "float": "mulf", "complex": "complex.mul"},
    "divide": {
        "signed": _dividing("divsi"),
        "unsigned": _dividing("divui"),
        "float": "divf",
        "complex": "complex.div",
    },
    "remainder": {"signed": _dividing("remsi"), "unsigned": _dividing("remui"), "float": "remf"},
    "power": {
        "signed": _signed_power,
        "unsigned": _unsigned_power,
        "float": "math.powf",
        "complex": "complex.pow",
    },
    "maximum": {
        "boolean": "ori",
        "signed": "maxsi",
        "unsigned": "maxui",
        "float": "maximumf",
        "complex": _complex_extreme("ge"),
    },
    "minimum": {
        "boolean": "andi",
        "signed": "minsi",
        "unsigned": "minui",
        "float": "minimumf",
        "complex": _complex_extreme("le"),
    },
    "negate": {
        **_on_integers(lambda e, x: e.apply("subi", 0, x)),
        "float": "negf",
        "complex": "complex.neg",
    },
    "abs": {
        "signed": lambda e, x: e.apply("maxsi", x, e.apply("subi", 0, x)),
        "float": "math.absf",
        "complex": lambda e, x: e.value("complex.abs", [x], part_of(x.type)),
    },
    "sign": {
        "signed": lambda e, x: e.apply("maxsi", e.apply("minsi", x, 1), -1),
        "float": _float_sign,
        "complex": "complex.sign",
    },
    "and": _on_bits("andi"),
    "or": _on_bits("ori"),
    "xor": _on_bits("xori"),
    "not": _on_bits(lambda e, x: e.apply("xori", x, -1)),
    "shift_left": _on_integers(_shifting("shli")),
    "shift_right_arithmetic": _on_integers(_shifting("shrsi")),
    "shift_right_logical": _on_integers(_shifting("shrui")),
    "popcnt": _on_integers("math.ctpop"),
    "count_leading_zeros": _on_integers("math.ctlz"),
    "exponential": _analytic("exp"),
    "exponential_minus_one": _analytic("expm1"),
    "log": _analytic("log"),
    "log_plus_one": _analytic("log1p"),
    "sqrt": _analytic("sqrt"),
    "rsqrt": _analytic("rsqrt"),
    "sine": _analytic("sin"),
    "cosine": _analytic("cos"),
    "tan": _analytic("tan"),
    "tanh": _analytic("tanh"),
    "atan2": {"float": "math.atan2", "complex": _complex_atan2},
    "logistic": {"float": _logistic, "complex": _complex_logistic},
    "cbrt": {"float": "math.cbrt"},
    "ceil": {"float": "math.ceil"},
    "floor": {"float": "math.floor"},
    "round_nearest_afz": {"float": "math.round"},
    "round_nearest_even": {"float": "math.roundeven"},
    "is_finite": {"float": lambda e, x: e.compare("olt", _magnitude(e, x), math.inf)},
    "real": {"float": lambda e, x: x, "complex": lambda e, x: parts_of(e, x)[0]},
    "imag": {
        "float": lambda e, x: e.constant(0, x.type),
        "complex": lambda e, x: parts_of(e, x)[1],
    },
}


def _magnitude(e: Emitter, x: Value) -> Value:
    """Widened, since some narrow floats have no infinity to compare with."""
    return e.apply("math.absf", e.cast("extf", x, widened(x.type)))
