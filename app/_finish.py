"""From a checked plan to its buffer program, by the best of a few memory schedules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from insitu._report import Stopwatch
from insitu.analysis.cost.measure import measure
from insitu.analysis.memory import Policy, plan_memory
from insitu.analysis.memory.donors import donated_parameters
from insitu.analysis.memory.plan import ARENA_SLACK
from insitu.analysis.solve.planner import Checked
from insitu.analysis.solve.problem import Problem
from insitu.ir import Program
from insitu.rewrite.memory import apply_schedule
from insitu.rewrite.program import rewrite
from insitu.rules.cost import Cost, counted
from insitu.rules.model.plan import Plan
from insitu.rules.options import CRITERIA, Options


@dataclass(frozen=True)
class Finished:
    problem: Problem
    checked: Checked
    plan: Plan  # with its schedule
    program: Program

    @cached_property
    def cost(self) -> Cost:
        priced = predicted(self.problem, self.checked)
        copied, refilled = round(priced["copied"]), round(priced["refilled"])
        return replace(
            measure(self.program, self.problem.graph.options),
            copied=copied,
            refilled=refilled,
            copies=counted(priced["copies"]),
            rearranged=max(round(priced["moved"] - priced["traffic"]), 0),
        )


def unavoidable(problem: Problem) -> dict[str, float]:
    """What the ops cost that move data under every plan."""
    copied, copies, rearranged = problem.prices.always_moved
    own = {
        "traffic": 2 * copied,
        "moved": 2 * copied + rearranged,
        "copied": copied,
        "copies": copies,
    }
    return dict.fromkeys(CRITERIA, 0.0) | own


def predicted(problem: Problem, checked: Checked) -> dict[str, float]:
    """What the moves and the program's own copies cost, before any buffer is reused."""
    return {name: least + checked.charged[name] for name, least in unavoidable(problem).items()}


def finish(problem: Problem, checked: Checked, clock: Stopwatch, least: int = 0) -> Finished:
    """`least` is a peak that no schedule of these moves can beat."""
    graph, options = problem.graph, problem.graph.options
    with clock.phase("rewrite"):
        draft = rewrite(graph, checked.plan)
    parameters = donated_parameters(graph, problem.prices.frequencies.call_graph)
    donated = {function.get("sym_name"): list(row) for function, row in parameters.items()}

    def scheduled(policy: Policy) -> Finished:
        schedule = plan_memory(draft.program, draft.allocations, options, policy, donated)
        program = apply_schedule(draft.program, schedule)
        return Finished(problem, checked, replace(checked.plan, schedule=schedule), program)

    with clock.phase("memory"):
        policy = replace(Policy.of(options), packs=False, packs_all=False)
        best = scheduled(policy)
        if policy.keeps_peak and (graph.jumps or graph.calls or graph.loops):
            policy, best = _by_true_peak(scheduled, policy, best, max(least, _tolerated(options)))
        return _with_arenas(scheduled, policy, best) if options.arena else best


def _tolerated(options: Options) -> int:
    """The peak up to which fewer allocations matter more."""
    return (
        0
        if Policy.of(replace(options, memory_limit=None)).keeps_peak
        else options.memory_limit or 0
    )


def _by_true_peak(
    scheduled: Callable[[Policy], Finished], policy: Policy, first: Finished, enough: int
) -> tuple[Policy, Finished]:
    """Sharing goes by an estimate of the peak, which branches and carried buffers can mislead."""

    def rank(pair: tuple[Policy, Finished]) -> tuple[float, ...]:
        cost = pair[1].cost
        return max(cost.peak, enough), cost.allocs, cost.allocated

    tried = [(policy, first)]
    if first.plan.schedule.kept_in_loops:
        bolder = replace(policy, empties_loops=True)
        tried.append((bolder, scheduled(bolder)))
    for wary in (replace(policy, reuses=False), Policy(keeps_peak=True)):
        if min(map(rank, tried))[0] > enough and tried[-1][1].plan.schedule.dropped:
            tried.append((wary, scheduled(wary)))
    return min(tried, key=rank)


def _with_arenas(
    scheduled: Callable[[Policy], Finished], policy: Policy, plain: Finished
) -> Finished:
    """One arena if that keeps the peak, or else several smaller ones."""
    options = plain.problem.graph.options
    first = next((name for name in options.criteria if name in ("peak", "allocs")), "peak")
    most = inf if first == "allocs" else plain.cost.peak * ARENA_SLACK
    if options.memory_limit is not None:
        most = max(options.memory_limit, plain.cost.peak)
    for packs_all in (True, False):
        packed = scheduled(replace(policy, packs=True, packs_all=packs_all))
        if packed.cost.peak <= most:
            return packed
    return plain
