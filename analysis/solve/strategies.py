"""Chooses the moves of one problem by their prices, with a built-in strategy or a user's."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.analysis.budget import Budget, OutOfSteps
from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.assignment import Decide, built_in
from insitu.analysis.solve.circuit import Body
from insitu.analysis.solve.exact import LONG_STAGES
from insitu.analysis.solve.parts import Parts, split
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.propagation import Contradiction
from insitu.analysis.solve.search import Outcome, Progress, Search
from insitu.ir import InputError, Location
from insitu.ir.program import is_function


class NoPlanFound(InputError):
    """A legal plan may yet exist."""


def solve(
    problem: Problem,
    strategy: str,
    budget: Budget,
    *,
    decide: Decide | None = None,
    banned: Sequence[Body] = (),
    progress: Progress | None = None,
) -> Outcome:
    """Raises InputError if no plan is legal."""

    def search(posed: Problem) -> Outcome:
        found = Search(posed, parts_of(posed, banned), budget, progress)
        if strategy == "optimal":
            return found.optimal()
        if posed is not problem:  # only its bound is wanted, which no greedy strategy changes
            return found.by(built_in("top-down"))
        return found.by(decide or built_in(strategy))

    try:
        try:
            outcome = search(problem)
        except KeyboardInterrupt:  # before there was any plan
            if decide:  # which would not heed the budget
                raise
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


def parts_of(problem: Problem, banned: Sequence[Body] = (), watched: Sequence[Body] = ()) -> Parts:
    return split(problem, [*banned, *problem.withheld, *unanalysed(problem)], watched)


def unanalysed(problem: Problem) -> list[Body]:
    """In the functions that the user has filtered out, every write goes to a new buffer."""
    names = problem.graph.options.no_analysis_func_filter
    functions = (op for op in problem.graph.signatures if is_function(op))
    ops = {inner for op in functions if op.get("sym_name") in names for inner in op.walk()}
    sites = (site for site in problem.sites if site.op in ops and site.is_written)
    return [(problem.move_atoms[move],) for site in sites for move in site.moves if move.parent]
