"""What the options let a memory schedule do."""

from __future__ import annotations

from msgspec import Struct

from insitu.rules.options import Options


class Policy(Struct, frozen=True):
    """The default one leaves each allocation where it is."""

    reuses: bool = False
    hoists: bool = False
    rotates: bool = False
    keeps_peak: bool = False  # does none of that where the estimated peak would rise
    empties_loops: bool = False  # but for hoisting and rings
    loop_slack: float = 1  # or lets those raise the peak by this factor
    packs: bool = False  # leaves the temporaries as they are, for a pool
    is_thorough: bool = False  # searches for long for the sharing that allocates least

    @staticmethod
    def of(options: Options) -> Policy:
        reuses, criteria = "reuse" in options.moves, options.criteria
        first = next((name for name in criteria if name in ("peak", "allocated", "allocs")), "peak")
        # Where nothing is freed, the peak is all that is allocated, and sharing can only lower it.
        keeps_peak = options.dealloc and (first == "peak" or options.memory_limit is not None)
        return Policy(
            reuses=reuses,
            hoists=reuses or options.dealloc,
            rotates="rotate" in options.moves,
            keeps_peak=keeps_peak,
            packs=options.arena or options.static,
            is_thorough=reuses and "allocated" in options.objective,
        )


def scheduled_criteria(options: Options) -> list[str]:
    """Those to search for. A default tie-break by `allocated` goes by the moves' prices alone."""
    names = ["peak"] if "peak" in options.criteria or options.memory_limit is not None else []
    return names + [name for name in ("allocated", "allocs") if name in options.objective]
