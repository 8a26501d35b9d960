"""What keeps every order from a lower peak, for `explain` to name."""

from __future__ import annotations

from dataclasses import dataclass, field

from insitu.ir import Op
from insitu.rules.model.graph import Node


@dataclass(frozen=True, slots=True, order=True)
class Forcing:
    bound: int  # on the peak. It exceeds the cut's bytes where a search has ruled out the rest
    op: Op = field(compare=False)  # at which the cut lies
    live: tuple[tuple[Node, int], ...] = field(compare=False)  # with the bytes of each
    own: int = field(compare=False)  # bytes that the op alone needs
    spare: int = field(compare=False)  # bytes of the caller's that may hold some of it all
