"""Slots: allocations that hold one buffer after another."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.buffers.aliases import Aliases, Exposure
from insitu.analysis.memory.sizes import Sizes
from insitu.ir.indices import Term
from insitu.ir.program import Op, Value
from insitu.ir.types import I8, MemRefType, Type, element_bytes, has_known_size, is_bit_packed


class Tenant(Struct, frozen=True):
    """A buffer that is needed from just before `site`: its alloc, or the loop that it serves."""

    buffer: Value
    site: Op
    size: int
    start: int
    end: int
    is_bounded: bool = False  # its storage has a bound on its sizes, and not the sizes themselves


class Slot(Struct, eq=False):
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

    def bounded(self, formulas: tuple[Term, ...], size: int) -> Slot:
        """A slot with room for these dynamic sizes, whatever those of its tenants are."""
        tenants = [replace(tenant, is_bounded=True) for tenant in self.tenants]
        slot = replace(self, tenants=tenants, formulas=formulas, size=size)
        constants = [max(formula, 0) for formula in formulas if isinstance(formula, int)]
        if len(constants) == len(formulas):
            shape = tuple([constants.pop(0) if n is None else n for n in self.type.shape or ()])
            slot.type, slot.formulas = replace(self.type, shape=shape), ()
        return slot

    def may_live_in(self, host: Slot) -> bool:
        """A branch may not be taken, so its buffer makes no host grow."""
        if self.conditional and host.size < self.size:
            return False
        # A buffer that leaves its block must be a whole allocation of its own type.
        return self.confined or (host.element == self.element and host.size <= self.size)

    def misfit(self, host: Slot) -> tuple[int, int, bool]:
        """Least for the host to which it adds least, and then for the one that wastes least."""
        return max(self.size - host.size, 0), host.size, host.element != self.element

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
        return natural_alignment(self.type, self.alignment)


class Pool:
    """The slots whose tenants are dead."""

    def __init__(self) -> None:
        # By size, and the most recently used first.
        self._shelves: dict[Hashable, dict[Type | None, list[tuple[int, int, int, Slot]]]]
        self._shelves = defaultdict(lambda: defaultdict(list))
        self._serial = count()

    def add(self, slot: Slot) -> None:
        entry = (slot.size, -slot.end, next(self._serial), slot)
        insort(self._shelves[shelf(slot)][slot.element], entry)

    def remove(self, slot: Slot) -> None:
        row = self._shelves[shelf(slot)][slot.element]
        position = bisect_left(row, (slot.size, -slot.end))
        while row[position][3] is not slot:
            position += 1
        del row[position]

    def candidates(self, wanted: Slot) -> list[Slot]:
        """The nearest sizes above and below, starting with what adds and wastes least."""
        found = []
        for row in self._shelves[shelf(wanted)].values():
            above = bisect_left(row, (wanted.size,))
            found += [slot for *_, slot in row[above : above + 1]]
            if above:
                found.append(row[bisect_left(row, (row[above - 1][0],))][3])
        return sorted(filter(wanted.may_live_in, found), key=wanted.misfit)


def slot_of(alloc: Op, aliases: Aliases, sizes: Sizes) -> Slot | None:
    """The slot of one allocation alone, if it can move. One that escapes ends after all steps."""
    if alloc.name != "memref.alloc":
        return None
    buffer = alloc.result
    type_ = buffer.type
    if not isinstance(type_, MemRefType) or type_.layout:
        return None
    escapes = aliases.exposure.get(buffer) == Exposure.ESCAPED
    start, end = aliases.start[alloc], len(aliases.steps) if escapes else aliases.reach[buffer]
    size, formulas = sizes.bytes(buffer), sizes.formulas(buffer) if alloc.operands else ()
    tenants, alignment = [Tenant(buffer, alloc, size, start, end)], alloc.get("alignment", 0)
    held = start, start
    return Slot(tenants, type_, size, formulas, alignment, alloc, alloc, start, end, held, [buffer])


def shelf(slot: Slot) -> Hashable:
    """Only slots on one shelf can serve each other."""
    if slot.formulas:
        return slot.type, slot.formulas
    return slot.type.space, None if fits_in_bytes(slot.type.element) else slot.type.element


def fits_in_bytes(element: Type) -> bool:
    """True if a `memref.view` of a row of bytes can hold such elements, on any target."""
    is_number = not isinstance(element, MemRefType)
    return is_number and has_known_size(element) and not is_bit_packed(element)


def natural_alignment(type_: MemRefType, demanded: int) -> int:
    return max(demanded, 1 << (element_bytes(type_.element) - 1).bit_length())
