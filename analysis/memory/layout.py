"""From slots and rings to the allocations and views of a schedule."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.buffers.ops import junctions
from insitu.analysis.memory.placement import Placement, Ring
from insitu.analysis.memory.sizes import Sizes
from insitu.analysis.memory.slots import Slot, Tenant
from insitu.ir.attributes import Attribute
from insitu.ir.indices import unknowns
from insitu.ir.program import Block, Op, Value
from insitu.rules.schedule import Buffer, Point, Schedule, Storage, View


class Layout:
    """Gathers the part of a schedule that says where buffers live."""

    def __init__(self, sizes: Sizes) -> None:
        self.dropped: set[Op] = set()
        self._sizes = sizes
        self._storages: dict[Op, list[Storage]] = defaultdict(list)
        self._views: dict[Op, list[View]] = defaultdict(list)
        self._dimensions: dict[Value, tuple[Value, int]] = {}
        self._passed: dict[Point, list[Value]] = defaultdict(list)
        self._received: dict[Op | Block, list[Value]] = defaultdict(list)
        self._turns: dict[Block, dict[Value, tuple[Value, ...]]] = defaultdict(dict)
        self._buffers: list[Buffer] = []
        self._numbers: dict[Value, int] = {}  # of the allocations
        self._counts: Counter[str] = Counter()

    def schedule(self) -> Schedule:
        return Schedule(
            dropped=frozenset(self.dropped),
            storages=dict(self._storages),
            views=dict(self._views),
            dimensions=dict(self._dimensions),
            passed=dict(self._passed),
            received=dict(self._received),
            homes={view.buffer: view.storage for row in self._views.values() for view in row},
            turns=dict(self._turns),
            buffers=tuple(sorted(self._buffers, key=lambda b: (b.function, b.first_step))),
            allocations=tuple(self._numbers),
            reused=self._counts["reused"],
            hoisted=self._counts["hoisted"],
            rotated=self._counts["rotated"],
            kept_in_loops=self._counts["kept"],
        )

    def add(self, placement: Placement, aliases: Aliases) -> None:
        self._counts["kept"] += placement.kept_in_loops
        for slot in placement.slots:
            self._add_slot(slot, aliases)
        for ring in placement.rings:
            self._add_ring(ring)

    def add_hosted(self, hosted: Iterable[tuple[Slot, Value]], aliases: Aliases) -> None:
        for slot, argument in hosted:
            self._counts["reused"] += 1
            self._describe(slot, aliases, argument)
            self._house(slot.tenants, argument)

    def _add_slot(self, slot: Slot, aliases: Aliases) -> None:
        sizes = self._sizes
        first, last = slot.tenants[0], slot.tenants[-1]
        same_alignment = slot.alignment == slot.alloc.get("alignment", 0)
        if first is last and slot.anchor is slot.alloc and same_alignment:
            self._describe(slot, aliases, first.buffer)
            return
        storage = last.buffer
        if storage.type != slot.type or last.is_bounded:
            storage = Value(slot.type, first.buffer.location)
        self._describe(slot, aliases, storage)
        attributes = slot.alloc.attributes
        if not same_alignment:
            attributes = attributes.set("alignment", Attribute.integer(slot.alignment))
        formulas = tuple(map(sizes.clamped, slot.formulas))
        if slot.anchor.name == "memref.alloc":
            formulas = slot.anchor.operands
        for unknown in (value for formula in formulas for value in unknowns(formula)):
            if unknown in sizes.extents.measured:
                self._dimensions[unknown] = sizes.extents.measured[unknown]
        self._storages[slot.anchor].append(Storage(storage, formulas, attributes))
        self._house(slot.tenants, storage)

    def _add_ring(self, ring: Ring) -> None:
        """The loop carries the buffers, and each trip sends the first to the back."""
        self._counts["rotated"] += 1
        found = junctions(ring.loop)
        rows = {
            receiver: [Value(buffer.type, buffer.location) for buffer in ring.buffers]
            for junction in found
            for receiver, _ in junction.receivers
        }
        for receiver, row in rows.items():
            self._received[receiver] += row
        self._passed[ring.loop] += ring.buffers
        for (block,) in ring.loop.regions:
            turn = block is ring.loop.regions[-1][0]
            self._passed[block.terminator] += rows[block][turn:] + rows[block][:turn]
        self._turns[ring.block][rows[ring.block][0]] = ring.buffers
        self._counts["reused"] += len(ring.slot.tenants) - 1
        self._house(ring.slot.tenants, rows[ring.block][0])

    def _house(self, tenants: list[Tenant], storage: Value) -> None:
        for tenant in tenants:
            if tenant.site.name == "memref.alloc":
                self.dropped.add(tenant.site)
            if tenant.buffer is not storage:
                sizes = tenant.site.operands if tenant.is_bounded else ()
                self._views[tenant.site].append(View(tenant.buffer, storage, sizes=sizes))

    def _describe(self, slot: Slot, aliases: Aliases, allocation: Value) -> None:
        self._counts["reused"] += len(slot.tenants) - 1
        self._counts["hoisted"] += slot.moved
        name = aliases.function.get("sym_name")
        number = self._numbers.setdefault(allocation, len(self._numbers))
        for tenant in slot.tenants:
            last = min(tenant.end, len(aliases.steps) - 1)
            where = (aliases.steps[last].location, number)
            self._buffers.append(
                Buffer(name, tenant.buffer.location, tenant.size, tenant.start, last, *where)
            )
