"""Chooses the moves of one problem by their prices, with a strategy or in a user's order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from insitu.analysis.budget import Budget, OutOfSteps
from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.circuit import Body
from insitu.analysis.solve.exact import LONG_STAGES
from insitu.analysis.solve.greedy import visiting_order
from insitu.analysis.solve.parts import Parts, split
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.propagation import Contradiction
from insitu.analysis.solve.search import Outcome, Progress, Search
from insitu.ir import InputError, Location
from insitu.ir.program import is_function
from insitu.rules.model.graph import Node


class NoPlanFound(InputError):
    """A legal plan may yet exist."""


def solve(
    problem: Problem,
    strategy: str,
    budget: Budget,
    *,
    order: Sequence[Node] | None = None,
    banned: Sequence[Body] = (),
    progress: Progress | None = None,
) -> Outcome:
    """Raises InputError if no plan is legal."""

    def search(posed: Problem) -> Outcome:
        found = Search(posed, parts_of(posed, banned), budget, progress)
        if order is not None:
            return found.greedy(order)
        if strategy == "optimal":
            return found.optimal()
        return found.greedy(greedy_order(posed, strategy))

    try:
        try:
            outcome = search(problem)
        except KeyboardInterrupt:  # before there was any plan
            budget.interrupt()
            outcome = search(problem)
        relaxed, bound = problem.relaxed(), problem.prices.zero
        if relaxed is problem and not problem.is_cut_short:
            return outcome
        # The search has not seen every legal plan, so its own bound does not hold.
        if not problem.is_cut_short and any(outcome.bound[:LONG_STAGES]):
            bound = search(relaxed).bound
        return replace(outcome, bound=_among_ties(outcome.cost, bound))
    except Contradiction:
        if not problem.is_cut_short:
            from insitu.analysis.solve.no_plan import no_plan

            raise no_plan(problem) from None
    except OutOfSteps:
        pass
    if budget.was_interrupted:
        raise KeyboardInterrupt
    flag = "--time-limit" if budget.cut_short_by else "--effort"
    raise NoPlanFound(
        Location(problem.graph.program.name), f"no legal plan was found: raise {flag}"
    )


def _among_ties(cost: Vector, bound: Vector) -> Vector:
    """A stage's bound says nothing of a plan that is not at the bounds of the stages before."""
    return tuple(least if cost[:n] == bound[:n] else 0 for n, least in enumerate(bound))


def greedy_order(problem: Problem, strategy: str) -> list[Node]:
    sites = problem.sites
    if strategy == "copy-before-write":
        sites = [site for site in sites if not site.is_written]
    return visiting_order(problem.graph, sites, strategy)


def parts_of(problem: Problem, banned: Sequence[Body] = (), watched: Sequence[Body] = ()) -> Parts:
    return split(problem, [*banned, *problem.withheld, *unanalysed(problem)], watched)


def unanalysed(problem: Problem) -> list[Body]:
    """In the functions that the user has filtered out, every write goes to a new buffer."""
    names = problem.graph.options.no_analysis_func_filter
    functions = (op for op in problem.graph.signatures if is_function(op))
    ops = {inner for op in functions if op.get("sym_name") in names for inner in op.walk()}
    sites = (site for site in problem.sites if site.op in ops and site.is_written)
    return [(problem.move_atoms[move],) for site in sites for move in site.moves if move.parent]
