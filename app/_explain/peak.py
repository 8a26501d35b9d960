"""What is live at the peak of a finished plan, and why each buffer has to be."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from insitu._explain.mentions import mention, written_ops
from insitu._explain.records import Cut, CutTensor, LiveBuffer, Mention, Peak
from insitu.analysis.buffers.ops import ALLOCATIONS, VIEWS
from insitu.analysis.cost.measure import live_at_peak, live_by_op
from insitu.ir import Location, MemRefType, Op, Value
from insitu.rules.schedule import Buffer

if TYPE_CHECKING:
    from insitu._bufferized import Bufferized

_BOOKKEEPING = {*ALLOCATIONS, *VIEWS, "memref.dealloc"}


def peak_of(done: Bufferized) -> Peak | None:
    """None unless buffers are freed, since the peak is then just all that is allocated."""
    options = done._planned.problem.graph.options
    return _Finder(done).peak() if options.dealloc and done.report.cost.peak else None


class _Finder:
    """An op of the output has the very location of the source's op that it comes from."""

    def __init__(self, done: Bufferized) -> None:
        self._done, self._names = done, done._planned.problem.names
        self._options = done._planned.problem.graph.options
        self._program = done._planned.finished.with_lifetimes()
        ops = list(self._program.module.walk())
        self._sources = {id(op.location): op for op in ops}
        self._sources |= written_ops(self._names, done._planned.problem.graph.program)
        live = live_by_op(self._program, self._options)
        self._op = max(ops, key=lambda op: (live.get(op, 0), _does_work(op)))
        # Where each op of the source has its first and its last share in the output.
        steps = [(id(op.location), at) for at, op in enumerate(ops) if op.name != "memref.dealloc"]
        self._firsts, self._lasts = dict(reversed(steps)), dict(steps)
        self._now = ops.index(self._op)
        self._held = self._held_after(ops[: self._now + 1])
        self._sharing: defaultdict[tuple[str, int], list[Buffer]] = defaultdict(list)
        self._made: defaultdict[int, list[Buffer]] = defaultdict(list)
        for buffer in done.report.buffers:
            self._sharing[buffer.function, buffer.allocation].append(buffer)
            self._made[id(buffer.location)].append(buffer)

    def peak(self) -> Peak:
        report, live = self._done.report, live_at_peak(self._program, self._options)
        return Peak(
            bytes=report.cost.peak,
            lower_bound=round(
                report.lower_bound_among_ties.get("peak", report.lower_bound["peak"])
            ),
            at=self._mention(self._op.location),
            live=tuple(self._buffer(location, size) for location, size in live),
            cut=self._cut(),
        )

    def _cut(self) -> Cut | None:
        if (forcing := self._done._planned.forcing) is None:
            return None
        return Cut(
            at=self._mention(forcing.op.location),
            live=tuple(
                CutTensor(at=self._mention(node.op.location, node.value), bytes=size)
                for node, size in forcing.live
            ),
            own=forcing.own,
            spare=forcing.spare,
            lower_bound=forcing.bound,
        )

    def _buffer(self, location: Location, size: int) -> LiveBuffer:
        made = self._made.get(id(location), ())
        tenants = [each for b in made for each in self._sharing[b.function, b.allocation]]
        if self._options.static:  # each has its own part of the workspace
            tenants = list(made)
        ahead = [b for b in tenants if self._lasts.get(id(b.last_use), -1) >= self._now]
        if not ahead:
            at = self._mention(location)
            return LiveBuffer(at=at, bytes=size, reason="unplanned", last_use=None)
        tenant = min(ahead, key=lambda buffer: self._firsts.get(id(buffer.location), 0))
        last_use = self._mention(tenant.last_use)
        if any(end is self._op.location for end in (tenant.location, tenant.last_use)):
            reason = "in_use"
        elif (
            tenant.location is not location and self._firsts.get(id(tenant.location), 0) > self._now
        ):
            reason = "kept_for_reuse"
        else:
            reason = "result" if last_use.op.endswith(".return") else "read_later"
        at = self._mention(*self._held.get(id(tenant.location), (tenant.location, None)))
        return LiveBuffer(at=at, bytes=size, reason=reason, last_use=last_use)

    def _held_after(self, ops: Sequence[Op]) -> dict[int, tuple[Location, Value]]:
        """By where a buffer was made, the latest tensor that these ops compute in it."""
        buffers: dict[int, Value] = {}
        latest: dict[Value, tuple[Location, Value]] = {}
        for op in ops:
            results = self._sources.get(id(op.location), op).results
            inits = op.operands[-len(results) :] if op.indexing_maps and results else ()
            if op.name in ALLOCATIONS or len(inits) == 1:
                buffers[id(op.location)] = (op.results or inits)[0]
            for init, result in zip(inits, results, strict=False):
                latest[init] = op.location, result
        return {made: latest[buffer] for made, buffer in buffers.items() if buffer in latest}

    def _mention(self, location: Location, value: Value | None = None) -> Mention:
        op = self._sources.get(id(location), self._op)
        named = (self._names.listing.name(each) for each in (value, *op.results[:1]) if each)
        name = next(filter(None, named), None)
        return mention(self._names, name or f"a buffer of '{op.name}'", op, location)


def _does_work(op: Op) -> bool:
    return op.name not in _BOOKKEEPING and any(isinstance(v.type, MemRefType) for v in op.operands)
