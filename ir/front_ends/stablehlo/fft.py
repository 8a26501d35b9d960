"""Fourier transforms of any length, by Stockham's algorithm: one pass for each prime factor."""

from __future__ import annotations

import math

from insitu.ir.front_ends.stablehlo.attributes import keyword
from insitu.ir.front_ends.stablehlo.conversions import convert, parts_of
from insitu.ir.front_ends.stablehlo.elements import F64, element_of, part_of, rank_of, shape_of
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers, refusal
from insitu.ir.program import Op, Value
from insitu.ir.types import I8, I64, Type


@lowers("fft")
def _fft(e: Lowering, op: Op) -> Lowered:
    kind, lengths = keyword(op, "fft_type"), op.get("fft_length")
    x, result, rank = e.tensor(op.operands[0]), element_of(op.result), rank_of(op.result)
    axes = range(rank - len(lengths), rank)
    if not all(shape_of(x)[axis] for axis in axes):
        raise refusal(op, "a dimension that it transforms is empty, or of unknown size")
    if kind == "RFFT":
        real = element_of(x)
        x = _transform(
            e, e.map(x, result, lambda each: convert(e, each, real, result)), axes[-1], -1
        )
        x = e.extract_slice(x, [0] * rank, [*e.sizes(x)[:-1], lengths[-1] // 2 + 1])
    sign = -1 if kind in ("FFT", "RFFT") else 1
    for axis in axes if kind in ("FFT", "IFFT") else axes[:-1]:
        x = _transform(e, x, axis, sign)
    if kind == "IRFFT":
        x = _transform(e, _mirrored(e, x, lengths[-1]), axes[-1], sign)
    if sign < 0:
        return x

    def normalized(each: Value) -> Value:
        parts = [e.apply("divf", part, math.prod(lengths)) for part in parts_of(e, each)]
        return parts[0] if kind == "IRFFT" else e.value("complex.create", parts, result)

    return e.map(x, result, normalized)


def _mirrored(e: Lowering, half: Value, length: int) -> Value:
    """The whole spectrum of a real signal: the rest is the conjugate of the half, backwards."""

    def element(at: list[Value]) -> Value:
        is_given = e.compare("sle", at[-1], length // 2)
        place = e.apply("minsi", at[-1], e.apply("subi", length, at[-1]))
        given = e.extract(half, [*at[:-1], place])
        return e.select(is_given, given, e.apply("complex.conj", given))

    return e.tabulate([*e.sizes(half)[:-1], length], element_of(half), element)


def _transform(e: Lowering, x: Value, axis: int, sign: int) -> Value:
    length = shape_of(x)[axis] or 0
    roots, stride = _roots_of_unity(e, length, sign, element_of(x)), length
    for radix in _prime_factors(length):
        stride //= radix
        x = _pass(e, x, axis, roots, radix, stride)
    return x


def _pass(e: Lowering, x: Value, axis: int, roots: Value, radix: int, stride: int) -> Value:
    """Afterwards, `x[k * stride + r]` is frequency k of the signal's elements `r::stride`."""
    rank, length = rank_of(x), shape_of(x)[axis] or 0

    def add_term(given: list[Value]) -> list[Value]:
        *at, term = e.counters(rank + 1)
        residue = e.apply("remui", at[axis], stride)
        base = e.apply("subi", at[axis], residue)  # k * stride
        group = e.apply("remui", e.apply("muli", base, radix), length)
        at[axis] = e.apply("addi", group, e.apply("addi", e.apply("muli", term, stride), residue))
        root = e.extract(roots, [e.apply("remui", e.apply("muli", base, term), length)])
        return [e.apply("complex.add", given[-1], e.apply("complex.mul", e.extract(x, at), root))]

    terms = e.empty([radix], I8), [rank]  # it only gives the size of the loop
    sums = e.fill(e.sizes(x), e.constant(0, element_of(x))), range(rank)
    return e.generic(rank + 1, [terms], [sums], add_term)[0]


def _roots_of_unity(e: Lowering, length: int, sign: int, element: Type) -> Value:
    def root(at: list[Value]) -> Value:
        count = e.cast("sitofp", e.cast("index_cast", at[0], I64), F64)
        angle = e.apply("mulf", count, sign * math.tau / length)
        parts = [e.apply(name, angle) for name in ("math.cos", "math.sin")]
        return e.value(
            "complex.create", [convert(e, x, F64, part_of(element)) for x in parts], element
        )

    return e.tabulate([length], element, root)


def _prime_factors(number: int) -> list[int]:
    factors, factor = [], 2
    while factor * factor <= number:
        if number % factor:
            factor += 1
        else:
            factors.append(factor)
            number //= factor
    return [*factors, number] if number > 1 else factors
