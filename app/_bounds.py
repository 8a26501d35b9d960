"""What a finished plan costs, what is proved of that, and the report that says so."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace

from insitu._finish import Finished, predicted, unavoidable
from insitu._pipeline import Solved, has_other_forms
from insitu._report import Report, Stopwatch
from insitu.analysis.memory import Policy
from insitu.analysis.solve.diagnosis import read_conflict
from insitu.analysis.solve.forms import literal_form_may_win
from insitu.analysis.solve.problem import Problem
from insitu.ir import Program
from insitu.rules.cost import Bounded, Cost, Standing, counted
from insitu.rules.model.graph import Offer
from insitu.rules.model.plan import Plan
from insitu.rules.options import CRITERIA

_SCHEDULED = ("peak", "allocated", "allocs")
_OWN = "cost"  # an experiment's own criterion
_RESTRICTING = "conflict(pinned,", "conflict(copy_forbidden,"


def report(solved: Solved, program: Program, plan: Plan, strategy: str, clock: Stopwatch) -> Report:
    problem, options = solved.problem, solved.problem.graph.options
    cost = (solved.finished or Finished(problem, solved.checked, plan, program)).cost
    standing = solved.standing or standing_of(solved, cost)
    if not solved.standing and has_other_forms(problem.names.written, options):
        # This form was chosen by its prices, and among those that keep the order of the ops.
        is_priced = options.criteria[0] not in _SCHEDULED and options.memory_limit is None
        covered = (is_priced or bool(problem.prices.own)) and "reorder" not in options.allow
        standing = standing.against([of_any_form(standing, problem, covered)])
    if not solved.standing and literal_form_may_win(problem, cost):
        standing = standing.against([of_any_form(standing, problem, 0)])
    return Report(
        strategy=strategy,
        moves=options.moves,
        allow=options.allow,
        objective=tuple(standing.criteria),
        rules=tuple(os.fspath(path) for path in options.rules),
        without_exemptions=options.without_exemptions,
        restrictions=_restrictions(problem),
        status=standing.status,
        proved=standing.proved,
        cost=cost,
        lower_bound=_of_all_plans(standing, problem, cost),
        lower_bound_among_ties={n: b.bound for n, b in standing.criteria.items() if n != _OWN},
        moves_chosen=_moves_chosen(solved, plan),
        seconds=clock.seconds,
        buffers=plan.schedule.buffers,
    )


def standing_of(solved: Solved, cost: Cost) -> Standing:
    """Among the plans of one form. After a criterion that is not proved, only floors are known."""
    problem, outcome = solved.problem, solved.outcome
    floors, criteria = unavoidable(problem), {}
    is_exact = outcome.cost[0] == outcome.bound[0]  # as few pinned tensors moved as can be
    if problem.prices.own:
        criteria[_OWN] = Bounded(outcome.cost[1], outcome.bound[1] * is_exact)
        is_exact &= criteria[_OWN].is_proved
    for name in problem.graph.options.criteria:
        bound = max(_bound(solved, name, cost) * is_exact, floors[name])
        criteria[name] = Bounded(cost[name], min(_in_units(name, bound), cost[name]))
        is_exact &= criteria[name].is_proved
    return Standing(criteria)


def of_any_form(own: Standing, problem: Problem, covered: int) -> Standing:
    """What holds for forms that were not solved, if those are no better in the first criteria."""
    from insitu.analysis.order.floor import least_held

    floors = unavoidable(problem)
    floors["peak"] = floors["allocated"] = least_held(problem.graph, problem.prices)
    criteria = dict(own.criteria)
    for name, found in list(criteria.items())[covered:]:
        criteria[name] = replace(found, bound=min(_in_units(name, floors.get(name, 0)), found.cost))
    return Standing(criteria)


def _bound(solved: Solved, name: str, cost: Cost) -> float:
    problem, outcome = solved.problem, solved.outcome
    graph, prices = problem.graph, problem.prices
    if not graph.nodes:
        return cost[name]
    is_priced = Policy.of(graph.options) == Policy()  # no schedule changes what is allocated
    if name in _SCHEDULED and (name == "peak" or not is_priced):
        return solved.bounds.get(name, 0)
    stage = prices.stages.index(name)
    if not (is_priced or solved.bounds or set(_SCHEDULED).isdisjoint(prices.stages[:stage])):
        return 0  # the prices put first what only a schedule can tell
    least = unavoidable(problem)[name] + prices.amount(stage, outcome.bound[stage])
    if outcome.bound[stage] == outcome.cost[stage]:  # exact, where weights are rounded
        is_same = _in_units(name, predicted(problem, solved.checked)[name]) == cost[name]
        least = cost[name] if is_same or name not in _SCHEDULED else least
    # Each move that a cap kept from being offered might have saved one copy.
    copies = (prices.of(n).by_criterion(Offer("fresh", None, n)) for n in graph.dropped_offers)
    return least - sum(copy[name] for copy in copies)


def _in_units(name: str, amount: float) -> float:
    return counted(amount) if name in ("copies", "allocs") else round(amount)


def _of_all_plans(standing: Standing, problem: Problem, cost: Cost) -> dict[str, float]:
    """The first criterion's bound, and what follows from that for the others."""
    bounds, (first, found) = unavoidable(problem), next(iter(standing.criteria.items()))
    if first != _OWN:
        bounds[first] = found.bound
    if "refill" not in problem.graph.options.moves:
        bounds["copied"] = max(bounds["copied"], bounds["traffic"] // 2)
    bounds["traffic"] = max(bounds["traffic"], 2 * bounds["copied"])
    bounds["moved"] = max(bounds["moved"], bounds["traffic"])
    return {name: min(_in_units(name, bounds[name]), cost[name]) for name in CRITERIA}


def _restrictions(problem: Problem) -> tuple[str, ...]:
    """The sites that an experiment has pinned, or kept from being copied into."""
    names = (n for n, _ in problem.conflicts if n.startswith(_RESTRICTING))
    found = (read_conflict(problem.graph, name) for name in names)
    return tuple(f"{problem.names.place(c.node)}: {c.rule}" for c in found if c.node)


def _moves_chosen(solved: Solved, plan: Plan) -> dict[str, int]:
    graph, schedule = solved.problem.graph, plan.schedule
    made = [move for site, move in solved.outcome.moves.items() if site not in plan.unused]
    counts = Counter(move.kind for move in made)
    counts["refill"] = sum(move.refill is not None for move in made)
    counts["reuse"], counts["rotate"] = schedule.reused, schedule.rotated
    if "disjoint" in graph.options.moves:
        answers = solved.problem.facts.windows.answers
        counts["disjoint"] = sum(found for key, found in answers.items() if key[0] == "apart")
    liberties = (name for name in graph.options.allow if name != "reorder")
    chosen = {name: counts[name] for name in (*graph.options.moves, *liberties)}
    return chosen | {"reorder": solved.reordered} if "reorder" in graph.options.allow else chosen
