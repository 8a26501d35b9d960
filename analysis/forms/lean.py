"""What the liberties `recompute` and `split` make of a program: less memory, for more work."""

from __future__ import annotations

from msgspec import Struct

from insitu.ir import Location, Program


class Trade(Struct, frozen=True):
    """Some ops that run again, or a slice at a time."""

    liberty: str
    location: Location
    op_names: tuple[str, ...]
    slices: int  # 0 for `recompute`
    saved: int  # the bytes that it takes off where it acts
    work: int  # beyond the source's


class Lean(Struct, frozen=True):
    """A tensor program with its trades made."""

    program: Program
    peak: int  # an estimate, which errs on the low side
    work: int  # beyond the source's
    trades: tuple[Trade, ...]
