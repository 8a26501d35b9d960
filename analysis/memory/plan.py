"""Put the stages of memory planning together."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from insitu.analysis.memory.flags import Freeing, settle_flags
from insitu.analysis.memory.flow import Flow, trace_functions
from insitu.analysis.memory.layout import Layout
from insitu.analysis.memory.ops import ALLOCATIONS
from insitu.analysis.memory.ownership import Ownership
from insitu.analysis.memory.placement import PeakGuard, Placement
from insitu.analysis.memory.profile import Profile, Span
from insitu.analysis.memory.sizes import Sizes
from insitu.ir.call_graph import CallGraph
from insitu.ir.program import Op, Program, Value
from insitu.rules.options import Options
from insitu.rules.schedule import Schedule

Item = TypeVar("Item")


def plan_memory(
    draft: Program, owned: Collection[Op], options: Options, *, shares: bool = True
) -> Schedule:
    """`owned` are the allocs that may move or share. `dealloc` frees the program's own too.

    Unless it `shares`, no buffer is reused, hoisted or rotated, whatever the moves.
    """
    if not (owned or (options.dealloc and _allocates(draft))):
        return Schedule()
    owned, graph, sizes = set(owned), CallGraph(draft), Sizes(draft, options)
    flows, layout = trace_functions(graph), Layout()
    guards, ownership = {}, None
    if owned and shares and _keeps_peak(options):
        ownership = Ownership(graph, flows, owned, Layout())
        guards = _guards(ownership, flows, sizes)
    for function, flow in flows.items():
        if not owned.isdisjoint(flow.steps):
            placement = Placement(flow, owned, sizes, options, guards.get(function), shares=shares)
            layout.add(placement, flow, sizes)
    freeing = Freeing()
    if options.dealloc:
        if ownership is None or layout.dropped:
            ownership = Ownership(graph, flows, owned, layout)
        freeing = settle_flags(ownership, draft.module)
    return Schedule(
        dropped=frozenset(layout.dropped),
        storages=_rows(layout.storages),
        views=_rows(layout.views),
        releases=_rows(freeing.releases),
        dimensions=layout.dimensions,
        passed=_rows(layout.passed, freeing.passed),
        received=_rows(layout.received, freeing.received),
        returned=freeing.returned,
        renamed=freeing.renamed,
        buffers=tuple(sorted(layout.buffers, key=lambda b: (b.function, b.first_step))),
        reused=layout.reused,
        hoisted=layout.hoisted,
        rotated=layout.rotated,
    )


def _allocates(draft: Program) -> bool:
    return any(op.name in ALLOCATIONS for op in draft.module.walk())


def _keeps_peak(options: Options) -> bool:
    """Where nothing is freed, the peak is all that is allocated, and sharing can only lower it."""
    first = next((name for name in options.criteria if name in ("peak", "allocated")), "peak")
    return options.dealloc and (first == "peak" or options.memory_limit is not None)


def _guards(ownership: Ownership, flows: Mapping[Op, Flow], sizes: Sizes) -> dict[Op, PeakGuard]:
    guards: dict[Op, PeakGuard] = {}
    for function, flow in flows.items():
        spans: list[Span] = []
        own: dict[Value, Span] = {}  # in the block that defines each root
        for settlement in ownership.functions[function].settlements.values():
            for root, first, last in settlement.holdings:
                spans.append((first, last, sizes.bytes(root)))
                own.setdefault(root, spans[-1])
        for step, op in enumerate(flow.steps):
            if op.name in ALLOCATIONS and op.result not in own:  # it is never freed
                own[op.result] = step, len(flow.steps) - 1, sizes.bytes(op.result)
                spans.append(own[op.result])
            elif op.name == "func.call" and (callee := ownership.graph.callee.get(op)) in guards:
                spans.append((step, step, guards[callee].profile.peak))
        guards[function] = PeakGuard(Profile(len(flow.steps) + 1, spans), own)
    return guards


def _rows(*parts: Mapping[Any, Sequence[Item]]) -> dict[Any, tuple[Item, ...]]:
    rows: dict[Any, tuple[Item, ...]] = {}
    for part in parts:
        for key, row in part.items():
            rows[key] = (*rows.get(key, ()), *row)
    return rows
