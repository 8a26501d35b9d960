"""The peak and traffic of every legal plan of a small program, found with no search at all."""

from itertools import product
from math import prod

from insitu.analysis.cost.measure import measure
from insitu.analysis.memory import Policy, plan_memory
from insitu.analysis.solve.planner import build_graph, check, pose
from insitu.ir import InputError
from insitu.rewrite.memory import apply_schedule
from insitu.rewrite.program import rewrite
from insitu.rules.registry import Registry


def every_plan(program, options, most):
    """Pairs of peak and traffic, or None if there are more than `most` choices of moves."""
    problem = pose(build_graph(program, options, Registry(), prune=False))
    if prod(len(site.moves) for site in problem.sites) > most:
        return None
    found = []
    for choice in product(*(site.moves for site in problem.sites)):
        moves = dict(zip(problem.sites, choice, strict=True))
        try:
            checked = check(problem, moves)
        except InputError:
            continue
        displaced = sum(bool(site.pin) and move.kind != "inplace" for site, move in moves.items())
        found.append((displaced, _peak(problem, checked.plan), _traffic(problem, checked.charges)))
    fewest = min(found)[0]
    return {(peak, traffic) for displaced, peak, traffic in found if displaced == fewest}


def _peak(problem, plan):
    draft, options = rewrite(problem.graph, plan), problem.graph.options
    schedules = (
        plan_memory(draft.program, draft.allocations, options, None if shares else Policy())
        for shares in (True, False)
    )
    return min(measure(apply_schedule(draft.program, s), options).peak for s in schedules)


def _traffic(problem, charges):
    prices = (problem.prices.of(charge.node).by_criterion(charge.move) for charge in charges)
    return round(sum(price["traffic"] for price in prices))
