"""Where a tensor's elements come from, and how many of them each later op still needs."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import nlargest

from msgspec import Struct, field

from insitu.ir import Op
from insitu.rules.model.graph import Node

_MOST_PIECES = 64  # of one tensor. To leave one out only weakens a bound
_MOST_LAYERS = 8


class Origin(Struct, eq=False):
    """The elements that one op writes. Until their last reader, no others can take their place.

    Those that are not held can be made again at any time, so they count only while they are read.
    """

    node: Node
    size: int
    maker: Op | None  # None if they are there from the start
    is_held: bool = True
    is_a_part: bool = False
    read: dict[Op, int] = field(default_factory=dict)  # the bytes that each op needs
    kept: dict[Op, int] = field(default_factory=dict)  # those that it needs after it has written
    parts: list[Origin] = field(default_factory=list)  # if windows that are apart divide it

    def need(self, op: Op, size: int, *, is_kept: bool) -> None:
        for needs in (self.read, self.kept) if is_kept else (self.read,):
            needs[op] = max(needs.get(op, 0), size)

    def undivided(self) -> list[Origin]:
        """Its parts, each with what the needs of the whole are sure to take of it."""
        for part in self.parts:
            others = self.size - part.size
            for needs in (self.read, self.kept):
                for op, size in needs.items():
                    if size > others:
                        part.need(op, size - others, is_kept=needs is self.kept)
        return self.parts or [self]

    def layers(self) -> Iterator[tuple[int, list[Op], list[Op]]]:
        """Bytes with their readers and keepers. Together they hold the most that any op needs."""
        sizes = nlargest(_MOST_LAYERS, {*self.read.values(), *self.kept.values()})
        for size, less in zip(sizes, [*sizes[1:], 0], strict=False):
            readers = [op for op, needed in self.read.items() if needed >= size]
            yield size - less, readers, [op for op in readers if self.kept.get(op, 0) >= size]


Pieces = dict[Origin, int]  # the bytes of each that a tensor is sure to have


def without(pieces: Pieces, size: float) -> Pieces:
    """What is sure to be left once any so many bytes are cut off or overwritten."""
    return {origin: int(own - size) for origin, own in pieces.items() if own > size}


def joined(one: Pieces, other: Pieces) -> Pieces:
    """The same elements may be in both."""
    both = one | {origin: max(own, one.get(origin, 0)) for origin, own in other.items()}
    if len(both) > _MOST_PIECES:
        return dict(nlargest(_MOST_PIECES, both.items(), key=lambda piece: piece[1]))
    return both
