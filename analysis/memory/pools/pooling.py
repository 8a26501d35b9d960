"""Offsets for buffers whose lifetimes are known, and the schedule that makes them views."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from heapq import heappop, heappush
from itertools import count

from msgspec import Struct, field
from msgspec.structs import replace

from insitu.analysis.budget import Budget
from insitu.analysis.memory.packing import pack
from insitu.analysis.memory.pools.lifetimes import Lifetimes
from insitu.analysis.memory.pools.stage import Stage
from insitu.analysis.memory.slots import natural_alignment
from insitu.ir.errors import Location
from insitu.ir.indices import Term, combine
from insitu.ir.program import Op, Region, Value
from insitu.ir.types import I8, MemRefType
from insitu.ir.workspace import constant_bytes
from insitu.rules.options import Options
from insitu.rules.schedule import Point, Schedule, Storage, Veil, View, Workspace, Wrapper

SMALLEST_VEILED = 16_384  # bytes; the loops over a smaller pool are too short to matter


class Need(Struct, frozen=True, eq=False):
    """Bytes of a pool, which become a view just before `site`."""

    buffer: Value
    site: Op  # its alloc, the call that it is the frame of, or the first op of a thread
    size: int
    alignment: int
    start: int
    end: int
    shift: Term = 0  # of the view, within those bytes
    arms: Mapping[Op, Region] = field(default_factory=dict)  # that it leaves, the outermost last

    @staticmethod
    def of(alloc: Op, lifetimes: Lifetimes) -> Need:
        type_ = alloc.result.type
        assert isinstance(type_, MemRefType)
        alignment = natural_alignment(type_, alloc.get("alignment", 0))
        need = Need(alloc.result, alloc, constant_bytes(type_), alignment, 0, 0)
        if not lifetimes.may_run(alloc):
            return need
        start, end = lifetimes.span(alloc)
        return replace(need, start=start, end=end, arms=lifetimes.arms_left(alloc))

    def excludes(self, other: Need) -> bool:
        """True if the two come from different arms of one branch."""
        return any(other.arms.get(op, arm) is not arm for op, arm in self.arms.items())

    @property
    def space(self) -> str | None:
        assert isinstance(self.buffer.type, MemRefType)
        return self.buffer.type.space


class Pool(Struct, frozen=True):
    needs: Sequence[Need]
    offsets: Sequence[int]
    alignment: int
    size: int

    @staticmethod
    def packed(needs: Sequence[Need], options: Options, *, quickly: bool = False) -> Pool:
        """The needs are of one memory space."""
        alignment = max(need.alignment for need in needs)
        origin = min(need.start for need in needs)
        groups, spans = _alternatives(needs), []
        for group in groups:
            start, end = min(need.start for need in group), max(need.end for need in group)
            spans.append((start - origin, end - origin, rounded(group[0].size, alignment)))
        packed = [0]
        if len(spans) > 1:
            packed = pack(spans, quickly=quickly, budget=Budget.of(options), aim=_aim(options))
        found = {
            need: offset for group, offset in zip(groups, packed, strict=True) for need in group
        }
        offsets = [found[need] for need in needs]
        size = max(offset + need.size for need, offset in zip(needs, offsets, strict=True))
        return Pool(needs, offsets, alignment, size)

    @property
    def is_large(self) -> bool:
        return self.size >= SMALLEST_VEILED

    def bytes(self, location: Location) -> Value:
        """A new value of the pool's type."""
        return Value(MemRefType((self.size,), I8, None, self.needs[0].space), location)


def _aim(options: Options) -> int | None:
    """A workspace's size is the peak, so a loose packing would be paid for with copies."""
    if not options.static:
        return None
    return 0 if options.criteria[0] == "peak" else options.memory_limit


def _alternatives(needs: Sequence[Need]) -> list[list[Need]]:
    """Groups of one size, of which at most one is made: the results of a branch's arms."""
    groups: list[list[Need]] = []
    by_branch: dict[tuple[Op, int], list[list[Need]]] = defaultdict(list)
    for need in needs:
        rivals = by_branch[[*need.arms][-1], need.size] if need.arms else []
        group = next((row for row in rivals if all(map(need.excludes, row))), None)
        if group is None:
            groups.append(group := [])
            rivals.append(group)
        group.append(need)
    return groups


