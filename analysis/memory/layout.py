"""From slots, rings and arenas to the allocations and views of a schedule."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.buffers.ops import junctions
from insitu.analysis.memory.arenas import Arena
from insitu.analysis.memory.placement import Placement, Ring
from insitu.analysis.memory.sizes import Sizes
from insitu.analysis.memory.slots import Slot, Tenant
from insitu.ir.attributes import Attribute
from insitu.ir.indices import unknowns
from insitu.ir.program import Block, Op, Value
from insitu.ir.types import I8, MemRefType
from insitu.rules.schedule import Buffer, Point, Schedule, Storage, Veil, View

_SMALLEST_VEILED = 16_384  # bytes; the loops over a smaller arena are too short to matter


class Layout:
    """Gathers the part of a schedule that says where buffers live."""

    def __init__(self, module: Op, sizes: Sizes) -> None:
        self._module, self._symbols = module, set[str]()
        self.dropped: set[Op] = set()
        self._sizes = sizes
        self._storages: dict[Op, list[Storage]] = defaultdict(list)
        self._views: dict[Op, list[View]] = defaultdict(list)
        self._dimensions: dict[Value, tuple[Value, int]] = {}
        self._passed: dict[Point, list[Value]] = defaultdict(list)
        self._received: dict[Op | Block, list[Value]] = defaultdict(list)
        self._turns: dict[Block, dict[Value, tuple[Value, ...]]] = defaultdict(dict)
        self._arenas: set[Value] = set()
        self._buffers: list[Buffer] = []
        self._numbers: dict[object, int] = {}  # of the allocations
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
            arenas=frozenset(self._arenas),
            turns=dict(self._turns),
            buffers=tuple(sorted(self._buffers, key=lambda b: (b.function, b.first_step))),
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
            self._describe(slot, aliases, argument, 0)
            self._house(slot.tenants, argument, 0)

    def _add_slot(self, slot: Slot, aliases: Aliases) -> None:
        sizes = self._sizes
        self._describe(slot, aliases, slot, 0)
        first, last = slot.tenants[0], slot.tenants[-1]
        same_alignment = slot.alignment == slot.alloc.get("alignment", 0)
        if first is last and slot.anchor is slot.alloc and same_alignment:
            return
        storage = last.buffer
        if storage.type != slot.type or last.is_bounded:
            storage = Value(slot.type, first.buffer.location)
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
        self._house(slot.tenants, storage, 0)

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
        self._house(ring.slot.tenants, rows[ring.block][0], 0)

    def add_arena(self, arena: Arena, aliases: Aliases) -> None:
        if len(arena.slots) == 1:
            self._add_slot(arena.slots[0], aliases)
            return
        first = min(arena.slots, key=lambda slot: slot.start)
        storage = Value(MemRefType((arena.size,), I8, None, first.type.space), first.alloc.location)
        attributes = first.alloc.attributes.set("alignment", Attribute.integer(arena.alignment))
        anchor = aliases.enclosing(aliases.function.body, first.start)
        veil, names = None, dict[int, Value]()
        if arena.size >= _SMALLEST_VEILED and aliases.function.name == "func.func":
            # Buffers that are live together differ in offset, so they differ in name too.
            names = {offset: Value(storage.type, storage.location) for offset in arena.offsets}
            veil = Veil(self._new_symbol(aliases.function), aliases.function, (*names.values(),))
        self._storages[anchor].append(Storage(storage, (), attributes, veil))
        self._arenas.add(storage)
        self._counts["reused"] += len(arena.slots) - 1
        for slot, offset in zip(arena.slots, arena.offsets, strict=True):
            self._describe(slot, aliases, storage, offset)
            self._house(slot.tenants, storage, offset, names.get(offset))

    def _new_symbol(self, function: Op) -> str:
        self._symbols = self._symbols or {op.get("sym_name") for op in self._module.walk()}
        names = (f"{function.get('sym_name')}_arena{n or ''}" for n in count())
        self._symbols.add(name := next(name for name in names if name not in self._symbols))
        return name

    def _house(
        self, tenants: list[Tenant], storage: Value, offset: int, through: Value | None = None
    ) -> None:
        for tenant in tenants:
            if tenant.site.name == "memref.alloc":
                self.dropped.add(tenant.site)
            if tenant.buffer is not storage:
                sizes = tenant.site.operands if tenant.is_bounded else ()
                self._views[tenant.site].append(
                    View(tenant.buffer, storage, offset, sizes, through)
                )

    def _describe(self, slot: Slot, aliases: Aliases, allocation: object, offset: int) -> None:
        self._counts["reused"] += len(slot.tenants) - 1
        self._counts["hoisted"] += slot.moved
        name = aliases.function.get("sym_name")
        number = self._numbers.setdefault(allocation, len(self._numbers))
        for tenant in slot.tenants:
            last = min(tenant.end, len(aliases.steps) - 1)
            where = (aliases.steps[last].location, number, offset)
            self._buffers.append(
                Buffer(name, tenant.buffer.location, tenant.size, tenant.start, last, *where)
            )
