"""Slots: allocations that hold one buffer after another."""

from __future__ import annotations

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from itertools import count

from insitu.ir.indices import Term
from insitu.ir.program import Op, Value
from insitu.ir.types import I8, MemRefType, Type, VectorType, element_bytes


@dataclass(frozen=True, slots=True)
class Tenant:
    """A buffer that is needed from just before `site`: its alloc, or the loop that it serves."""

    buffer: Value
    site: Op
    size: int
    start: int
    end: int


@dataclass(slots=True, eq=False)
class Slot:
    tenants: list[Tenant]
    type: MemRefType
    size: int
    formulas: tuple[Term, ...]  # for its dynamic sizes
    alignment: int
    alloc: Op  # the one whose other attributes it has
    anchor: Op  # it is allocated just before this op
    start: int  # the steps between which its contents matter
    end: int
    held: tuple[int, int]  # the steps between which it counts towards the peak
    roots: list[Value]  # those of the draft that the last tenant may stand for
    confined: bool = False  # its contents never leave the block that is being placed
    conditional: bool = False  # it is allocated in a branch of that block
    moved: bool = False  # it has left a loop
    mixed: bool = False  # its tenants differ in element type, so it is a row of bytes

    @property
    def element(self) -> Type | None:
        return None if self.mixed else self.type.element

    @property
    def is_packable(self) -> bool:
        return not self.formulas and has_known_size(self.type.element)

    def take(self, later: Slot) -> None:
        """Give the storage to the tenants of another slot, once its own are dead."""
        if self.mixed or later.element != self.element:
            self.mixed = True
            self.alignment = max(self.natural_alignment, later.natural_alignment)
            self.type = MemRefType((max(self.size, later.size),), I8, None, self.type.space)
        elif later.size > self.size or not later.confined:
            self.type = later.type
        self.size = max(self.size, later.size)
        self.alignment = max(self.alignment, later.alignment)
        self.tenants += later.tenants
        self.alloc, self.end, self.roots = later.alloc, later.end, later.roots
        self.confined = later.confined

    @property
    def natural_alignment(self) -> int:
        return max(self.alignment, 1 << (element_bytes(self.type.element) - 1).bit_length())


class Pool:
    """The slots whose tenants are dead."""

    def __init__(self) -> None:
        # By size, and the most recently used first. Only slots on one shelf can serve each other.
        self._shelves: dict[Hashable, dict[Type | None, list[tuple[int, int, int, Slot]]]]
        self._shelves = defaultdict(lambda: defaultdict(list))
        self._serial = count()

    def add(self, slot: Slot) -> None:
        entry = (slot.size, -slot.end, next(self._serial), slot)
        insort(self._shelves[_shelf(slot)][slot.element], entry)

    def remove(self, slot: Slot) -> None:
        row = self._shelves[_shelf(slot)][slot.element]
        position = bisect_left(row, (slot.size, -slot.end))
        while row[position][3] is not slot:
            position += 1
        del row[position]

    def candidates(self, wanted: Slot) -> list[Slot]:
        """The nearest sizes above and below, starting with what adds and wastes least."""
        found = []
        for element, row in self._shelves[_shelf(wanted)].items():
            # A buffer that leaves its block must be a whole allocation of its own type.
            if not wanted.confined and element != wanted.element:
                continue
            above = bisect_left(row, (wanted.size,))
            if above < len(row) and (wanted.confined or row[above][0] == wanted.size):
                found.append(row[above][3])
            if above and not wanted.conditional:
                found.append(row[bisect_left(row, (row[above - 1][0],))][3])
        return sorted(
            found,
            key=lambda slot: (
                max(wanted.size - slot.size, 0),
                slot.size,
                slot.element != wanted.element,
            ),
        )


def _shelf(slot: Slot) -> Hashable:
    if slot.formulas:
        return slot.type, slot.formulas
    return slot.type.space, None if has_known_size(slot.type.element) else slot.type.element


@cache
def has_known_size(element: Type) -> bool:
    if isinstance(element, VectorType):
        return not element.scalable and has_known_size(element.element)
    return re.fullmatch(r"(complex<)?(index|([su]?i|[bt]?f)\d\w*)>?", str(element)) is not None
