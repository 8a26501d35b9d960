"""The stages for one form: choose the moves, check them, rewrite, schedule and measure."""

from __future__ import annotations

from collections.abc import Mapping
from math import floor

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.bounds import OWN, PINS, TRAFFIC_ROUNDING, Bounds, as_reported, ranked_by
from insitu.analysis.budget import Budget, Work
from insitu.analysis.cost.prices import MAIN
from insitu.analysis.memory.finish import Finished, finish
from insitu.analysis.memory.policy import scheduled_criteria
from insitu.analysis.solve.assignment import Decide
from insitu.analysis.solve.check import check
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome, Progress
from insitu.analysis.solve.strategies import solve
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError
from insitu.rules.options import SCHEDULED


class Settled(Struct, frozen=True):
    """A form's plan, which may exceed the memory limit, with bounds on all the form's plans."""

    finished: Finished
    outcome: Outcome
    bounds: Bounds = Bounds()

    @property
    def names(self) -> tuple[str, ...]:
        problem = self.finished.problem
        return ranked_by(problem.graph.options, has_own_cost=bool(problem.prices.own))

    @property
    def costs(self) -> tuple[float, ...]:
        weights = {PINS: self.outcome.cost[0], OWN: self.finished.amount(self.outcome.cost[MAIN])}
        return tuple(weights[n] if n in weights else self.finished.cost[n] for n in self.names)

    @property
    def fits(self) -> bool:
        limit = self.finished.problem.graph.options.memory_limit
        return limit is None or self.finished.cost.peak <= limit

    @property
    def rank(self) -> tuple[float, ...]:
        """The lower, the better."""
        return 0 if self.fits else self.finished.cost.peak, *self.costs


def settle(
    problem: Problem,
    strategy: str,
    budget: Budget,
    clock: Stopwatch,
    *,
    floors: Mapping[str, float] | None = None,
    work: Work = Work.MEMORY,
    decide: Decide | None = None,
    progress: Progress | None = None,
) -> Settled:
    """Only the optimal strategy searches over schedules. It stops at the `floors`."""
    graph = problem.graph
    with clock.phase("search"):
        outcome = solve(problem, strategy, budget, decide=decide, progress=progress)
    is_open = strategy == "optimal" and bool(graph.nodes) and not problem.is_cut_short
    if is_open and scheduled_criteria(graph.options):
        from insitu.analysis.memory.bounds.search import MemorySearch  # most runs never need it

        with clock.phase("peak"):
            lowest = MemorySearch(problem, outcome, floors or {}, budget).run(work)
        found = _bounded(Settled(lowest.finished, lowest.outcome), lowest.bounds)
        return replace(found, bounds=found.bounds.raised({"peak": lowest.least_peak}))
    found = carried_out(problem, outcome, clock)
    return _or_less_eager(found, budget, clock) if is_open else found


def carried_out(problem: Problem, outcome: Outcome, clock: Stopwatch) -> Settled:
    with clock.phase("check"):
        checked = check(problem, outcome.moves)
    return _bounded(Settled(finish(problem, checked, clock), outcome), {})


def _or_less_eager(first: Settled, budget: Budget, clock: Stopwatch) -> Settled:
    """The search prices allocations before reuse, where a temporary may have cost nothing."""
    problem, options = first.finished.problem, first.finished.problem.graph.options
    is_guess = "reuse" in options.moves and "allocated" in options.criteria
    is_eager = any(move.is_eager for move in first.outcome.moves.values())
    if not is_guess or not is_eager or problem.prices.own or budget.is_over():
        return first
    banned = [(atom,) for move, atom in problem.move_atoms.items() if move.is_eager]
    try:
        with clock.phase("search"):
            found = solve(problem, "optimal", budget, banned=banned)
    except InputError:
        return first
    main = problem.prices.stages.index("allocated")
    if found.cost[:main] > first.outcome.cost[:main]:
        return first
    other = carried_out(problem, replace(found, bound=first.outcome.bound), clock)
    return min(first, other, key=lambda each: each.rank)


def _bounded(found: Settled, scheduled: Mapping[str, int]) -> Settled:
    """After a criterion that is not proved, the search's bounds speak of other plans."""
    floors = as_reported(found.finished.least)
    if not found.finished.problem.graph.nodes:  # it has only one plan
        return replace(
            found, bounds=Bounds({"peak": found.finished.cost.peak, **floors}, found.costs)
        )
    in_order: list[float] = []
    for name in found.names:
        is_exact = tuple(in_order) == found.costs[: len(in_order)]
        least = _bound(found, name, scheduled) if is_exact else 0
        in_order.append(max(least, floors.get(name, 0)))
    return replace(found, bounds=Bounds(floors, tuple(in_order)))


def _bound(found: Settled, name: str, scheduled: Mapping[str, int]) -> float:
    finished, outcome = found.finished, found.outcome
    prices = finished.problem.prices
    if name == PINS:
        return outcome.bound[0]
    if name == OWN:  # nothing tells what a move that was not offered would have saved
        return finished.amount(0 if finished.problem.graph.dropped_offers else outcome.bound[MAIN])
    if name in SCHEDULED:
        return scheduled.get(name, 0)
    stage = prices.stages.index(name)
    if not scheduled and not set(SCHEDULED).isdisjoint(prices.stages[:stage]):
        return 0  # the prices put first what only a schedule can tell
    amounts = {each: due + finished.checked.charged[each] for each, due in finished.fixed.items()}
    priced = as_reported(amounts)[name]
    fixed, slack = finished.fixed[name], prices.slack(name)
    if priced > finished.cost[name] and not prices.sizes.are_consistent:
        # The output has kept the smaller of two assumptions about one size.
        fixed, slack = finished.least[name], slack + prices.of_assumed_sizes(name)
    elif outcome.bound[stage] == outcome.cost[stage] and not slack:
        return priced  # exact, where the weights are rounded
    slack += TRAFFIC_ROUNDING if name == "traffic" else 0
    return floor(fixed + prices.amount(stage, outcome.bound[stage]) - slack)
