"""One pool of bytes for a call and all that it calls: an arena, or under `--static` a workspace.

Each step is a schedule for the program that the step before it has left (stage).

adoption    static code takes over the program's own allocations, or says why it cannot
lifting     what a callee would allocate and return, its callers provide
(placement) donated arguments and rings, as without pools
bounding    in static code, each dynamic size gets room for its bound
carried     and what a loop keeps for any number of trips gets places outside it
pooling     the offsets (lifetimes, formulas, threads), and a frame for each call
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from insitu.analysis.memory.policy import Policy
from insitu.analysis.memory.pools.adoption import adopt, refuse_what_is_left
from insitu.analysis.memory.pools.arenas import ARENA_SLACK, Reach, arenas
from insitu.analysis.memory.pools.bounding import bound_sizes
from insitu.analysis.memory.pools.carried import place_carried
from insitu.analysis.memory.pools.lifting import lift_results
from insitu.analysis.memory.pools.stage import Stage
from insitu.analysis.memory.pools.workspaces import workspaces
from insitu.ir.program import Op, Program
from insitu.rules.options import Options

__all__ = ["ARENA_SLACK", "Reach", "with_arenas", "with_workspaces"]

Donated = Mapping[str, Sequence[int]]


def with_workspaces(
    draft: Program, owned: Collection[Op], options: Options, donated: Donated
) -> Stage:
    """Raises InputError unless no allocation is left."""
    stage = Stage.of(draft, owned, options)
    stage = stage.then(adopt(stage))
    stage = stage.then(lift_results(stage))
    stage = stage.placed(Policy(rotates="rotate" in options.moves), donated)
    stage = stage.then(bound_sizes(stage))
    while True:  # what leaves a loop can leave its function, and so land in a caller's loop
        stage = stage.then(place_carried(stage))
        if not (lifted := lift_results(stage)).dropped:
            break
        stage = stage.then(lifted)
    pooled = stage.then(workspaces(stage))
    refuse_what_is_left(pooled.program)
    return replace(pooled, unpooled=stage.program)


def with_arenas(
    draft: Program,
    owned: Collection[Op],
    options: Options,
    policy: Policy,
    donated: Donated,
    reach: Reach,
) -> Stage:
    stage = Stage.of(draft, owned, options)
    # MLIR's deallocation would clone a result that lies in an argument.
    if options.dealloc and reach is not Reach.STRETCH:
        stage = stage.then(lift_results(stage))
    stage = stage.placed(policy, donated)
    return stage.then(arenas(stage, reach))
