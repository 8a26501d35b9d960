"""The steps from a tensor program to a buffer program, for the commands to put together."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from insitu._peak import Finished, lower_peak, minds_peak
from insitu._plugins import load_plugins
from insitu._report import Report, Stopwatch
from insitu.analysis.diagnosis import read_conflict
from insitu.analysis.forms import pose_cheaper_form
from insitu.analysis.measure import measure, written_copies
from insitu.analysis.memory import plan_memory
from insitu.analysis.planner import Checked, Order, OwnRules, build_graph, check, pose, solve
from insitu.analysis.prices import CostFunction
from insitu.analysis.problem import Problem
from insitu.analysis.search import Outcome, Progress
from insitu.analysis.shortcut import pose_free_plan
from insitu.ir import Program
from insitu.rewrite.memory import apply_schedule
from insitu.rewrite.program import rewrite
from insitu.rules.cost import Cost
from insitu.rules.naming import Names
from insitu.rules.options import CRITERIA, MOVES, Options
from insitu.rules.plan import Plan
from insitu.rules.relations import public_program

_PRICED_EXACTLY = ("traffic", "copied", "refilled", "copies")  # the memory schedule adds to none
_RESTRICTING = "conflict(pinned,", "conflict(copy_forbidden,"


@dataclass(frozen=True, slots=True)
class Solved:
    problem: Problem
    outcome: Outcome
    checked: Checked
    finished: Finished | None = None  # if the plan was carried out to learn its peak
    peak_bound: int = 0


def pose_problem(
    program: Program,
    options: Options,
    clock: Stopwatch,
    *,
    cost: Callable[[Names], CostFunction] | None = None,
    every_move: bool = False,
    optimum_only: bool = False,
) -> Problem:
    """Unless `every_move`, sites leave out the moves that insitu's own rules and costs rule out.

    With `optimum_only`, the problem may hold no plan but the optimal one.
    """
    registry, rules = load_plugins(options.plugins), _own_rules(options)

    def pose_form(form: Program) -> Problem:
        with clock.phase("describe"):
            graph = build_graph(form, options, registry, prune=not (every_move or rules))
        with clock.phase("ground"):
            may_narrow = optimum_only and not (rules or cost or minds_peak(options))
            if may_narrow and (free := pose_free_plan(graph, partial(pose, written=program))):
                return free
            priced = cost(Names(graph, program)) if cost else None
            return pose(graph, cost=priced, rules=rules, written=program)

    return pose_cheaper_form(program, options, pose_form)


def _own_rules(options: Options) -> OwnRules | None:
    if not options.rules:
        return None
    from insitu.analysis.wording import RULES
    from insitu.rules.rule_files import read_rules

    text = read_rules(options.rules, RULES)
    return lambda facts, names, size: f"{public_program(facts, names, size)}\n{text}"


def rests_on_peak(options: Options) -> bool:
    """True if the first criterion's optimum cannot be told from the moves' prices."""
    return options.criteria[0] == "peak" or options.memory_limit is not None


def main_criterion(problem: Problem) -> str:
    return "cost" if problem.prices.own else problem.prices.criteria[0]


def with_every_move(problem: Problem) -> Problem:
    """For a problem that was posed without `every_move`. Its tensors keep their numbers."""
    old = problem.graph
    if old.options.rules:
        return problem
    graph = build_graph(old.program, old.options, old.registry, prune=False)
    return pose(graph, written=problem.names.written)


def solve_problem(
    problem: Problem,
    strategy: str,
    clock: Stopwatch,
    progress: Progress | None = None,
    order: Order | None = None,
) -> Solved:
    with clock.phase("search"):
        outcome = solve(problem, strategy, order=order, progress=progress)
    if minds_peak(problem.graph.options):
        with clock.phase("peak"):
            seconds = problem.graph.options.time_limit - clock.seconds["search"]
            lowest, finished = lower_peak(problem, outcome, strategy, seconds)
        return Solved(problem, lowest.outcome, finished.checked, finished, lowest.bound)
    with clock.phase("check"):
        return Solved(problem, outcome, check(problem, outcome.moves))


def carry_out(solved: Solved, clock: Stopwatch) -> tuple[Program, Plan]:
    """The buffer program, and the plan with its memory schedule."""
    if solved.finished:
        return solved.finished.program, solved.finished.plan
    graph, plan = solved.problem.graph, solved.checked.plan
    with clock.phase("rewrite"):
        draft = rewrite(graph, plan)
    with clock.phase("memory"):
        plan = replace(plan, schedule=plan_memory(draft.program, draft.allocations, graph.options))
        return apply_schedule(draft.program, plan.schedule), plan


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
