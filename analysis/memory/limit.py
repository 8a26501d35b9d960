"""The error for a program that exceeds `--memory-limit`."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.analysis.cost.measure import live_at_peak
from insitu.analysis.memory.finish import Finished
from insitu.ir import InputError, Location
from insitu.rules.cost import Bounded

_MOST_LISTED = 20  # buffers


def too_high(finished: Finished, bound: int, hints: Sequence[str]) -> InputError:
    """The error for the lowest plan, if that exceeds the memory limit."""
    graph, peak = finished.problem.graph, finished.cost.peak
    limit = graph.options.memory_limit or 0
    if Bounded(peak, bound).is_proved:
        verdict = f"no plan fits in {limit:,} bytes: the lowest peak is {peak:,} (proved)"
    else:
        verdict = "no plan fits" if bound > limit else "found no plan that fits"
        verdict += f" in {limit:,} bytes: the lowest peak found is {peak:,}"
        verdict += f" (not proved; none is below {bound:,})" if bound else " (not proved)"
    if not graph.options.dealloc:
        verdict += "; nothing is freed without --dealloc"
    live = live_at_peak(finished.with_lifetimes(), graph.options)
    listed = live[:_MOST_LISTED]
    notes = [(at, f"this buffer of {size:,} bytes is live at the peak") for at, size in listed]
    if rest := live[_MOST_LISTED:]:
        more = f"and {sum(size for _, size in rest):,} bytes in {len(rest):,} smaller buffers"
        notes.append((rest[0][0], more))
    if graph.options.static and live and (gaps := peak - sum(size for _, size in live)) > 0:
        notes.append((live[0][0], f"and {gaps:,} bytes are padding, gaps or other threads' parts"))
    where = live[0][0] if live else Location(graph.program.name)
    return InputError(where, verdict, (*notes, *((where, hint) for hint in hints)))
