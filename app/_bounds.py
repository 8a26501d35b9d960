"""What a finished plan costs, what is proved of that, and the report that says so."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace

from insitu._pipeline import Solved
from insitu._report import Report, Stopwatch
from insitu.analysis.cost.measure import measure, written_copies
from insitu.analysis.solve.diagnosis import read_conflict
from insitu.analysis.solve.problem import Problem
from insitu.ir import Program
from insitu.rules.cost import Cost
from insitu.rules.model.plan import Plan
from insitu.rules.options import CRITERIA, MOVES

_PRICED_EXACTLY = ("traffic", "copied", "refilled", "copies")  # the memory schedule adds to none
_RESTRICTING = "conflict(pinned,", "conflict(copy_forbidden,"


def predicted(solved: Solved) -> dict[str, int]:
    """What the moves and the program's own copies cost, before any buffer is reused."""
    copied, copies = written_copies(solved.problem.graph.program, solved.problem.prices.frequencies)
    totals = dict.fromkeys(CRITERIA, 0.0) | {
        "traffic": 2 * copied,
        "copied": copied,
        "copies": copies,
    }
    for charge in solved.checked.charges:
        for name, amount in solved.problem.prices.of(charge.node).by_criterion(charge.move).items():
            totals[name] += amount
    return {name: round(amount) for name, amount in totals.items()}


def report(solved: Solved, program: Program, plan: Plan, strategy: str, clock: Stopwatch) -> Report:
    options, moved = solved.problem.graph.options, predicted(solved)
    cost = replace(
        measure(program, options),
        copied=moved["copied"],
        refilled=moved["refilled"],
        copies=moved["copies"],
    )
    bounds = _lower_bounds(solved, cost, moved)
    first = options.criteria[0]
    is_proved = (first == "peak" or solved.outcome.is_proved) and bounds[first] == cost[first]
    if own := solved.problem.prices.own:
        is_proved = solved.outcome.is_proved
    return Report(
        strategy=strategy,
        moves=options.moves,
        objective=("cost", *options.criteria) if own else options.criteria,
        rules=tuple(os.fspath(path) for path in options.rules),
        without_exemptions=options.without_exemptions,
        restrictions=_restrictions(solved.problem),
        status="optimal" if is_proved else "feasible",
        cost=cost,
        lower_bound=bounds,
        moves_chosen=_moves_chosen(solved, plan),
        seconds=clock.seconds,
        buffers=plan.schedule.buffers,
    )


def _restrictions(problem: Problem) -> tuple[str, ...]:
    """The sites that an experiment has pinned, or kept from being copied into."""
    names = (n for n, _ in problem.conflicts if n.startswith(_RESTRICTING))
    found = (read_conflict(problem.graph, name) for name in names)
    return tuple(f"{problem.names.place(c.node)}: {c.rule}" for c in found if c.node)


def _lower_bounds(solved: Solved, cost: Cost, moved: dict[str, int]) -> dict[str, int]:
    prices, outcome = solved.problem.prices, solved.outcome
    may_share = "reuse" in solved.problem.graph.options.moves
    bounds = dict.fromkeys(CRITERIA, 0) | {"peak": solved.peak_bound}
    for stage, name in enumerate(prices.stages):
        if name in _PRICED_EXACTLY or (
            name in bounds and not may_share and cost[name] == moved[name]
        ):
            is_tight = outcome.bound[stage] == outcome.cost[stage]
            least = int(prices.amount(stage, outcome.bound[stage]))
            bounds[name] = cost[name] if is_tight else min(least, cost[name])
    if not cost.refilled and "refill" not in solved.problem.graph.options.moves:
        bounds["copied"] = max(bounds["copied"], bounds["traffic"] // 2)
    return bounds


def _moves_chosen(solved: Solved, plan: Plan) -> dict[str, int]:
    graph, schedule = solved.problem.graph, plan.schedule
    made = [move for site, move in solved.outcome.moves.items() if site not in plan.unused]
    counts = Counter(move.kind for move in made)
    counts["refill"] = sum(move.refill is not None for move in made)
    counts["reuse"], counts["rotate"] = schedule.reused, schedule.rotated
    if "disjoint" in graph.options.moves:
        answers = solved.problem.facts.windows.answers
        counts["disjoint"] = sum(found for key, found in answers.items() if key[0] == "apart")
    return {name: counts[name] for name in MOVES if name in graph.options.moves}
