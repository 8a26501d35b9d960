"""Offsets for buffers whose lifetimes are known, and the schedule that makes them views."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from insitu.analysis.memory.packing import pack
from insitu.analysis.memory.pools.stage import Stage
from insitu.analysis.memory.slots import natural_alignment
from insitu.ir.errors import Location
from insitu.ir.indices import Term, combine
from insitu.ir.program import Op, Value
from insitu.ir.types import I8, MemRefType
from insitu.ir.workspace import constant_bytes
from insitu.rules.schedule import Point, Schedule, Veil, View, Workspace

_SMALLEST_VEILED = 16_384  # bytes; the loops over a smaller pool are too short to matter


@dataclass(frozen=True, slots=True, eq=False)
class Need:
    """Bytes of a pool, which become a view just before `site`."""

    buffer: Value
    site: Op  # its alloc, the call that it is the frame of, or the first op of a thread
    size: int
    alignment: int
    start: int
    end: int
    shift: Term = 0  # of the view, within those bytes

    @staticmethod
    def of(alloc: Op, span: tuple[int, int]) -> Need:
        type_ = alloc.result.type
        assert isinstance(type_, MemRefType)
        alignment = natural_alignment(type_, alloc.get("alignment", 0))
        return Need(alloc.result, alloc, constant_bytes(type_), alignment, *span)

    @property
    def space(self) -> str | None:
        assert isinstance(self.buffer.type, MemRefType)
        return self.buffer.type.space


@dataclass(frozen=True, slots=True)
class Pool:
    needs: Sequence[Need]
    offsets: Sequence[int]
    alignment: int
    size: int

    @staticmethod
    def packed(needs: Sequence[Need], *, quickly: bool = False) -> Pool:
        """The needs are of one memory space."""
        alignment = max(need.alignment for need in needs)
        origin = min(need.start for need in needs)
        spans = [(n.start - origin, n.end - origin, rounded(n.size, alignment)) for n in needs]
        offsets = pack(spans, quickly=quickly) if len(needs) > 1 else [0]
        size = max(offset + need.size for need, offset in zip(needs, offsets, strict=True))
        return Pool(needs, offsets, alignment, size)

    def bytes(self, location: Location) -> Value:
        """A new value of the pool's type."""
        return Value(MemRefType((self.size,), I8, None, self.needs[0].space), location)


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
        self._views: dict[Op, list[View]] = defaultdict(list)
        self._veils: dict[Op, list[Veil]] = defaultdict(list)
        self._offsets: dict[Value, int] = {}
        self._passed: dict[Point, list[Value]] = {}
        self._workspaces: dict[Op, list[Workspace]] = defaultdict(list)
        self._symbols: set[str] = set()
        self._reused = 0

    def schedule(self) -> Schedule:
        return Schedule(
            dropped=frozenset(self.dropped),
            views=dict(self._views),
            veils=dict(self._veils),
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
        self.house(pool, storage, function, function.body.ops[0])

    def house(self, pool: Pool, storage: Value, function: Op, first: Op) -> None:
        """The storage is there from just before the op `first`."""
        names: dict[int, Value] = {}
        is_large = pool.size >= _SMALLEST_VEILED and len(set(pool.offsets)) > 1
        if is_large and function.name == "func.func":
            # Buffers that are live together differ in offset, so they differ in name too.
            names = {offset: Value(storage.type, storage.location) for offset in pool.offsets}
            veil = Veil(self._new_symbol(function), function, storage, (*names.values(),))
            self._veils[first].append(veil)
        self._reused += max(sum(need.site.name == "memref.alloc" for need in pool.needs) - 1, 0)
        for need, offset in zip(pool.needs, pool.offsets, strict=True):
            self.view(need, storage, combine("+", offset, need.shift), offset, names.get(offset))

    def view(
        self, need: Need, storage: Value, offset: Term, reported: int, through: Value | None = None
    ) -> None:
        sizes: tuple[Value, ...] = ()
        if need.buffer in need.site.results:
            self.dropped.add(need.site)
            sizes = need.site.operands
        self._offsets[need.buffer] = reported
        # A thread's part is placed after the buffers in it, but comes before them.
        self._views[need.site].insert(0, View(need.buffer, storage, offset, sizes, through))

    def _new_symbol(self, function: Op) -> str:
        self._symbols = self._symbols or {op.get("sym_name") for op in self._stage.ops}
        names = (f"{function.get('sym_name')}_arena{n or ''}" for n in count())
        self._symbols.add(name := next(name for name in names if name not in self._symbols))
        return name
