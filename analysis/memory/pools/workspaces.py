"""Static code: each function takes its pools from its caller, and each thread has a part."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from msgspec.structs import replace

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.memory.pools.adoption import refusal
from insitu.analysis.memory.pools.bounding import HOW_TO_BOUND, Ceilings
from insitu.analysis.memory.pools.lifetimes import Lifetimes
from insitu.analysis.memory.pools.pooling import (
    SMALLEST_VEILED,
    Need,
    Pool,
    Pooling,
    by_space,
    rounded,
)
from insitu.analysis.memory.pools.stage import Stage
from insitu.ir.indices import Term, combine, counters
from insitu.ir.intervals import TOO_MANY
from insitu.ir.program import Index, Op
from insitu.rules.schedule import ACCESS, Schedule

_PARALLEL = ("scf.forall", "scf.parallel")


def workspaces(stage: Stage) -> Schedule:
    """Each allocation has a constant size by now, and outlives neither a trip nor its function."""
    planner = _Planner(stage)
    for aliases in stage.aliases.values():
        planner.add(aliases)
    schedule = planner.pooling.schedule()
    disarmed = {op for op in stage.ops if op.name == ACCESS and not op.attributes}
    return replace(schedule, dropped=schedule.dropped | disarmed)


class _Planner:
    def __init__(self, stage: Stage) -> None:
        self.pooling, self._stage = Pooling(stage), stage

    @cached_property
    def _ceilings(self) -> Ceilings:
        return Ceilings(self._stage)

    def add(self, aliases: Aliases) -> None:
        function, lifetimes = aliases.function, Lifetimes(aliases)
        needs: dict[Op, list[Need]] = defaultdict(list)  # by function or parallel loop
        for op in reversed(list(function.walk())):  # so a loop comes after what is in it
            if op.name == "memref.alloc":
                found = [Need.of(op, lifetimes)]
            elif op.name == "func.call":
                found = self.pooling.frames(op, aliases.start.get(op, 0))
            elif op.name in _PARALLEL and op in needs:
                span = (aliases.start[op], aliases.end(op)) if op in aliases.start else (0, 0)
                found = [self._parts(function, op, row, span) for row in by_space(needs[op])]
            else:
                continue
            if found:
                needs[_scope(op, found[0], lifetimes)] += reversed(found)
        for row in by_space(reversed(needs[function])):
            pool = Pool.packed(row, self._stage.options)
            self._require_fit(function, pool)
            self.pooling.take_from_caller(function, pool)

    def _parts(self, function: Op, loop: Op, needs: list[Need], span: tuple[int, int]) -> Need:
        """Any of a parallel loop's iterations may run at once."""
        pool, threads = Pool.packed(needs[::-1], self._stage.options), self._ceilings.trips(loop)
        if threads >= TOO_MANY:
            cause = f"each iteration needs its own, and they have no bound: {HOW_TO_BOUND}"
            raise refusal(needs[-1].buffer.location, cause, loop)
        part, stride = pool.bytes(loop.location), rounded(pool.size, pool.alignment)
        size = stride * max(threads - 1, 0) + pool.size
        self.pooling.house(pool, part, function, loop.body.ops[0], is_large=size >= SMALLEST_VEILED)
        shift = combine("*", self._thread(loop), stride)
        return Need(part, loop.body.ops[0], size, pool.alignment, *span, shift)

    def _thread(self, loop: Op) -> Term:
        """The number of the iteration, counted from 0."""
        number: Term = 0
        for counter in counters(loop):
            start, stop, step = map(self._folded, (counter.start, counter.stop, counter.step))
            back = combine("*", start, -1)
            trips, trip = combine("+", stop, back), combine("+", counter.value, back)
            if step != 1:
                trips, trip = combine("ceildiv", trips, step), combine("floordiv", trip, step)
            number = combine("+", combine("*", number, trips), trip) if number else trip
        return number

    def _folded(self, index: Index) -> Term:
        known = self._ceilings.indices.constant(index)
        return index if known is None else known

    def _require_fit(self, function: Op, pool: Pool) -> None:
        name, largest = function.get("sym_name"), max(pool.needs, key=lambda need: need.size)
        users = (op for op, _ in self._stage.calls.sites[function] if op.name != "func.call")
        if user := next(users, None):
            cause = f"@{name} cannot take a workspace, since its address is taken"
            raise refusal(largest.buffer.location, cause, user)
        if function.name != "func.func":
            raise refusal(largest.buffer.location, f"a '{function.name}' cannot take a workspace")
        if pool.size >= 1 << 63:
            raise refusal(largest.buffer.location, "the workspace would take 2^63 bytes or more")


def _scope(op: Op, need: Need, lifetimes: Lifetimes) -> Op:
    """The innermost parallel loop around the op, or else its function."""
    *inner, outermost = lifetimes.levels(op)
    for parent in (level.parent for level in inner):
        if parent.name in _PARALLEL:
            return parent
        if parent.name not in ops.LOOPS | ops.BRANCHES and parent.name != "scf.reduce":
            cause = f"it is made within '{parent.name}', which may run any number at once"
            raise refusal(need.buffer.location, cause, parent)
    return outermost.parent
