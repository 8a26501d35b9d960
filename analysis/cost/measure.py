"""The cost of a buffer program, whichever bufferizer wrote it."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

from insitu.analysis.buffers.ops import ALLOCATIONS
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.moving import Movement, movements
from insitu.analysis.cost.peak import Peak
from insitu.analysis.cost.work import work_by_op
from insitu.ir.errors import Location
from insitu.ir.indices import Indices
from insitu.ir.program import Op, Program, is_public
from insitu.ir.workspace import workspace_bytes
from insitu.rules.cost import Cost, counted
from insitu.rules.options import CRITERIA, Options


def measure(program: Program, options: Options) -> Cost:
    """The sum over one call of each public function. Nothing counts as `refilled`."""
    return Measurement(program, options).cost


class Measurement:
    def __init__(self, program: Program, options: Options) -> None:
        self._program, self._options = program, options
        self._indices = Indices.of(program)
        self._frequencies = Frequencies(program, options, self._indices)

    @cached_property
    def cost(self) -> Cost:
        frequencies, allocated, allocs, frees = self._frequencies, 0.0, 0.0, False
        for block, op in self._program.outer_ops:
            frees |= op.name == "memref.dealloc"
            if op.name in ALLOCATIONS:
                allocs += frequencies.total(block)
                allocated += frequencies.total(block, frequencies.extents.byte_factors(op.result))
        peak = round(allocated)
        if frees or frequencies.took_odds:
            peak = Peak(frequencies, self._indices, self._options).run.peak.bytes
        public = filter(is_public, frequencies.call_graph.functions)
        peak += sum(map(workspace_bytes, public))
        data = self.of_data()
        return Cost(
            moved=round(data["moved"]),
            copied=round(data["copied"]),
            copies=counted(data["copies"]),
            allocated=round(allocated),
            allocs=counted(allocs),
            peak=peak,
            work=self.work,
        )

    @cached_property
    def movements(self) -> list[Movement]:
        return movements(self._program, self._frequencies)

    @cached_property
    def _work_by_op(self) -> dict[Op, float]:
        return work_by_op(self._program.outer_ops, self._frequencies)

    @property
    def work(self) -> int:
        """It can be asked of a tensor program too."""
        return round(sum(self._work_by_op.values()))

    def of_data(self, but_for: Collection[Op] = ()) -> dict[str, float]:
        """What is moved, copied and computed, by criterion and not rounded."""
        totals = dict.fromkeys(CRITERIA, 0.0)
        for each in self.movements:
            if each.op not in but_for:
                totals["moved"] += each.moved
                totals["copied"] += each.copied
                totals["copies"] += each.copies
        totals["work"] = sum(work for op, work in self._work_by_op.items() if op not in but_for)
        return totals | {"traffic": 2 * totals["copied"]}


def live_at_peak(program: Program, options: Options) -> list[tuple[Location, int]]:
    """Where each allocation that is live at the peak was made, and its bytes, largest first."""
    indices = Indices.of(program)
    peak = Peak(Frequencies(program, options, indices), indices, options)
    return sorted(peak.run.peak.contents(), key=lambda pair: -pair[1])


def live_by_op(program: Program, options: Options) -> dict[Op, int]:
    """The most bytes live while each op runs. An op whose regions allocate leaves that to them."""
    indices = Indices.of(program)
    live = Peak(Frequencies(program, options, indices), indices, options).run.bytes_during()
    pending = [program.module]
    while pending:
        outer = pending.pop()
        for block in (block for region in outer.regions for block in region):
            now = live.get(outer, (0, 0))[0]
            for op in block.ops:
                now = live.setdefault(op, (now, now))[1]
            pending += [op for op in block.ops if op.regions]
    return {op: max(pair) for op, pair in live.items()}
