"""From slots, rings and arenas to the allocations and views of a schedule."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from insitu.analysis.memory.flow import Flow
from insitu.analysis.memory.ops import junctions
from insitu.analysis.memory.packing import pack
from insitu.analysis.memory.placement import Placement, Ring
from insitu.analysis.memory.sizes import Sizes
from insitu.analysis.memory.slots import Slot, Tenant
from insitu.ir.attributes import Attribute
from insitu.ir.indices import unknowns
from insitu.ir.program import Block, Op, Value
from insitu.ir.types import I8, MemRefType
from insitu.rules.schedule import Buffer, Storage, View


@dataclass
class Layout:
    """The part of a schedule that says where buffers live. The empty one is the draft's own."""

    dropped: set[Op] = field(default_factory=set)
    storages: dict[Op, list[Storage]] = field(default_factory=lambda: defaultdict(list))
    views: dict[Op, list[View]] = field(default_factory=lambda: defaultdict(list))
    dimensions: dict[Value, tuple[Value, int]] = field(default_factory=dict)
    passed: dict[Op, list[Value]] = field(default_factory=lambda: defaultdict(list))
    received: dict[Op | Block, list[Value]] = field(default_factory=lambda: defaultdict(list))
    buffers: list[Buffer] = field(default_factory=list)
    reused: int = 0
    hoisted: int = 0
    rotated: int = 0

    homes: dict[Value, Value] = field(default_factory=dict)  # the storage behind each view
    arenas: set[Value] = field(default_factory=set)
    # For each block, the buffers that it receives from rings, with those that they may be.
    turns: dict[Block, dict[Value, tuple[Value, ...]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    _allocations: int = 0

    def add(self, placement: Placement, flow: Flow, sizes: Sizes) -> None:
        for slot in placement.slots:
            self._add_slot(slot, flow, sizes)
        for ring in placement.rings:
            self._add_ring(ring)
        spaces: dict[str | None, list[Slot]] = defaultdict(list)
        for slot in placement.packed:
            spaces[slot.type.space].append(slot)
        for slots in spaces.values():
            if len(slots) > 1:
                self._add_arena(slots, flow)
            else:
                self._add_slot(slots[0], flow, sizes)

    def _add_slot(self, slot: Slot, flow: Flow, sizes: Sizes) -> None:
        self._allocations += 1
        self._describe(slot, flow, 0)
        first, last = slot.tenants[0], slot.tenants[-1]
        same_alignment = slot.alignment == slot.alloc.get("alignment", 0)
        if first is last and slot.anchor is slot.alloc and same_alignment:
            return
        storage = last.buffer
        if storage.type != slot.type:
            storage = Value(slot.type, first.buffer.location)
        attributes = slot.alloc.attributes
        if not same_alignment:
            attributes = attributes.set("alignment", Attribute.integer(slot.alignment))
        formulas = tuple(map(sizes.clamped, slot.formulas))
        if slot.anchor.name == "memref.alloc":
            formulas = slot.anchor.operands
        for unknown in (value for formula in formulas for value in unknowns(formula)):
            if unknown in sizes.extents.measured:
                self.dimensions[unknown] = sizes.extents.measured[unknown]
        self.storages[slot.anchor].append(Storage(storage, formulas, attributes))
        self._house(slot.tenants, storage, 0)

    def _add_ring(self, ring: Ring) -> None:
        """The loop carries the buffers, and each trip sends the first to the back."""
        self.rotated += 1
        found = junctions(ring.loop)
        rows = {
            receiver: [Value(buffer.type, buffer.location) for buffer in ring.buffers]
            for junction in found
            for receiver, _ in junction.receivers
        }
        for receiver, row in rows.items():
            self.received[receiver] += row
        self.passed[ring.loop] += ring.buffers
        for (block,) in ring.loop.regions:
            turn = block is ring.loop.regions[-1][0]
            self.passed[block.terminator] += rows[block][turn:] + rows[block][:turn]
        self.turns[ring.block][rows[ring.block][0]] = ring.buffers
        self.reused += len(ring.slot.tenants) - 1
        self._house(ring.slot.tenants, rows[ring.block][0], 0)

    def _add_arena(self, slots: list[Slot], flow: Flow) -> None:
        self._allocations += 1
        alignment = max(slot.natural_alignment for slot in slots)
        spans = [(s.start, s.end, -(-s.size // alignment) * alignment) for s in slots]
        offsets = pack(spans)
        first = min(slots, key=lambda slot: slot.start)
        size = max(offset + slot.size for slot, offset in zip(slots, offsets, strict=True))
        type_ = MemRefType((size,), I8, None, first.type.space)
        arena = Value(type_, first.alloc.location)
        attributes = first.alloc.attributes.set("alignment", Attribute.integer(alignment))
        anchor = flow.enclosing(flow.function.body, first.start)
        self.storages[anchor].append(Storage(arena, (), attributes))
        self.arenas.add(arena)
        self.reused += len(slots) - 1
        for slot, offset in zip(slots, offsets, strict=True):
            self._describe(slot, flow, offset)
            self._house(slot.tenants, arena, offset)

    def _house(self, tenants: list[Tenant], storage: Value, offset: int) -> None:
        for tenant in tenants:
            if tenant.site.name == "memref.alloc":
                self.dropped.add(tenant.site)
            if tenant.buffer is not storage:
                self.homes[tenant.buffer] = storage
                self.views[tenant.site].append(View(tenant.buffer, storage, offset))

    def _describe(self, slot: Slot, flow: Flow, offset: int) -> None:
        self.reused += len(slot.tenants) - 1
        self.hoisted += slot.moved
        name = flow.function.get("sym_name")
        for tenant in slot.tenants:
            last = min(tenant.end, len(flow.steps) - 1)
            where = (flow.steps[last].location, self._allocations - 1, offset)
            self.buffers.append(
                Buffer(name, tenant.buffer.location, tenant.size, tenant.start, last, *where)
            )
