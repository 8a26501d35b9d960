"""The most bytes that a finished program holds in one memory space, on any input."""

from __future__ import annotations

from insitu.analysis.cost.limit.check import highest_peak
from insitu.analysis.cost.limit.paths import ENDLESS
from insitu.analysis.cost.runs import EMPTY, Allocation, Heap
from insitu.analysis.memory.fast.space import is_in, name_of
from insitu.analysis.memory.fast.threads import threads_by_block
from insitu.analysis.memory.pools.bounding import Ceilings
from insitu.analysis.memory.pools.stage import Stage
from insitu.ir.call_graph import CallGraph
from insitu.ir.errors import InputError
from insitu.ir.program import Program, is_public
from insitu.ir.types import MemRefType
from insitu.ir.workspace import constant_bytes, workspaces
from insitu.rules.options import Options


def most_held(program: Program, options: Options, space: str) -> Heap:
    """Over one call of each public function, with all the iterations of a parallel loop at once."""
    if options.static:
        return _of_workspaces(program, space)
    blocks = {
        value: block
        for block, op in program.outer_ops
        for value in op.results
        if is_in(value, space)
    }
    if not blocks:
        return EMPTY
    stage = Stage.of(program, (), options)
    ceilings = Ceilings(stage)
    # Where nothing is freed, the iterations add up anyway.
    threads = threads_by_block(stage.calls, ceilings) if options.dealloc else {}
    counts = {value: threads.get(block, 1) for value, block in blocks.items()}
    return highest_peak(program, options, ceilings.indices, counts)[0]


def _of_workspaces(program: Program, space: str) -> Heap:
    heap = EMPTY
    for function in filter(is_public, CallGraph(program).functions):
        for buffer in (function.body.arguments[at] for at in workspaces(function)):
            if isinstance(buffer.type, MemRefType) and is_in(buffer, space):
                heap = heap.plus(Allocation(function.location, constant_bytes(buffer.type)))
    return heap


def too_full(own: Heap, space: str, capacity: int) -> InputError:
    location, _ = max(own.contents(), key=lambda pair: pair[1])
    amount = "has no bound" if own.bytes >= ENDLESS else f"may take {own.bytes:,}"
    cause = f"memory space {name_of(space)} has {capacity:,} bytes"
    return InputError(location, f"{cause}, and what the program itself puts there {amount}")
