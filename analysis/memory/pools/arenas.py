"""Arenas: the pools that a function allocates itself, for its temporaries and its callees'."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from msgspec.structs import replace
from pyrsistent import pmap

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases, Exposure
from insitu.analysis.dealloc.flags import with_releases
from insitu.analysis.dealloc.leaks import refuse_leaks
from insitu.analysis.dealloc.ownership import Ownership
from insitu.analysis.memory.guard import PeakGuard, guards_of
from insitu.analysis.memory.pools.formulas import Formulas, stacked, with_known_sizes
from insitu.analysis.memory.pools.lifetimes import Lifetimes
from insitu.analysis.memory.pools.pooling import Need, Pool, Pooling, by_space
from insitu.analysis.memory.pools.stage import Stage
from insitu.analysis.memory.slots import fits_in_bytes
from insitu.ir.attributes import Attribute
from insitu.ir.indices import Term, is_small, unknowns
from insitu.ir.program import Op, Value
from insitu.ir.types import I8, MemRefType
from insitu.rules.model.contents import closure
from insitu.rules.schedule import Point, Release, Schedule, Storage

ARENA_SLACK = 1.02  # times the peak without arenas


class Reach(Enum):
    """What one arena serves."""

    MODULE = auto()  # a call from outside, and all the calls that it makes
    CALLS = auto()  # as long a stretch of it as keeps the peak, with the calls that it makes
    STRETCH = auto()  # such a stretch, and each callee allocates its own


def arenas(stage: Stage, reach: Reach) -> Schedule:
    """Under `dealloc` it frees all buffers, and raises InputError if it cannot."""
    planner, guards = _Planner(stage, reach), {}
    if stage.options.dealloc and reach is not Reach.MODULE:
        before = Ownership(stage.calls, stage.aliases, stage.owned, Schedule())
        guards = guards_of(before, stage.aliases, stage.sizes)
    for function, aliases in stage.aliases.items():
        planner.add(aliases, guards.get(function))
    schedule = replace(planner.pooling.schedule(), dimensions=planner.dimensions)
    if not stage.options.dealloc:
        return schedule
    # To the others, a buffer in an arena is like one in an argument: nobody's to free.
    ownership = Ownership(stage.calls, stage.aliases, stage.owned, Schedule(schedule.dropped))
    refuse_leaks(ownership, stage.aliases)
    ownership.layout = schedule
    freed = with_releases(ownership, stage.program.module)
    for point, releases in freed.releases.items():
        planner.releases[point] += releases
    return replace(freed, releases=dict(planner.releases))


class _Planner:
    def __init__(self, stage: Stage, reach: Reach) -> None:
        self.pooling = Pooling(stage)
        self.releases: dict[Point, list[Release]] = defaultdict(list)
        self.dimensions: dict[Value, tuple[Value, int]] = {}
        self._stage, self._reach = stage, reach

    def add(self, aliases: Aliases, guard: PeakGuard | None) -> None:
        function, lifetimes = aliases.function, Lifetimes(aliases)
        needs = list(self._needs(aliases, lifetimes))
        constant = [need for need in needs if not _is_dynamic(need)]
        if guard:
            guard.profile.peak = int(guard.profile.peak * ARENA_SLACK)
        for row in by_space(constant):
            if function in self._stage.inner and self._reach is not Reach.STRETCH:
                self.pooling.take_from_caller(function, Pool.packed(row, self._stage.options))
            else:
                self._add_constant(row, aliases, lifetimes, guard)
        for row in by_space(filter(_is_dynamic, needs)):
            for formulas in with_known_sizes(row, aliases, self._stage.sizes):
                self._add_dynamic(formulas, aliases, guard)

    def _needs(self, aliases: Aliases, lifetimes: Lifetimes) -> Iterator[Need]:
        exits = ops.exits(aliases.function.regions[0])
        given = [v for end in exits for v in (*end.operands, *aliases.returned.get(end, ()))]
        returned = closure(map(aliases.root, given), lambda root: aliases.sources.get(root, ()))
        for op in aliases.function.walk():
            if op.name == "func.call":
                for need in self.pooling.frames(op, aliases.start.get(op, 0)):
                    if op in aliases.start and _is_sequential(op, lifetimes):
                        yield need
                    else:
                        self._allocate_for_call(need, lifetimes)
            elif op.name == "memref.alloc" and op in self._stage.owned and op in aliases.start:
                buffer = op.result
                assert isinstance(buffer.type, MemRefType)
                if buffer.type.layout or not fits_in_bytes(buffer.type.element):
                    continue
                if buffer in returned or aliases.exposure.get(buffer) == Exposure.ESCAPED:
                    continue
                if _is_sequential(op, lifetimes) and not lifetimes.outermost_left(op):
                    yield replace(Need.of(op, lifetimes), size=self._stage.sizes.bytes(buffer))

    def _add_constant(
        self, needs: list[Need], aliases: Aliases, lifetimes: Lifetimes, guard: PeakGuard | None
    ) -> None:
        pending = [needs]
        while pending:
            group = pending.pop()
            if len(group) == 1 and not lifetimes.may_repeat(group[0].site):
                self._allocate_for_call(group[0], lifetimes)
                continue
            pool = Pool.packed(group, self._stage.options, quickly=self._reach is not Reach.MODULE)
            if self._keeps_peak(group, pool.size, aliases, guard):
                storage = pool.bytes(group[0].buffer.location)
                first = _first(group, aliases)
                self.pooling.house(pool, storage, aliases.function, first, is_large=pool.is_large)
                self._allocate(storage, (), group, aliases)
            elif len(group) == 1:
                self._allocate_for_call(group[0], lifetimes)
            else:
                pending += _halves(group)

    def _add_dynamic(self, formulas: Formulas, aliases: Aliases, guard: PeakGuard | None) -> None:
        pending, function, stage = [list(formulas)], aliases.function, self._stage
        while pending:
            group = pending.pop()
            if len(group) == 1:
                continue
            stack = stacked({need: formulas[need] for need in group}, stage.options)
            # The cost of a longer formula could not be measured.
            is_short = is_small(stage.sizes.expanded(stack.size))
            if not (is_short and self._keeps_peak(group, stack.pool.size, aliases, guard)):
                pending += _halves(group)
                continue
            measured = stage.sizes.extents.measured
            values = [v for need in group for size in formulas[need] for v in unknowns(size)]
            self.dimensions.update({v: measured[v] for v in values if v in measured})
            storage = Value(MemRefType((None,), I8, None, group[0].space), group[0].buffer.location)
            # Any size may be large, but a wrapper can veil only what it can allocate.
            sources = {measured.get(value, (value,))[0] for value in values}
            veils = stage.options.dealloc or sources <= {*function.body.arguments}
            first, offsets = _first(group, aliases), stack.offsets
            self.pooling.house(
                stack.pool, storage, function, first, is_large=veils, offsets=offsets
            )
            self._allocate(storage, (stack.size,), group, aliases)

    def _keeps_peak(
        self, group: list[Need], size: int, aliases: Aliases, guard: PeakGuard | None
    ) -> bool:
        if self._reach is Reach.MODULE:
            return True
        if guard is None:  # nothing is freed
            return size <= ARENA_SLACK * sum(need.size for need in group)
        body = aliases.function.body
        last = aliases.end(aliases.enclosing(body, max(need.end for need in group)))
        freed = [
            (*guard.held.get(need.buffer, (need.start, need.end))[:2], -need.size) for need in group
        ]
        return guard.profile.admit([*freed, (aliases.start[_first(group, aliases)], last, size)])

    def _allocate(
        self, storage: Value, sizes: tuple[Term, ...], group: list[Need], aliases: Aliases
    ) -> None:
        first, body = _first(group, aliases), aliases.function.body
        alignment = max(need.alignment for need in group)
        self.pooling.allocate(_aligned(storage, sizes, alignment), first)
        last = aliases.enclosing(body, max(need.end for need in group))
        if last is body.terminator:
            ends = [
                b.terminator for b in aliases.function.regions[0] if not b.terminator.successors
            ]
        else:
            ends = [body.ops[body.ops.index(last) + 1]]
        for end in ends:
            self.releases[end].append(Release(storage))

    def _allocate_for_call(self, need: Need, lifetimes: Lifetimes) -> None:
        """A frame that no arena holds is allocated for the one call. Any other need is left be."""
        if need.site.name == "func.call":
            row = lifetimes.block(need.site).ops
            self.pooling.allocate(_aligned(need.buffer, (), need.alignment), need.site)
            self.releases[row[row.index(need.site) + 1]].append(Release(need.buffer))


def _aligned(buffer: Value, sizes: tuple[Term, ...], alignment: int) -> Storage:
    return Storage(buffer, sizes, pmap({"alignment": Attribute.integer(alignment)}))


def _first(group: Sequence[Need], aliases: Aliases) -> Op:
    return aliases.enclosing(aliases.function.body, min(need.start for need in group))


def _halves(group: list[Need]) -> list[list[Need]]:
    group = sorted(group, key=lambda need: (need.start, need.end))
    return [group[len(group) // 2 :], group[: len(group) // 2]]


def _is_dynamic(need: Need) -> bool:
    return need.site.name == "memref.alloc" and bool(need.site.operands)


def _is_sequential(op: Op, lifetimes: Lifetimes) -> bool:
    *inner, _ = lifetimes.levels(op)
    return all(level.parent.name in ops.LOOPS | ops.BRANCHES for level in inner)
