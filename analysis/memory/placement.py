"""Which allocation holds each buffer, and where it is made.

Blocks are placed from the inside out. The buffers of one block share slots, and each slot then goes
to the block around it as if it were one buffer: out of a loop, or to a dead slot outside a branch.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.memory.donors import Donors
from insitu.analysis.memory.policy import Policy
from insitu.analysis.memory.profile import Interval
from insitu.analysis.memory.rings import Carried
from insitu.analysis.memory.sharing import MOST_SLOTS, cheapest_sharing
from insitu.analysis.memory.sizes import Sizes
from insitu.analysis.memory.slots import Pool, Slot, Tenant, fits_in_bytes, slot_of
from insitu.ir.program import Block, Op, Region, Value
from insitu.ir.types import element_bytes

if TYPE_CHECKING:
    from insitu.analysis.memory.guard import PeakGuard


class Ring(Struct, frozen=True):
    """On each trip of the loop, the next of the buffers stands in for a slot of this block."""

    loop: Op
    block: Block
    slot: Slot
    buffers: tuple[Value, ...]


class Placement:
    def __init__(
        self,
        aliases: Aliases,
        owned: Collection[Op],
        sizes: Sizes,
        policy: Policy,
        guard: PeakGuard | None,
        donors: Donors,
    ) -> None:
        self.slots: list[Slot] = []
        self.rings: list[Ring] = []
        self.kept_in_loops = 0
        self._aliases, self._owned, self._sizes, self._guard = aliases, owned, sizes, guard
        self._policy, self._donors = policy, donors
        self._loop_ceiling = int(guard.profile.peak * policy.loop_slack) if guard else 0
        self._relieved: set[Value] = set()
        self._never = len(aliases.steps)  # the end of a buffer that escapes
        outermost = self._region(aliases.function.regions[0], policy.packs)
        self.slots += outermost

    def _region(self, region: Region, arena: bool) -> list[Slot]:
        """The slots that may move on. `arena` says whether a pool will take the temporaries."""
        if len(region) == 1:
            return self._block(region[0], arena, [])
        entry, *others = self._aliases.blocks(region)
        cycles = self._aliases.control[region[0]].cycles().values()
        repeated = {region[position] for members in cycles for position in members}
        span = (
            self._aliases.start[entry.terminator],
            self._aliases.end((others or [entry])[-1].ops[-1]),
        )
        guests: list[Slot] = []
        for block in others:
            for slot in self._block(block, arena, []):
                stays = not slot.confined or bool(slot.formulas)
                if not stays and block in repeated:
                    stays = not self._hoist(slot, entry.terminator, span)
                else:
                    slot.conditional = True
                (self.slots if stays else guests).append(slot)
        return self._block(entry, arena, guests)

    def _block(self, block: Block, arena: bool, guests: list[Slot]) -> list[Slot]:
        wanted: dict[Value, Slot] = {}  # by first tenant
        for op in block.ops:
            if op.regions and op not in self._aliases.plain:
                wanted.update({s.tenants[0].buffer: s for s in self._within(op, arena, wanted)})
            elif op in self._owned and (slot := slot_of(op, self._aliases, self._sizes)):
                slot.held = self._guard.held[op.result][:2] if self._guard else slot.held
                wanted[op.result] = slot
        for slot in wanted.values():
            if not slot.confined and slot.end < self._aliases.start[block.terminator]:
                slot.confined = True
                slot.end = self._aliases.end(self._aliases.enclosing(block, slot.end))
        slots = [*wanted.values(), *guests]
        if block is self._aliases.function.body:
            slots = [slot for slot in slots if not self._is_hosted(slot)]
        if arena:  # a pool packs these best as they are, each with its short life
            self.slots += [slot for slot in slots if self._goes_to_a_pool(slot, block)]
            slots = [slot for slot in slots if not self._goes_to_a_pool(slot, block)]
        if self._policy.reuses and len(slots) > 1:
            slots = self._share(block, slots)
        self.slots += [slot for slot in slots if slot.end == self._never]
        return [slot for slot in slots if slot.end != self._never]

    def _goes_to_a_pool(self, slot: Slot, block: Block) -> bool:
        """One of dynamic size must first leave its loops."""
        is_known = not slot.formulas or block is self._aliases.function.body
        return slot.confined and is_known and fits_in_bytes(slot.type.element)

    def _is_hosted(self, slot: Slot) -> bool:
        """The draft's own allocations have had their chance, but not those of rings."""
        is_new = slot.anchor is not slot.alloc and slot.end != self._never
        if not (is_new and self._donors.host(slot)):
            return False
        if self._guard:
            self._guard.profile.change([(*slot.held, -slot.size)])
        return True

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

    def _share(self, block: Block, wanted: list[Slot]) -> list[Slot]:
        wanted.sort(key=lambda slot: slot.start)
        if len(wanted) <= MOST_SLOTS and not self._guard:
            return cheapest_sharing(wanted, 1_000 if self._policy.is_thorough else 100)
        slots: list[Slot] = []
        pool = Pool()
        busy: list[tuple[int, int, Slot]] = []
        for serial, slot in enumerate(wanted):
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
            until = max(
                until, slot.end, self._aliases.end(self._aliases.enclosing(block, slot.end))
            )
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
        span, trips = (self._aliases.start[loop], self._aliases.end(loop)), self._sizes.trips(loop)
        carried = None if all(s.confined for _, s in inner) else Carried(loop, self._aliases)
        leaving: list[Slot] = []
        for block, slot in inner:
            lifted, moved = None, None
            if trips != 0:
                lifted = self._lifted(loop, block, slot)
            if lifted and slot.confined:
                moved = [lifted] if self._hoist(lifted, loop, span) else None
            elif lifted and carried:
                moved = self._rotate(loop, block, lifted, carried, earlier)
            if moved is None:
                self.slots.append(slot)
            leaving += moved or ()
        return leaving

    def _lifted(self, loop: Op, block: Block, slot: Slot) -> Slot | None:
        """The slot with sizes that are known before the loop: its own, or else bounds on them."""
        if not slot.formulas:
            return slot
        outside = [self._sizes.before(loop, size, self._aliases) for size in slot.formulas]
        formulas = tuple([size for size in outside if size is not None])
        if len(formulas) == len(outside):
            return replace(slot, formulas=formulas)
        bounds = self._sizes.bounds_before(loop, block, slot.formulas, self._aliases)
        if bounds is None or not (slot.confined and self._policy.hoists):
            return None
        fixed = [
            element_bytes(slot.type.element),
            *(n for n in slot.type.shape or () if n is not None),
        ]
        bounded = slot.bounded(bounds, round(self._sizes.estimate([*fixed, *bounds])))
        if self._guard:  # it went by the first trip, which need not be the largest
            self._guard.profile.change([(*slot.held, bounded.size - slot.size)])
        return bounded

    def _hoist(self, slot: Slot, anchor: Op, span: tuple[int, int]) -> bool:
        changes = [(*slot.held, -slot.size), (*span, slot.size)]
        if not (self._policy.hoists and self._leaves_loop(changes)):
            return False
        slot.anchor, slot.held, slot.conditional, slot.moved = anchor, span, False, True
        return True

    def _rotate(
        self, loop: Op, block: Block, slot: Slot, carried: Carried, earlier: dict[Value, Slot]
    ) -> list[Slot] | None:
        """The new slots of a ring that replaces a slot whose buffer leaves its trip."""
        aliases, trips, policy = self._aliases, self._sizes.trips(loop), self._policy
        step = aliases.start[aliases.enclosing(block, slot.start)]
        age = carried.trips_until_dead(carried.positions(slot.roots), step)
        if age is None or not (policy.rotates or (age == 0 and policy.hoists)):
            return None
        if trips is not None and trips <= age:
            return None
        start, end = aliases.start[loop], max(slot.end, aliases.end(loop))
        spares = carried.spares(
            step, age, lambda root: self._is_spare(root, loop, slot, earlier, end)
        )
        if not self._admit_ring(slot, carried, spares, earlier, (start, end)):
            return None
        shared = replace(slot, anchor=loop, start=start, end=end, held=(start, end))
        shared.conditional, shared.moved = False, True
        if spares == [None]:
            return [shared]
        new, buffers = [], []
        for spare in spares:
            buffers.append(spare or Value(slot.type, slot.alloc.location))
            if spare is None:
                tenant = Tenant(buffers[-1], loop, slot.size, start, end)
                new.append(replace(shared, tenants=[tenant], moved=False))
                continue
            del carried.sole_inits[spare]
            if own := earlier.get(spare):
                own.end, own.held = max(own.end, end), (own.held[0], end)
                own.roots = own.roots + slot.roots
                own.alignment = max(own.alignment, slot.alignment)
        self.rings.append(Ring(loop, block, slot, tuple(buffers)))
        return new

    def _is_spare(
        self, root: Value, loop: Op, slot: Slot, earlier: dict[Value, Slot], end: int
    ) -> bool:
        """True if a buffer that the loop starts with may be one of the slot's ring."""
        if not self._policy.rotates or root.type != slot.type:
            return False
        if own := earlier.get(root):
            is_ours = own.end != self._never and own.anchor is own.tenants[0].site
            return is_ours and own.type == slot.type and own.formulas == slot.formulas
        return self._donors.lends(root, loop, end) and self._sizes.formulas(root) == slot.formulas

    def _admit_ring(
        self,
        slot: Slot,
        carried: Carried,
        spares: Sequence[Value | None],
        earlier: dict[Value, Slot],
        span: tuple[int, int],
    ) -> bool:
        if self._guard is None:
            return True
        held, changes = self._guard.held, [(*slot.held, -slot.size)]
        for spare in spares:
            if spare is None or spare in earlier:
                start = earlier[spare].held[1] + 1 if spare else span[0]
                changes.append((start, span[1], slot.size))
        # A carried value that can only be in the ring no longer holds a buffer of its own.
        served = carried.served_by({*slot.roots, *filter(None, spares)}, held)
        relieved = [root for root in served if root in held and root not in self._relieved]
        changes += [(first, last, -size) for first, last, size in map(held.__getitem__, relieved)]
        is_admitted = self._leaves_loop(changes)
        self._relieved.update(relieved if is_admitted else ())
        return is_admitted

    def _leaves_loop(self, changes: Sequence[Interval]) -> bool:
        if self._guard and self._policy.empties_loops:
            self._guard.profile.change(changes)
        elif self._guard and not self._guard.profile.admit(changes, self._loop_ceiling):
            self.kept_in_loops += 1
            return False
        return True

    def _admit(self, changes: Sequence[Interval]) -> bool:
        return self._guard is None or self._guard.profile.admit(changes)
