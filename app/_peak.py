"""The search for the criteria that rest on the memory schedule, and `--memory-limit`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from insitu._finish import Finished, finish
from insitu._report import Stopwatch
from insitu.analysis.cost.measure import live_at_peak
from insitu.analysis.solve.planner import check
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome
from insitu.ir import InputError, Location
from insitu.rules.cost import Cost

if TYPE_CHECKING:
    from insitu.analysis.peak.queries import Moves
    from insitu.analysis.peak.search import Lowest

_MOST_LISTED = 20  # buffers in an error
_MOST_KEPT = 3  # finished programs, of which the search will want one back


def lower_memory(
    problem: Problem, base: Outcome, deadline: float, *, briefly: bool
) -> tuple[Lowest, Finished]:
    from insitu.analysis.peak.search import MemorySearch  # most runs never need it

    latest: list[tuple[Moves, Finished]] = []

    def finished(moves: Moves, least: int) -> Finished:
        found = next((done for known, done in latest if known is moves), None)
        found = found or finish(problem, check(problem, moves), Stopwatch(), least)
        latest[:] = [*latest[1 - _MOST_KEPT :], (moves, found)]
        return found

    def measure(moves: Moves, least: int) -> Cost:
        return finished(moves, least).cost

    lowest = MemorySearch(problem, base, measure, deadline, briefly=briefly).run()
    return lowest, finished(lowest.outcome.moves, 0)


def too_high(finished: Finished, bound: int) -> InputError:
    """The error for the lowest plan, if that exceeds the memory limit."""
    graph, peak = finished.problem.graph, finished.cost.peak
    limit = graph.options.memory_limit or 0
    if bound >= peak:
        verdict = f"no plan fits in {limit:,} bytes: the lowest peak is {peak:,} (proved)"
    else:
        verdict = "no plan fits" if bound > limit else "found no plan that fits"
        verdict += f" in {limit:,} bytes: the lowest peak found is {peak:,}"
        verdict += f" (not proved; none is below {bound:,})"
    if not graph.options.dealloc:
        verdict += "; nothing is freed without --dealloc"
    live = live_at_peak(finished.program, graph.options)
    notes = [(where, f"{size:,} bytes are live at the peak") for where, size in live[:_MOST_LISTED]]
    if rest := live[_MOST_LISTED:]:
        more = f"and {sum(size for _, size in rest):,} bytes in {len(rest):,} smaller buffers"
        notes.append((rest[0][0], more))
    where = live[0][0] if live else Location(graph.program.name)
    return InputError(where, verdict, tuple(notes))
