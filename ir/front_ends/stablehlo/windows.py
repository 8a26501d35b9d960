"""The geometry of a sliding window, for convolutions and pooling."""

from __future__ import annotations

from insitu.ir.front_ends.stablehlo.emitter import Emitter
from insitu.ir.program import Index


def window_count(e: Emitter, size: Index, width: Index, stride: int, dilation: int) -> Index:
    """How many windows fit in a size that is already padded."""
    span = e.calculate("addi", e.calculate("muli", e.calculate("subi", width, 1), dilation), 1)
    if width == 0:
        span = 0
    if span == stride == 1:
        return size
    room = e.calculate("addi", e.calculate("subi", size, span), stride)
    return e.calculate("divui", e.calculate("maxsi", room, 0), stride)


def window_index(outer: int, stride: int, inner: int, dilation: int) -> str:
    """Where the loop `inner` has got to, in the window that the loop `outer` picks."""
    return f"d{outer} * {stride} + d{inner} * {dilation}"
