"""`rng_bit_generator`, with the very bits that XLA gives.

Both algorithms are those of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3": a block
of 32-bit words is a function of a key and a counter. The state holds the key, and then the counter.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from insitu.ir.front_ends.stablehlo.attributes import keyword
from insitu.ir.front_ends.stablehlo.elements import (
    I32,
    bits_of,
    element_of,
    integer,
    shape_of,
    signless,
)
from insitu.ir.front_ends.stablehlo.emitter import Emitter
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers, refusal
from insitu.ir.program import Op, Value
from insitu.ir.types import I64


@lowers("rng_bit_generator")
def _rng_bit_generator(e: Lowering, op: Op) -> Sequence[Lowered]:
    (given,), output = op.operands, op.results[1]
    is_threefry = keyword(op, "rng_algorithm") == "THREE_FRY"  # a CPU's default is Philox
    lengths = [(2,)] if is_threefry else [(2,), (3,)]
    if signless(element_of(given)) != I64 or shape_of(given) not in lengths:
        raise refusal(op, f"its algorithm has no state of type {given.type}")
    if None in shape_of(output):
        raise refusal(op, "the size of its output is unknown")
    shape, element = [size or 0 for size in shape_of(output)], signless(element_of(output))
    key, counter, *rest = (e.element(given, [at]) for at in range(shape_of(given)[0] or 0))
    words = 2 if bits_of(element) == 64 else 1  # in an element
    per_block = (2 if is_threefry else 4) // words

    # ThreeFry's two words go to neighbours along one dimension, and Philox's four along all.
    grid, axis = shape or [1], 0
    if is_threefry:
        even = [d for d, size in enumerate(grid) if size % 2 == 0]
        axis = even[0] if even else grid.index(max(grid))
    flat = grid if is_threefry else [math.prod(grid)]
    blocks = [-(-size // per_block) if d == axis else size for d, size in enumerate(flat)]

    def advanced(steps: Value) -> tuple[Value, Value]:
        low = e.apply("addi", counter, steps)
        carry = e.cast("extui", e.compare("ult", low, counter), I64)
        return low, e.apply("addi", rest[0] if rest else key, carry)

    def bits(at: list[Value]) -> Value:
        at = at or [e.index(0)]
        at = at if is_threefry else [e.linearized(at, grid)]
        lane, at[axis] = (e.apply(name, at[axis], per_block) for name in ("remui", "divui"))
        low, high = advanced(e.cast("index_cast", e.linearized(at, blocks), I64))
        block = _threefry(e, key, low) if is_threefry else _philox(e, key, low, high)
        if words == 2:
            block = [_joined(e, *pair) for pair in zip(block[::2], block[1::2], strict=True)]
        chosen = block[0]
        for position, word in enumerate(block[1:], 1):
            chosen = e.select(e.compare("eq", lane, position), word, chosen)
        return e.cast("bitcast", e.cast("trunci", chosen, integer(bits_of(element))), element)

    state = [key, *advanced(e.constant(math.prod(blocks), I64))][: 2 + len(rest)]
    return e.from_elements(state, [len(state)]), e.tabulate(shape, element, bits)


def _halves(e: Emitter, x: Value) -> list[Value]:
    return [e.cast("trunci", half, I32) for half in (x, e.apply("shrui", x, 32))]


def _joined(e: Emitter, low: Value, high: Value) -> Value:
    return e.apply(
        "ori", e.cast("extui", low, I64), e.apply("shli", e.cast("extui", high, I64), 32)
    )


def _threefry(e: Emitter, key: Value, counter: Value) -> list[Value]:
    keys = _halves(e, key)
    keys.append(e.apply("xori", e.apply("xori", *keys), 0x1BD11BDA))
    x, y = (e.apply("addi", *pair) for pair in zip(_halves(e, counter), keys, strict=False))
    for group in range(1, 6):
        for distance in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            x = e.apply("addi", x, y)
            y = e.apply("ori", e.apply("shli", y, distance), e.apply("shrui", y, 32 - distance))
            y = e.apply("xori", x, y)
        x = e.apply("addi", x, keys[group % 3])
        y = e.apply("addi", e.apply("addi", y, keys[(group + 1) % 3]), group)
    return [x, y]


def _philox(e: Emitter, key: Value, low: Value, high: Value) -> list[Value]:
    keys, x = _halves(e, key), [*_halves(e, low), *_halves(e, high)]
    for _ in range(10):
        low_0, high_0 = _halves(e, e.apply("muli", e.cast("extui", x[0], I64), 0xD2511F53))
        low_2, high_2 = _halves(e, e.apply("muli", e.cast("extui", x[2], I64), 0xCD9E8D57))
        x = [
            e.apply("xori", e.apply("xori", high_2, x[1]), keys[0]),
            low_2,
            e.apply("xori", e.apply("xori", high_0, x[3]), keys[1]),
            low_0,
        ]
        keys = [e.apply("addi", keys[0], 0x9E3779B9), e.apply("addi", keys[1], 0xBB67AE85)]
    return x
