"""Carries plans out to learn their true peaks, for `--objective peak` and `--memory-limit`."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from insitu.analysis.cost.measure import live_at_peak, measure
from insitu.analysis.memory import Policy, plan_memory
from insitu.analysis.peak.queries import Moves
from insitu.analysis.peak.search import Lowest, PeakSearch
from insitu.analysis.solve.planner import Checked, check, parts_of
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome
from insitu.ir import InputError, Location, Program
from insitu.rewrite.memory import apply_schedule
from insitu.rewrite.program import Draft, rewrite
from insitu.rules.model.plan import Plan
from insitu.rules.options import Options

_MOST_LISTED = 20  # buffers in an error


@dataclass(frozen=True, slots=True)
class Finished:
    checked: Checked
    plan: Plan  # with its schedule
    program: Program
    peak: int


def minds_peak(options: Options) -> bool:
    return "peak" in options.criteria or options.memory_limit is not None


def lower_peak(
    problem: Problem, base: Outcome, strategy: str, seconds: float
) -> tuple[Lowest, Finished]:
    """Only the optimal strategy searches. Raises InputError if nothing fits the memory limit."""
    trials = _Trials(problem)
    if strategy == "optimal" and problem.graph.nodes and not base.was_interrupted:
        parts, deadline = partial(parts_of, problem), time.monotonic() + seconds
        lowest = PeakSearch(problem, parts, base, trials.peak, deadline).run()
    else:
        peak = trials.peak(base.moves, 0)
        lowest = Lowest(base, peak, 0 if problem.graph.nodes else peak)
    finished = trials.carry_out(lowest.outcome.moves, lowest.peak)
    limit = problem.graph.options.memory_limit
    if limit is not None and lowest.peak > limit:
        raise _too_high(problem, lowest, finished.program, limit)
    return lowest, finished


class _Trials:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._options = problem, problem.graph.options
        self._latest: list[tuple[Moves, Finished]] = []

    def peak(self, moves: Moves, least: int) -> int:
        return self.carry_out(moves, least).peak

    def carry_out(self, moves: Moves, least: int) -> Finished:
        """`least` is a peak that no schedule of these moves can beat."""
        for known, found in self._latest:
            if known is moves:
                return found
        checked = check(self._problem, moves)
        draft = rewrite(self._problem.graph, checked.plan)
        found = self._schedule(checked, draft, shares=True)
        # Sharing goes by an estimate of the peak, which branches and carried buffers can mislead.
        if found.peak > max(least, self._tolerated()) and found.plan.schedule.dropped:
            apart = self._schedule(checked, draft, shares=False)
            found = apart if apart.peak < found.peak else found
        self._latest = [*self._latest[-2:], (moves, found)]
        return found

    def _tolerated(self) -> float:
        """The peak up to which fewer allocations matter more."""
        options = self._options
        first = next((name for name in options.criteria if name in ("peak", "allocated")), None)
        if options.dealloc and first == "peak":
            return 0
        return options.memory_limit if options.dealloc and options.memory_limit else inf

    def _schedule(self, checked: Checked, draft: Draft, *, shares: bool) -> Finished:
        schedule = plan_memory(
            draft.program,
            draft.allocations,
            self._options,
            None if shares else Policy(packs=self._options.arena, packs_all=self._options.arena),
        )
        program = apply_schedule(draft.program, schedule)
        peak = measure(program, self._options).peak
        return Finished(checked, replace(checked.plan, schedule=schedule), program, peak)


def _too_high(problem: Problem, lowest: Lowest, program: Program, limit: int) -> InputError:
    options = problem.graph.options
    if lowest.bound >= lowest.peak:
        verdict = f"no plan fits in {limit:,} bytes: the lowest peak is {lowest.peak:,} (proved)"
    else:
        verdict = "no plan fits" if lowest.bound > limit else "found no plan that fits"
        verdict += f" in {limit:,} bytes: the lowest peak found is {lowest.peak:,}"
        verdict += f" (not proved; none is below {lowest.bound:,})"
    if not options.dealloc:
        verdict += "; nothing is freed without --dealloc"
    live = live_at_peak(program, options)
    notes = [(where, f"{size:,} bytes are live at the peak") for where, size in live[:_MOST_LISTED]]
    if rest := live[_MOST_LISTED:]:
        more = f"and {sum(size for _, size in rest):,} bytes in {len(rest):,} smaller buffers"
        notes.append((rest[0][0], more))
    where = live[0][0] if live else Location(problem.graph.program.name)
    return InputError(where, verdict, tuple(notes))
