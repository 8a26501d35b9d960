"""An estimate of a function's live bytes, which keeps sharing from raising its peak."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.buffers.ops import ALLOCATIONS
from insitu.analysis.dealloc.ownership import Ownership
from insitu.analysis.memory.profile import Interval, Profile
from insitu.analysis.memory.sizes import Sizes
from insitu.ir.program import Op, Value


class PeakGuard(Struct, frozen=True):
    """The draft's live bytes, were each buffer freed after its last use, and who holds them."""

    profile: Profile
    held: dict[Value, Interval]  # in the block that defines each root


def guards_of(
    ownership: Ownership, aliases_in: Mapping[Op, Aliases], sizes: Sizes
) -> dict[Op, PeakGuard]:
    guards: dict[Op, PeakGuard] = {}
    for function, aliases in aliases_in.items():
        intervals: list[Interval] = []
        held: dict[Value, Interval] = {}
        for settlement in ownership.functions[function].settlements.values():
            for root, first, last in settlement.holdings:
                intervals.append((first, last, sizes.bytes(root)))
                held.setdefault(root, intervals[-1])
        for step, op in enumerate(aliases.steps):
            if op.name in ALLOCATIONS and op.result not in held:
                if op not in ownership.layout.dropped:  # it is never freed
                    held[op.result] = step, len(aliases.steps) - 1, sizes.bytes(op.result)
                    intervals.append(held[op.result])
            elif op.name == "func.call" and (callee := ownership.graph.callee.get(op)) in guards:
                intervals.append((step, step, guards[callee].profile.peak))
        guards[function] = PeakGuard(Profile(len(aliases.steps) + 1, intervals), held)
    return guards
