"""A form that may be tried."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct, field

from insitu.analysis.forms.lean import Trade
from insitu.ir import Program


class Form(Struct, frozen=True):
    program: Program
    floors: Mapping[str, float] = field(default_factory=dict)  # none of its plans is below these
    aims: tuple[str, ...] | None = None  # if any, it is worth trying only to lower one of these
    moved: int = 0  # the ops that have left their places
    is_guided: bool = True  # its search starts from the floors, and stops at them
    trades: tuple[Trade, ...] = ()
    extra_work: int = 0

    @property
    def changes(self) -> tuple[int, int, int]:
        """Of two equal plans, the one that changes the program less wins."""
        return self.extra_work, len(self.trades), self.moved
