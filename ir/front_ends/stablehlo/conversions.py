"""From one element type to another."""

from __future__ import annotations

from insitu.ir.front_ends.stablehlo.elements import (
    F32,
    bits_of,
    integer,
    kind_of,
    part_of,
    signless,
    widened,
)
from insitu.ir.front_ends.stablehlo.emitter import Emitter
from insitu.ir.program import Value
from insitu.ir.types import INDEX, Type


def convert(e: Emitter, x: Value, source: Type, target: Type) -> Value:
    """`source` and `target` are StableHLO's types, which have signs."""
    old, new, type_ = kind_of(source), kind_of(target), signless(target)
    if source == target:
        return x
    if new == "complex":
        part = part_of(target)
        if old == "complex":
            parts = [convert(e, each, each.type, part) for each in parts_of(e, x)]
        else:
            parts = [convert(e, x, source, part), e.constant(0, part)]
        return e.value("complex.create", parts, type_)
    if old == "complex":
        return convert(e, parts_of(e, x)[0], part_of(source), target)
    if new == "boolean":
        return e.compare("une" if old == "float" else "ne", x, 0)
    if old == "float":
        return _between_floats(e, x, type_) if new == "float" else _saturated(e, x, target)
    if new == "float":
        return e.cast("sitofp" if old == "signed" else "uitofp", x, type_)
    if INDEX in (source, target):
        return e.cast("index_cast" if old == "signed" else "index_castui", x, type_)
    if bits_of(target) < bits_of(source):
        return e.cast("trunci", x, type_)
    return e.cast("extsi" if old == "signed" else "extui", x, type_)


def parts_of(e: Emitter, x: Value) -> list[Value]:
    return [e.value(name, [x], part_of(x.type)) for name in ("complex.re", "complex.im")]


def as_bits(e: Emitter, x: Value) -> Value:
    return e.cast("bitcast", x, integer(bits_of(x.type)))


def _between_floats(e: Emitter, x: Value, target: Type) -> Value:
    if bits_of(x.type) == bits_of(target):  # such as f16 and bf16
        x = e.cast("extf", x, F32)
    return e.cast("extf" if bits_of(x.type) < bits_of(target) else "truncf", x, target)


def _saturated(e: Emitter, x: Value, target: Type) -> Value:
    """As in XLA, a float out of range becomes the nearest integer, and NaN becomes 0."""
    is_signed, bits = kind_of(target) == "signed", bits_of(target)
    least = -(2 ** (bits - 1)) if is_signed else 0
    beyond = least + 2**bits
    x = e.cast("extf", x, widened(x.type))
    result = e.cast("fptosi" if is_signed else "fptoui", x, signless(target))
    result = e.select(e.compare("ole", x, least), least, result)
    result = e.select(e.compare("oge", x, beyond), beyond - 1, result)
    return e.select(e.compare("uno", x, x), 0, result)


def reduce_precision(e: Emitter, x: Value, exponent_bits: int, mantissa_bits: int) -> Value:
    """Rounds to the nearest, ties to even, and flushes what the exponent cannot hold."""
    exponent, mantissa = FLOAT_FIELDS[str(x.type)]
    bits = as_bits(e, x)
    if mantissa_bits < mantissa:
        dropped = mantissa - mantissa_bits
        last_kept = e.apply("andi", e.apply("shrui", bits, dropped), 1)
        bias = e.apply("addi", last_kept, 2 ** (dropped - 1) - 1)
        bits = e.apply("andi", e.apply("addi", bits, bias), -(2**dropped))
    if exponent_bits < exponent:
        infinity = (2**exponent - 1) << mantissa
        middle, reach = 2 ** (exponent - 1) - 1, 2 ** (exponent_bits - 1) - 1
        field, zero = (
            e.apply("andi", bits, infinity),
            e.apply("andi", bits, 2 ** (exponent + mantissa)),
        )
        overflows = e.compare("ugt", field, (middle + reach) << mantissa)
        underflows = e.compare("ule", field, (middle - reach) << mantissa)
        bits = e.select(overflows, e.apply("ori", zero, infinity), e.select(underflows, zero, bits))
    return e.select(e.compare("uno", x, x), x, e.cast("bitcast", bits, x.type))


# The bits of the exponent and of the mantissa.
FLOAT_FIELDS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
