"""The steps from a tensor program to a buffer program, for the commands to put together."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf

from insitu._finish import Finished, finish
from insitu._peak import lower_memory, too_high
from insitu._plugins import load_plugins
from insitu._report import Stopwatch
from insitu.analysis.cost.prices import CostFunction
from insitu.analysis.memory.policy import scheduled_criteria
from insitu.analysis.solve.forms import pose_cheaper_form
from insitu.analysis.solve.planner import Checked, Order, OwnRules, build_graph, check, pose, solve
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome, Progress
from insitu.ir import InputError, Program
from insitu.rules.cost import Standing
from insitu.rules.ground.relations import public_program
from insitu.rules.model.naming import Names
from insitu.rules.model.plan import Plan
from insitu.rules.moves.pad_hoisting import hoist_pads
from insitu.rules.options import Options


@dataclass(frozen=True, slots=True)
class Solved:
    problem: Problem
    outcome: Outcome
    checked: Checked
    finished: Finished | None = None  # if the plan was carried out to learn its cost
    bounds: Mapping[str, int] = field(default_factory=dict)  # from the search over schedules
    standing: Standing | None = None  # if the program's other forms were solved too
    reordered: int = 0  # the ops that have moved


def poser(
    program: Program,
    options: Options,
    clock: Stopwatch,
    *,
    cost: Callable[[Names], CostFunction] | None = None,
    every_move: bool = False,
    may_cut_short: bool = False,
) -> Callable[[Program], Problem]:
    """Poses any form of the program.

    Unless `every_move`, sites leave out the moves that insitu's own rules and costs rule out.
    """
    registry, rules = load_plugins(options.plugins), _own_rules(options)
    deadline = time.monotonic() + options.time_limit if options.has_time_limit else inf

    def pose_form(form: Program) -> Problem:
        with clock.phase("describe"):
            graph = build_graph(form, options, registry, prune=not (every_move or rules))
        with clock.phase("ground"):
            priced = cost(Names(graph, program)) if cost else None
            until = deadline if may_cut_short else None
            return pose(graph, cost=priced, rules=rules, written=program, deadline=until)

    return pose_form


def pose_problem(
    program: Program,
    options: Options,
    clock: Stopwatch,
    *,
    cost: Callable[[Names], CostFunction] | None = None,
    every_move: bool = False,
) -> Problem:
    """One form, with its ops in their own order, for those who speak of its sites."""
    pose_form = poser(program, options, clock, cost=cost, every_move=every_move)
    return pose_cheaper_form(program, options, pose_form)


def has_other_forms(program: Program, options: Options) -> bool:
    return "reorder" in options.allow or hoist_pads(program, options) is not None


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


def solve_form(
    problem: Problem,
    strategy: str,
    clock: Stopwatch,
    progress: Progress | None = None,
    order: Order | None = None,
    *,
    briefly: bool = False,
) -> Solved:
    """The plan may exceed the memory limit. Only the optimal strategy searches over schedules."""
    graph, deadline = problem.graph, time.monotonic() + problem.time_limit
    with clock.phase("search"):
        outcome = solve(problem, strategy, order=order, progress=progress)
    is_open = strategy == "optimal" and graph.nodes and not outcome.was_interrupted
    if is_open and scheduled_criteria(graph.options):
        with clock.phase("peak"):
            lowest, finished = lower_memory(problem, outcome, deadline, briefly=briefly)
        return Solved(problem, lowest.outcome, finished.checked, finished, lowest.bounds)
    with clock.phase("check"):
        solved = Solved(problem, outcome, check(problem, outcome.moves))
    return _or_less_eager(solved, clock, deadline) if is_open else solved


def _or_less_eager(solved: Solved, clock: Stopwatch, deadline: float) -> Solved:
    """The search prices allocations before reuse, where a temporary may have cost nothing."""
    problem, options = solved.problem, solved.problem.graph.options
    is_guess = "reuse" in options.moves and "allocated" in options.criteria
    is_eager = any(move.is_eager for move in solved.outcome.moves.values())
    if not is_guess or not is_eager or problem.prices.own:
        return solved
    banned = [(atom,) for move, atom in problem.move_atoms.items() if move.is_eager]
    try:
        with clock.phase("search"):
            left = max(deadline - time.monotonic(), 0)
            found = solve(problem.within(left), "optimal", banned=banned)
    except InputError:
        return solved
    outcome = replace(solved.outcome, moves=found.moves, cost=found.cost)
    both = solved, Solved(problem, outcome, check(problem, outcome.moves))
    done = (replace(each, finished=finish(problem, each.checked, clock)) for each in both)
    return min(done, key=rank_of)


def rank_of(solved: Solved) -> tuple[float, ...]:
    """Of a plan that has been carried out. The lower, the better."""
    assert solved.finished
    cost, options = solved.finished.cost, solved.problem.graph.options
    fits = options.memory_limit is None or cost.peak <= options.memory_limit
    pins_moved = solved.outcome.cost[0]
    return 0 if fits else cost.peak, pins_moved, *(cost[name] for name in options.criteria)


def solve_problem(
    problem: Problem,
    strategy: str,
    clock: Stopwatch,
    progress: Progress | None = None,
    order: Order | None = None,
) -> Solved:
    """Raises InputError if no plan is legal, or none fits the memory limit."""
    solved, limit = (
        solve_form(problem, strategy, clock, progress, order),
        problem.graph.options.memory_limit,
    )
    if limit is None:
        return solved
    finished = solved.finished or finish(problem, solved.checked, clock)
    if finished.cost.peak > limit:
        is_alone = not has_other_forms(problem.names.written, problem.graph.options)
        is_alone &= not problem.graph.extensions
        bound = solved.bounds.get("peak", 0) if problem.graph.nodes else finished.cost.peak
        raise too_high(finished, bound * is_alone)
    return replace(solved, finished=finished)


def carry_out(solved: Solved, clock: Stopwatch) -> tuple[Program, Plan]:
    """The buffer program, and the plan with its memory schedule."""
    finished = solved.finished or finish(solved.problem, solved.checked, clock)
    return finished.program, finished.plan
