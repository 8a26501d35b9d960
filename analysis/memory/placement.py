"""Which allocation holds each buffer, and where it is made.

Blocks are placed from the inside out. The buffers of one block share slots, and each slot then goes
to the block around it as if it were one buffer: out of a loop, or to a dead slot outside a branch.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from heapq import heappop, heappush

from insitu.analysis.memory import ops
from insitu.analysis.memory.flow import Exposure, Flow
from insitu.analysis.memory.profile import Profile, Span
from insitu.analysis.memory.rotation import Carried
from insitu.analysis.memory.sizes import Sizes
from insitu.analysis.memory.slots import Pool, Slot, Tenant
from insitu.ir.program import Block, Op, Region, Value
from insitu.ir.types import MemRefType
from insitu.rules.options import Options


@dataclass(frozen=True, slots=True)
class Ring:
    """On each trip of the loop, the next of the buffers stands in for a slot of this block."""

    loop: Op
    block: Block
    slot: Slot
    buffers: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class PeakGuard:
    """The draft's live bytes, were each buffer freed after its last use, and who holds them."""

    profile: Profile
    spans: dict[Value, Span]


class Placement:
    def __init__(
        self,
        flow: Flow,
        owned: Collection[Op],
        sizes: Sizes,
        options: Options,
        guard: PeakGuard | None,
        *,
        shares: bool,
    ) -> None:
        self.slots: list[Slot] = []
        self.rings: list[Ring] = []
        self.packed: list[Slot] = []  # those for the arenas
        self._flow, self._owned, self._sizes, self._guard = flow, owned, sizes, guard
        self._reuses = shares and "reuse" in options.moves
        self._rotates = shares and "rotate" in options.moves
        self._hoists = self._reuses or (shares and options.dealloc)
        self._never = len(flow.steps)  # the end of a buffer that escapes
        for slot in self._region(flow.function.regions[0], options.arena):
            (self.packed if self._packs(slot, options.arena) else self.slots).append(slot)

    def _region(self, region: Region, arena: bool) -> list[Slot]:
        """The slots that may move on. `arena` says whether the function's arena is in reach."""
        if len(region) == 1:
            return self._block(region[0], arena, [])
        entry, *others = self._flow.blocks(region)
        cycles = self._flow.control[region[0]].cycles().values()
        repeated = {region[position] for members in cycles for position in members}
        span = self._flow.start[entry.terminator], self._flow.end((others or [entry])[-1].ops[-1])
        guests: list[Slot] = []
        for block in others:
            for slot in self._block(block, arena, []):
                stays = not slot.confined or bool(slot.formulas)
                if not stays and block in repeated:
                    stays = not self._hoist(slot, entry.terminator, span, arena)
                else:
                    slot.conditional = True
                (self.slots if stays else guests).append(slot)
        return self._block(entry, arena, guests)

    def _block(self, block: Block, arena: bool, guests: list[Slot]) -> list[Slot]:
        wanted: dict[Value, Slot] = {}  # by first tenant
        for op in block.ops:
            if op.regions and op not in self._flow.plain:
                wanted.update({s.tenants[0].buffer: s for s in self._within(op, arena, wanted)})
            elif op in self._owned and (slot := self._slot(op)):
                wanted[op.result] = slot
        for slot in wanted.values():
            if not slot.confined and slot.end < self._flow.start[block.terminator]:
                slot.confined = True
                slot.end = self._flow.end(self._flow.enclosing(block, slot.end))
        slots = [*wanted.values(), *guests]
        if self._reuses and len(slots) > 1:
            slots = self._share(block, slots, arena)
        self.slots += [slot for slot in slots if slot.end == self._never]
        return [slot for slot in slots if slot.end != self._never]

    def _slot(self, alloc: Op) -> Slot | None:
        buffer, flow = alloc.result, self._flow
        type_ = buffer.type
        if alloc.name != "memref.alloc" or not isinstance(type_, MemRefType) or type_.layout:
            return None
        escapes = flow.exposure.get(buffer) == Exposure.ESCAPED
        start, end = flow.start[alloc], self._never if escapes else flow.reach[buffer]
        size, alignment = self._sizes.bytes(buffer), alloc.get("alignment", 0)
        formulas = self._sizes.formulas(alloc) if alloc.operands else ()
        held = self._guard.spans[buffer][:2] if self._guard else (start, start)
        tenants = [Tenant(buffer, alloc, size, start, end)]
        return Slot(
            tenants, type_, size, formulas, alignment, alloc, alloc, start, end, held, [buffer]
        )

    def _within(self, op: Op, arena: bool, earlier: dict[Value, Slot]) -> list[Slot]:
        """Place the op's regions, and give the slots that its own block now has to place."""
        if op.name in ops.LOOPS:
            return self._loop(op, arena, earlier)
        leaving: list[Slot] = []
        branches = op.name in ops.BRANCHES
        for region in filter(None, op.regions):
            for slot in self._region(region, arena and branches):
                leaves = branches and not slot.formulas and (slot.confined or len(region) == 1)
                slot.conditional = True
                (leaving if leaves else self.slots).append(slot)
        return leaving

    def _share(self, block: Block, wanted: list[Slot], arena: bool) -> list[Slot]:
        slots: list[Slot] = []
        pool = Pool()
        busy: list[tuple[int, int, Slot]] = []
        for serial, slot in enumerate(sorted(wanted, key=lambda slot: slot.start)):
            if self._packs(slot, arena):
                slots.append(slot)
                continue
            while busy and busy[0][0] < slot.start:
                pool.add(heappop(busy)[2])
            host = next((h for h in pool.candidates(slot) if self._extends(block, h, slot)), None)
            if host is None:
                slots.append(host := slot)
            else:
                pool.remove(host)
                host.take(slot)
            if host.confined and not host.conditional:
                heappush(busy, (host.end, serial, host))
        return slots

    def _extends(self, block: Block, host: Slot, slot: Slot) -> bool:
        """Hold the host for as long as the slot is needed, if the peak allows."""
        if self._guard is None:
            return True
        first, last = host.held
        until = max(last, slot.held[1])
        if slot.confined:
            until = max(until, slot.end, self._flow.end(self._flow.enclosing(block, slot.end)))
        size = max(host.size, slot.size)
        changes = [(first, last, size - host.size), (last + 1, until, size)]
        if not self._admit([*changes, (*slot.held, -slot.size)]):
            return False
        host.held = first, until
        return True

    def _loop(self, loop: Op, arena: bool, earlier: dict[Value, Slot]) -> list[Slot]:
        inner = [
            (region[0], slot) for region in loop.regions for slot in self._region(region, arena)
        ]
        if not inner:
            return []
        span, trips = (self._flow.start[loop], self._flow.end(loop)), self._sizes.trips(loop)
        carried = None if all(s.confined for _, s in inner) else Carried(loop, self._flow)
        inits = carried.sole_inits() if carried else {}
        spares = {earlier[root]: position for root, position in inits.items() if root in earlier}
        leaving: list[Slot] = []
        for block, slot in inner:
            outside = [self._sizes.before(loop, size, self._flow) for size in slot.formulas]
            formulas = tuple([size for size in outside if size is not None])
            moved = None
            if len(formulas) == len(outside) and (trips != 0 or self._packs(slot, arena)):
                lifted = replace(slot, formulas=formulas)
                if slot.confined:
                    moved = [lifted] if self._hoist(lifted, loop, span, arena) else None
                elif carried:
                    moved = self._rotate(loop, block, lifted, carried, spares)
            if moved is None:
                self.slots.append(slot)
            leaving += moved or ()
        return leaving

    def _hoist(self, slot: Slot, anchor: Op, span: tuple[int, int], arena: bool) -> bool:
        changes = [(*slot.held, -slot.size), (*span, slot.size)]
        if not (self._packs(slot, arena) or (self._hoists and self._admit(changes))):
            return False
        slot.anchor, slot.held, slot.conditional, slot.moved = anchor, span, False, True
        return True

    def _rotate(
        self, loop: Op, block: Block, slot: Slot, carried: Carried, spares: dict[Slot, int]
    ) -> list[Slot] | None:
        """The new slots of a ring that replaces a slot whose buffer leaves its trip."""
        flow, trips = self._flow, self._sizes.trips(loop)
        step = flow.start[flow.enclosing(block, slot.start)]
        age = carried.trips_until_dead(carried.positions(slot.roots), step)
        if age is None or not (self._rotates or (age == 0 and self._hoists)):
            return None
        if trips is not None and trips <= age:
            return None
        start, end = flow.start[loop], max(slot.end, flow.end(loop))
        turns = [self._spare(slot, carried, spares, step, turn) for turn in range(age + 1)]
        turns = [spare if spare not in turns[:n] else None for n, spare in enumerate(turns)]
        if not self._admit(self._ring_changes(loop, slot, carried, turns, end)):
            return None
        shared = replace(slot, anchor=loop, start=start, end=end, held=(start, end))
        shared.conditional, shared.moved = False, True
        if turns == [None]:
            return [shared]
        new, buffers = [], []
        for spare in turns:
            if spare is None:
                tenant = Tenant(Value(slot.type, slot.alloc.location), loop, slot.size, start, end)
                new.append(spare := replace(shared, tenants=[tenant], moved=False))
            else:
                del spares[spare]
                spare.end, spare.held = max(spare.end, end), (spare.held[0], end)
                spare.roots = spare.roots + slot.roots
                spare.alignment = max(spare.alignment, slot.alignment)
            buffers.append(spare.tenants[0].buffer)
        self.rings.append(Ring(loop, block, slot, tuple(buffers)))
        return new

    def _spare(
        self, slot: Slot, carried: Carried, spares: dict[Slot, int], step: int, turn: int
    ) -> Slot | None:
        """One of our buffers that the loop starts with, and that is dead just by this turn."""
        for spare, position in spares.items() if self._rotates else ():
            alike = spare.type == slot.type and spare.formulas == slot.formulas
            ours = spare.end != self._never and spare.anchor is spare.tenants[0].site
            if alike and ours and carried.trips_until_dead({position}, step) == turn:
                return spare
        return None

    def _ring_changes(
        self, loop: Op, slot: Slot, carried: Carried, turns: Sequence[Slot | None], end: int
    ) -> list[Span]:
        if self._guard is None:
            return []
        spans, start = self._guard.spans, self._flow.start[loop]
        changes = [(*slot.held, -slot.size)]
        changes += [(spare.held[1] + 1 if spare else start, end, slot.size) for spare in turns]
        # A carried value that can only be in the ring no longer holds a buffer of its own.
        ring = {*slot.roots, *(spare.tenants[0].buffer for spare in turns if spare)}
        for _ in turns:
            for position in carried.positions(ring):
                argument, init = carried.arguments[position], carried.inits[position]
                first = self._flow.root(init)
                if carried.yielded[position] in ring and (first in ring or first not in spans):
                    ring.add(argument)
                    if loop.name in ops.COUNTED_LOOPS:
                        ring.add(loop.results[position])
        relieved = (
            spans[root] for root in ring if self._flow.born[root] == start and root in spans
        )
        return changes + [(first, last, -size) for first, last, size in relieved]

    def _admit(self, changes: Sequence[Span]) -> bool:
        return self._guard is None or self._guard.profile.admit(changes)

    @staticmethod
    def _packs(slot: Slot, arena: bool) -> bool:
        return arena and slot.confined and slot.is_packable
