"""The cost of a buffer program, whichever bufferizer wrote it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from insitu.analysis.buffers.ops import ALLOCATIONS
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.peak import Peak
from insitu.ir.dominance import definitions
from insitu.ir.errors import Location
from insitu.ir.indices import Indices
from insitu.ir.program import Block, Op, Program, Value
from insitu.ir.types import MemRefType, TensorType
from insitu.rules.cost import Cost, counted
from insitu.rules.moves.rearranging import rearrangement
from insitu.rules.options import Options

_SHAPED = (MemRefType, TensorType)


def measure(program: Program, options: Options) -> Cost:
    """The sum over one call of each public function. Nothing counts as `refilled`."""
    indices = Indices(definitions(program.module), program.module)
    frequencies = Frequencies(program, options, indices)
    allocated = allocs = 0.0
    frees = False
    for block, op in _ops(program):
        frees |= op.name == "memref.dealloc"
        if op.name in ALLOCATIONS:
            allocs += frequencies.total(block)
            allocated += frequencies.total(block, frequencies.extents.byte_factors(op.result))
    copied, copies, rearranged = data_moved(program, frequencies)
    peak = round(allocated)
    if frees or frequencies.took_odds:
        peak = Peak(frequencies, indices, options).run.peak.bytes
    return Cost(
        round(copied),
        0,
        round(allocated),
        counted(copies),
        counted(allocs),
        peak,
        round(rearranged),
    )


def copies_in(program: Program, frequencies: Frequencies) -> Iterator[tuple[Op, float, float]]:
    """Each op that copies, with the bytes and the number of all its executions."""
    for block, op in _ops(program):
        if (source := _copied(op)) is not None:
            factors = frequencies.extents.byte_factors(source)
            yield op, frequencies.total(block, factors), frequencies.total(block)


def data_moved(
    program: Program, frequencies: Frequencies, but_for: Collection[Op] = ()
) -> tuple[float, float, float]:
    """The bytes and the number of its copies, and the bytes that it only rearranges."""
    copies = [row for row in copies_in(program, frequencies) if row[0] not in but_for]
    rearranged = sum(
        frequencies.total(block, frequencies.extents.byte_factors(operand))
        for block, op in _ops(program)
        if op.name != "linalg.copy" and op not in but_for and rearrangement(op) is not None
        for operand in op.operands
    )
    return sum(size for _, size, _ in copies), sum(times for _, _, times in copies), rearranged


def _ops(program: Program) -> Iterator[tuple[Block, Op]]:
    pending = [block for region in program.module.regions for block in region]
    for block in pending:
        for op in block.ops:
            yield block, op
            for region in op.regions:
                pending += region


def live_at_peak(program: Program, options: Options) -> list[tuple[Location, int]]:
    """Where each allocation that is live at the peak was made, and its bytes, largest first."""
    indices = Indices(definitions(program.module), program.module)
    peak = Peak(Frequencies(program, options, indices), indices, options)
    return sorted(peak.run.peak.contents(), key=lambda pair: -pair[1])


def live_by_op(program: Program, options: Options) -> dict[Op, int]:
    """The most bytes live while each op runs. An op whose regions allocate leaves that to them."""
    indices = Indices(definitions(program.module), program.module)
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


def _copied(op: Op) -> Value | None:
    """The buffer whose bytes an op copies: of a copy's two, the one with more static sizes."""
    if op.name == "bufferization.clone":
        return op.operands[0]
    if op.name not in ("memref.copy", "linalg.copy"):
        return None
    source, target = (value.type for value in op.operands)
    if not (isinstance(source, _SHAPED) and isinstance(target, _SHAPED)):
        return None
    if source.element != target.element:  # a conversion, not a copy
        return None
    return op.operands[target.shape is not None and None not in target.shape]