def rounded(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def by_space(needs: Iterable[Need]) -> list[list[Need]]:
    """The default space comes first."""
    spaces: dict[str | None, list[Need]] = defaultdict(list)
    for need in needs:
        spaces[need.space].append(need)
    return [spaces[space] for space in sorted(spaces, key=lambda space: space or "")]


class Pooling:
    """Gathers the schedule. Pool callees before their callers."""

    def __init__(self, stage: Stage) -> None:
        self.dropped: set[Op] = set()
        self._stage = stage
        self._views: dict[Op, list[View | Veil]] = defaultdict(list)
        self._storages: dict[Op, list[Storage]] = defaultdict(list)
        self._wrappers: dict[Op, Wrapper] = {}
        self._wrapped: dict[Value, Wrapper] = {}  # by pool
        self._offsets: dict[Value, int] = {}
        self._passed: dict[Point, list[Value]] = {}
        self._workspaces: dict[Op, list[Workspace]] = defaultdict(list)
        self._symbols: set[str] = set()
        self._reused = 0

    def schedule(self) -> Schedule:
        return Schedule(
            dropped=frozenset(self.dropped),
            views=dict(self._views),
            storages=dict(self._storages),
            wrappers=self._wrappers,
            offsets=self._offsets,
            passed=self._passed,
            workspaces=dict(self._workspaces),
            reused=self._reused,
        )

    def frames(self, call: Op, step: int) -> list[Need]:
        """What a call must pass for its callee's pools."""
        needs = []
        for workspace in self._workspaces.get(self._stage.calls.callee.get(call, call), ()):
            type_ = workspace.buffer.type
            assert isinstance(type_, MemRefType)
            frame, size = Value(type_, call.location), constant_bytes(type_)
            needs.append(Need(frame, call, size, workspace.alignment, step, step))
            self._passed.setdefault(call, []).append(frame)
        return needs

    def take_from_caller(self, function: Op, pool: Pool) -> None:
        storage = pool.bytes(function.location)
        self._workspaces[function].append(Workspace(storage, pool.alignment))
        self.house(pool, storage, function, function.body.ops[0], is_large=pool.is_large)

    def allocate(self, storage: Storage, first: Op) -> None:
        """House a pool before this, which decides whether a wrapper allocates it."""
        if storage.buffer in self._wrapped:
            self._wrapped[storage.buffer].storages.append(storage)
        else:
            self._storages[first].append(storage)

    def house(
        self,
        pool: Pool,
        storage: Value,
        function: Op,
        first: Op,
        *,
        is_large: bool,
        offsets: Sequence[Term] = (),
    ) -> None:
        """The storage is there from just before `first`. `offsets` may replace the pool's own."""
        lanes = _lanes(pool.needs) if is_large and function.name == "func.func" else [0]
        names = [Value(storage.type, storage.location) for _ in range(max(lanes) + 1)]
        is_veiled = len(names) > 1
        for number, need in enumerate(pool.needs):
            offset = combine("+", (offsets or pool.offsets)[number], need.shift)
            sizes: tuple[Value, ...] = ()
            if need.buffer in need.site.results:
                self.dropped.add(need.site)
                sizes = need.site.operands
            name = names[lanes[number]] if is_veiled else None
            # A thread's part is placed after the buffers in it, but comes before them.
            self._views[need.site].insert(0, View(need.buffer, storage, offset, sizes, name))
            self._offsets[need.buffer] = pool.offsets[number]
        self._reused += len(pool.needs) - 1
        if is_veiled and self._stage.options.dealloc:
            veil = Veil(self._new_symbol(function), function, storage, tuple(names))
            self._views[first].insert(0, veil)
        elif is_veiled:
            if function not in self._wrappers:
                self._wrappers[function] = Wrapper(self._new_symbol(function), [], {})
            self._wrappers[function].names.update(dict.fromkeys(names, storage))
            self._wrapped[storage] = self._wrappers[function]

    def _new_symbol(self, function: Op) -> str:
        self._symbols = self._symbols or {op.get("sym_name") for op in self._stage.ops}
        names = (f"{function.get('sym_name')}_arena{n or ''}" for n in count())
        self._symbols.add(name := next(name for name in names if name not in self._symbols))
        return name


def _lanes(needs: Sequence[Need]) -> list[int]:
    """As few numbers as tell any two needs apart that are live together."""
    lanes = [0] * len(needs)
    ends: list[tuple[int, int]] = []  # of each lane's last need
    for number in sorted(range(len(needs)), key=lambda n: needs[n].start):
        is_free = bool(ends) and ends[0][0] < needs[number].start
        lanes[number] = heappop(ends)[1] if is_free else len(ends)
        heappush(ends, (needs[number].end, lanes[number]))
    return lanes
