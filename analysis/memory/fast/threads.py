"""How many threads may run each block at once."""

from __future__ import annotations

from insitu.analysis.buffers import ops
from insitu.analysis.memory.pools.bounding import Ceilings
from insitu.ir.call_graph import CallGraph
from insitu.ir.intervals import TOO_MANY
from insitu.ir.program import Block, Op

PARALLEL_LOOPS = ("scf.forall", "scf.parallel", "affine.parallel")


def threads_by_block(calls: CallGraph, ceilings: Ceilings) -> dict[Block, int]:
    """A block is left out if that is unknown, as it is in a recursion or an unknown op's region."""
    threads: dict[Block, int] = {}

    def enter(op: Op, count: int) -> None:
        for block in (block for region in op.regions for block in region):
            threads[block] = count
            for inner in block.ops:
                if inner.name in ops.LOOPS or inner.name in ops.BRANCHES:
                    enter(inner, count)
                elif inner.name in PARALLEL_LOOPS and ceilings.trips(inner) < TOO_MANY:
                    enter(inner, count * ceilings.trips(inner))

    for group in reversed(calls.groups):
        function, sites = group[0], calls.sites[group[0]]
        if function.name != "func.func" or calls.is_recursive(group):
            continue
        if all(op.name == "func.call" and block in threads for op, block in sites):
            enter(function, max((threads[block] for _, block in sites), default=1))
    return threads
