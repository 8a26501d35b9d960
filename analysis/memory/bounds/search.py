"""Minimizes the criteria in their order, where some of them rest on the memory schedule.

Z3 proposes moves under which little is surely live, which bounds every schedule of every plan. Each
proposal is then scheduled and measured. A criterion is proved only where the two meet.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from math import ceil

from msgspec import Struct

from insitu.analysis.budget import Budget, Steps, Work
from insitu.analysis.cost.prices import Vector
from insitu.analysis.memory.bounds.models import are_only_guides, occupancy_of
from insitu.analysis.memory.bounds.queries import Moves, Queries
from insitu.analysis.memory.finish import Finished, finish
from insitu.analysis.memory.policy import scheduled_criteria
from insitu.analysis.solve.check import check
from insitu.analysis.solve.circuit import total
from insitu.analysis.solve.parts import Parts
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome
from insitu.analysis.solve.strategies import parts_of, solve
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir.errors import InputError, InternalError
from insitu.rules.cost import Cost
from insitu.rules.model.graph import Offer

_MOST_TRIALS = 32  # plans that are scheduled for one criterion


class Lowest(Struct, frozen=True):
    finished: Finished
    outcome: Outcome
    bounds: Mapping[str, int]  # each among the plans that are best in the criteria before it
    least_peak: int  # of all plans, if the peak goes first or has a limit


class _Trial(Struct, frozen=True):
    moves: Moves
    least: Mapping[str, int] | None  # what no schedule of these moves can beat, if they are legal


class MemorySearch:
    """`base` is best by the moves' prices. No plan is below the `floors`."""

    def __init__(
        self, problem: Problem, base: Outcome, floors: Mapping[str, float], budget: Budget
    ) -> None:
        self._problem, self._base, self._floors, self._budget = problem, base, floors, budget
        self._options = problem.graph.options
        self._models = {n: occupancy_of(n, problem) for n in scheduled_criteria(self._options)}
        self._trials: list[_Trial] = []
        # Z3 sees only the plans that were offered, and that the fast rules accept.
        self._is_covered = not problem.graph.dropped_offers and problem.relaxed() is problem
        self._only_guides = are_only_guides(problem.graph)
        self._is_covered &= not self._only_guides
        self._moves, self._best = base.moves, self._try(base.moves)
        self._bounds, self._least_peak = dict.fromkeys(self._models, 0), 0
        self._stage_bounds = [*base.bound[:2], *[0] * (len(base.bound) - 2)]
        self._caps: dict[int, int] = {}  # on the stages that are settled
        self._limits: dict[str, int] = {}  # on the scheduled criteria that are
        self._is_exact = True  # each of those is proved to be the least

    @cached_property
    def _parts(self) -> Parts:
        return parts_of(self._problem)

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self._parts, self._base.moves, self._models, self._problem.prices)

    @property
    def _cost(self) -> Cost:
        return self._best.cost

    def run(self, work: Work = Work.MEMORY) -> Lowest:
        try:
            self._search(work)
        except KeyboardInterrupt:
            self._budget.interrupt()
        outcome = Outcome(self._moves, self._paid(self._moves), tuple(self._stage_bounds))
        if not self._is_covered:
            return Lowest(self._best, outcome, dict.fromkeys(self._bounds, 0), 0)
        return Lowest(self._best, outcome, self._bounds, self._least_peak)

    def _search(self, work: Work) -> None:
        prices, limit = self._problem.prices, self._options.memory_limit
        allocated = self._cost.allocated  # by the base
        own = [name for name in prices.stages[1:] if name not in prices.criteria]
        first, *later = dict.fromkeys([*own, *self._options.criteria, *prices.criteria])
        self._cheapen(0, Work.MEMORY_TIES)  # demands to stay in place
        if first == "peak":
            self._settle(first, work)
        elif limit is not None and self._cost.peak > limit:
            self._lower("peak", limit, work)
        self._least_peak = self._bounds.get("peak", 0)
        if limit is not None:
            if self._cost.peak > limit:
                return
            self._limits.setdefault("peak", limit)
        if first != "peak":  # in a form that makes trades, the extra work has come first
            self._settle(first, work if work is Work.MEMORY else Work.MEMORY_TIES)
        for goal in later:
            # Of the criteria that nobody asked for, only `moved` keeps slow views away.
            if goal in self._options.criteria or goal == "moved":
                self._settle(goal, Work.MEMORY_TIES)
        if self._cost.allocated > allocated and "allocated" not in self._options.criteria:
            self._tidy()

    def _tidy(self) -> None:
        """Z3's plan makes any move that keeps to the limits, and so may allocate for nothing."""
        moves = self._queries.nearest(self._limits, self._caps, self._budget.steps(Work.TIES))
        if moves is None or any(moves == trial.moves for trial in self._trials):
            return
        found = self._try_another(moves) if self._is_legal(moves) else None
        if found and found.cost.allocated < self._cost.allocated and self._fits(found.cost):
            self._moves, self._best = moves, found

    def _settle(self, goal: str, work: Work) -> None:
        if goal not in self._models:
            self._cheapen(self._problem.prices.stages.index(goal), work)
            return
        self._is_exact &= self._lower(goal, 0, work) >= self._cost[goal]
        self._limits[goal] = ceil(self._cost[goal])

    def _trials_for(self, work: Work) -> int:
        """A later criterion gets a tenth."""
        trials = self._budget.steps(Work.SCHEDULES).left // len(self._problem.graph.nodes)
        return min(trials // 10 if work is Work.MEMORY_TIES else trials, _MOST_TRIALS)

    def _lower(self, goal: str, enough: int, work: Work) -> int:
        """Bisect on the model, and then schedule in turn the plans that it leaves open."""
        steps, trials = self._budget.steps(work), self._trials_for(work)
        if goal == "peak":  # trials can find a lower one, but never raise its bound
            trials //= 4
        floor = max(self._models[goal].own, int(self._floors.get(goal, 0)))
        if goal == "peak" and len(self._caps) == 1:  # nothing but the pins is settled
            self._offer_frugal(max(floor, enough))
        low = self._bisect(goal, floor, enough, steps)
        for _ in range(trials):
            if self._cost[goal] <= max(low, enough):
                break
            limits = self._limits | {goal: int(self._cost[goal]) - 1}
            tried = [trial.moves for trial in self._trials]
            moves, is_final = self._queries.find(limits, self._caps, steps, besides=tried)
            if moves is None:
                if is_final:  # any plan that is lower has been tried
                    least = [t.least[goal] for t in self._trials if t.least and self._might_fit(t)]
                    low = max(low, min([limits[goal] + 1, *least]))
                break
            self._offer(moves, goal)
        if self._is_exact:
            self._bounds[goal] = max(self._bounds[goal], low)
        return low

    def _offer_frugal(self, enough: int) -> None:
        """The prices steer away from these plans, and Z3 would take long to find them."""
        problem, graph = self._problem, self._problem.graph
        views = [site for site in graph.slow_views if site.moves[0].is_view]
        dense = {move for site in views for move in site.moves[1:]}
        held = {move for site in problem.sites for move in site.moves if _holds_a_fill(move)}
        eager = {move for site in problem.sites for move in site.moves if move.is_eager}
        for moves in dict.fromkeys(map(frozenset, (dense | held, dense | held | eager, dense))):
            if moves and self._cost.peak > enough:
                banned = sorted((problem.move_atoms[move],) for move in moves)
                with suppress(InputError):
                    found = solve(problem, "optimal", self._budget, banned=banned)
                    self._offer(found.moves, "peak")

    def _bisect(self, goal: str, low: int, enough: int, steps: Steps) -> int:
        """Gives the least that is surely live under any plan."""
        model, favourite = self._models[goal], self._moves
        high = model.profile(favourite).peak
        if max(low, enough) < high and not self._floors.get(goal):
            low = max(low, self._queries.least_at_the_crest(goal, favourite, steps))
        most = enough or (low if self._floors.get(goal) else high - 1)
        while max(low, enough) < high and not steps.are_spent():
            moves, is_final = self._queries.find(self._limits | {goal: most}, self._caps, steps)
            if moves is None:
                if not is_final and most == high - 1:  # the search has stopped gaining
                    break
                low = most + 1 if is_final else low
                most = high - 1  # the best so far is often the lowest, which one question proves
            elif (found := model.profile(moves).peak) < high and self._is_legal(moves):
                favourite, high = moves, found
                most = max((low + high) // 2, enough)
            else:
                break
        if favourite is not self._moves:
            self._offer(favourite, goal)
        return low

    def _offer(self, moves: Moves, goal: str) -> None:
        found = self._try_another(moves) if self._is_legal(moves) else None
        if found and found.cost[goal] < self._cost[goal] and self._fits(found.cost):
            self._moves, self._best = moves, found

    def _cheapen(self, stage: int, work: Work) -> None:
        base, paid = self._base, self._paid(self._moves)
        follows_base = list(self._caps) == list(range(stage)) and paid[:stage] == base.cost[:stage]
        bound = base.bound[stage] if follows_base else 0
        if not follows_base or paid[stage] > base.cost[stage]:
            found = self._cheapen_within_limits(stage, work)
            # The parts that Z3 is not asked about keep the base's moves, so those must be best.
            if self._is_covered and base.cost[: stage + 1] == base.bound[: stage + 1]:
                bound = max(bound, found)
        if self._is_exact:
            self._stage_bounds[stage] = max(bound, self._stage_bounds[stage])
        self._is_exact &= bound >= self._paid(self._moves)[stage]
        self._caps[stage] = self._queries.paid(self._moves)[stage]

    def _cheapen_within_limits(self, stage: int, work: Work) -> int:
        """Gives what no plan can beat that some schedule might keep within the limits."""
        steps, besides = self._budget.steps(work), list[Moves]()
        bound: int | None = None  # of the first plan that cannot be ruled out
        for _ in range(max(self._trials_for(work), 1)):
            moves, is_final = self._queries.find(
                self._limits, self._caps, steps, cheapest_in=stage, besides=besides
            )
            if not is_final and bound is None:
                bound = 0
            if moves is None:
                break
            besides.append(moves)
            if not self._is_legal(moves):
                continue
            paid = self._paid(moves)[stage]
            if paid >= self._paid(self._moves)[stage]:
                return paid if bound is None else bound
            if (found := self._try_another(moves)) and self._fits(found.cost):
                self._moves, self._best = moves, found
                return paid if bound is None else bound
            if bound is None and self._might_fit(self._trials[-1]):
                bound = paid
        return bound or 0

    def _fits(self, cost: Cost) -> bool:
        return all(cost[name] <= most for name, most in self._limits.items())

    def _might_fit(self, trial: _Trial) -> bool:
        least = trial.least
        return least is not None and all(least[name] <= most for name, most in self._limits.items())

    def _is_legal(self, moves: Moves) -> bool:
        if not (is_legal := self._queries.is_legal(moves, self._caps)):
            self._trials.append(_Trial(moves, None))
        return is_legal

    def _try_another(self, moves: Moves) -> Finished | None:
        """Other moves may allocate a buffer that static code has no place for."""
        try:
            return self._try(moves)
        except InputError:
            if not self._options.static:
                raise
            self._trials.append(_Trial(moves, None))
            return None

    def _try(self, moves: Moves) -> Finished:
        least = {name: model.least(moves) for name, model in self._models.items()}
        if self._only_guides:
            least = dict.fromkeys(least, 0)
        checked = check(self._problem, moves)
        found = finish(self._problem, checked, Stopwatch(), least.get("peak", 0))
        for name, bound in least.items():
            if bound > found.cost[name] and self._problem.prices.sizes.are_consistent:
                raise InternalError(f"a bound of {bound:,} on {name} is above {found.cost[name]:,}")
            if bound > found.cost[name]:  # the output has the smaller of two assumed sizes
                self._is_covered = False
        self._trials.append(_Trial(moves, least))
        return found

    def _paid(self, moves: Moves) -> Vector:
        if moves is self._base.moves:
            return self._base.cost
        costs = [part.circuit.cost(part.choice(moves)) for part in self._parts.open]
        return total([self._parts.constant, *filter(None, costs)], len(self._parts.constant))


def _holds_a_fill(move: Offer) -> bool:
    """True if it takes a fill that was made earlier, where its site could make its own."""
    site = move.site
    is_filled = move.is_filled or (site.base and site.base.refill and move.parent is site.base)
    return bool(is_filled) and any(each.refill and not each.parent for each in site.moves)
