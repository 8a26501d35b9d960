"""The steps from a tensor program to a buffer program, for the commands to put together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from insitu._peak import Finished, lower_peak, minds_peak
from insitu._plugins import load_plugins
from insitu._report import Stopwatch
from insitu.analysis.cost.prices import CostFunction
from insitu.analysis.memory import plan_memory
from insitu.analysis.solve.forms import pose_cheaper_form
from insitu.analysis.solve.planner import Checked, Order, OwnRules, build_graph, check, pose, solve
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome, Progress
from insitu.ir import Program
from insitu.rewrite.memory import apply_schedule
from insitu.rewrite.program import rewrite
from insitu.rules.ground.relations import public_program
from insitu.rules.model.naming import Names
from insitu.rules.model.plan import Plan
from insitu.rules.options import Options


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
    """Unless `every_move`, sites leave out the moves that insitu's own rules and costs rule out."""
    registry, rules = load_plugins(options.plugins), _own_rules(options)

    def pose_form(form: Program) -> Problem:
        with clock.phase("describe"):
            graph = build_graph(form, options, registry, prune=not (every_move or rules))
        with clock.phase("ground"):
            priced = cost(Names(graph, program)) if cost else None
            return pose(graph, cost=priced, rules=rules, written=program)

    return pose_cheaper_form(program, options, pose_form)


def _own_rules(options: Options) -> OwnRules | None:
    if not options.rules:
        return None
    from insitu.analysis.explain.wording import RULES
    from insitu.rules.ground.rule_files import read_rules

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
