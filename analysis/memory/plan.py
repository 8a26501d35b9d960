"""Put the stages of memory planning together."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from insitu.analysis.buffers.aliases import find_aliases
from insitu.analysis.buffers.ops import ALLOCATIONS
from insitu.analysis.memory.donors import Donors, aligned_enough
from insitu.analysis.memory.layout import Layout
from insitu.analysis.memory.placement import Placement
from insitu.analysis.memory.policy import Policy
from insitu.analysis.memory.sizes import Sizes
from insitu.ir.alignment import claimed_alignment
from insitu.ir.call_graph import CallGraph
from insitu.ir.program import Op, Program
from insitu.rules.options import Options
from insitu.rules.schedule import Schedule


def plan_memory(
    draft: Program,
    owned: Collection[Op],
    options: Options,
    policy: Policy | None = None,
    donated: Mapping[str, Sequence[int]] | None = None,
    *,
    frees: bool = True,
) -> Schedule:
    """`owned` are the allocs that may move or share. `dealloc` frees the program's own too.

    `donated` gives the positions of the arguments that each function may use up.
    Without `frees`, the freeing is left to a later schedule.
    Raises InputError if `dealloc` cannot free one of the owned.
    """
    frees &= options.dealloc
    if not (owned or (frees and _allocates(draft))):
        return Schedule()
    policy = policy or Policy.of(options)
    owned, graph, sizes = set(owned), CallGraph(draft), Sizes(draft, options)
    aliases_in, layout, donors = find_aliases(graph), Layout(sizes), {}
    claims = map(claimed_alignment, draft.ops if donated else ())
    alignment = min(max(claims, default=1), options.buffer_alignment)
    for function, aliases in aliases_in.items():
        if not owned.isdisjoint(aliases.steps):
            given = (donated or {}).get(function.get("sym_name"), ())
            given = aligned_enough(function, given, alignment)
            found = Donors(aliases, given, sizes, holds_results=not options.results_owned)
            found.host_allocations(owned)
            layout.add_hosted(found.hosted, aliases)
            donors[function] = found
    movable, guards, ownership = owned - layout.dropped, {}, None
    if policy.keeps_peak or frees:  # or else nothing needs these loaded
        from insitu.analysis.dealloc.flags import with_releases
        from insitu.analysis.dealloc.leaks import refuse_leaks
        from insitu.analysis.dealloc.ownership import Ownership
        from insitu.analysis.memory.guard import guards_of
    if owned and policy.keeps_peak:
        ownership = Ownership(graph, aliases_in, owned, layout.schedule())
        guards = guards_of(ownership, aliases_in, sizes)
    for function, found in donors.items():
        aliases, guard, hosted = aliases_in[function], guards.get(function), len(found.hosted)
        placement = Placement(aliases, movable, sizes, policy, guard, found)
        layout.add_hosted(found.hosted[hosted:], aliases)
        layout.add(placement, aliases)
    schedule = layout.schedule()
    if not frees:
        return schedule
    if ownership is None or schedule.dropped != ownership.layout.dropped:
        ownership = Ownership(graph, aliases_in, owned, schedule)
    refuse_leaks(ownership, aliases_in)
    ownership.layout = schedule
    return with_releases(ownership, draft.module)


def _allocates(draft: Program) -> bool:
    return any(op.name in ALLOCATIONS for op in draft.ops)
