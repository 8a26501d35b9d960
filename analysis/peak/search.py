"""Minimizes the criteria in their order, where some of them rest on the memory schedule.

Z3 proposes moves under which little is surely live, which bounds every schedule of every plan. Each
proposal is then scheduled and measured. A criterion is proved only where the two meet.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from insitu.analysis.cost.prices import Vector
from insitu.analysis.memory.policy import scheduled_criteria
from insitu.analysis.peak.models import occupancy_of
from insitu.analysis.peak.occupancy import Occupancy
from insitu.analysis.peak.queries import Effort, Moves, Queries
from insitu.analysis.solve.circuit import total
from insitu.analysis.solve.parts import Parts
from insitu.analysis.solve.planner import parts_of
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome
from insitu.rules.cost import Cost

_SHORT_STEPS = 10_000_000  # of Z3's, for each criterion but the first
# Plans that are scheduled one by one, times the tensors in each.
_LONG_TRIALS, _SHORT_TRIALS = 1_000, 100
_MOST_TRIALS = 32


@dataclass(frozen=True, slots=True)
class Lowest:
    outcome: Outcome
    bounds: Mapping[str, int]  # each among the plans that are best in the criteria before it


@dataclass(frozen=True, slots=True)
class _Trial:
    moves: Moves
    cost: Cost | None  # None if the plan is illegal
    least: Mapping[str, int]  # what no schedule of these moves can beat


class MemorySearch:
    """`base` is best by the moves' prices. `measure` is told the least peak that it can find."""

    def __init__(
        self,
        problem: Problem,
        base: Outcome,
        measure: Callable[[Moves, int], Cost],
        deadline: float,
        *,
        briefly: bool = False,
    ) -> None:
        self._problem, self._base, self._measure, self._deadline = problem, base, measure, deadline
        self._options = problem.graph.options
        self._briefly = briefly  # a short search, which ends with the first scheduled criterion
        self._trials: list[_Trial] = []
        self._moves, self._cost = base.moves, Cost()
        self._bounds = dict.fromkeys(scheduled_criteria(self._options), 0)
        self._stage_bounds = [*base.bound[:2], *[0] * (len(base.bound) - 2)]
        self._caps: dict[int, int] = {}  # on the stages that are settled
        self._limits: dict[str, int] = {}  # on the scheduled criteria that are
        self._is_exact = True  # each of those is proved to be the least
        # Z3 sees only the plans that were offered, and that the fast rules accept.
        self._trusts_models = not problem.graph.dropped_offers and problem.relaxed() is problem

    @cached_property
    def _models(self) -> dict[str, Occupancy]:
        return {name: occupancy_of(name, self._problem) for name in self._bounds}

    @cached_property
    def _parts(self) -> Parts:
        return parts_of(self._problem)

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self._parts, self._base.moves, self._models, self._problem.prices)

    def run(self) -> Lowest:
        is_cut_short = True
        with suppress(KeyboardInterrupt):
            self._cost = self._try(self._moves)
            self._search()
            is_cut_short = self._options.has_time_limit and time.monotonic() >= self._deadline
            is_cut_short &= not self._is_exact
        paid = self._paid(self._moves)
        stage_bounds = tuple(map(min, self._stage_bounds, paid))
        bounds = {name: bound * self._trusts_models for name, bound in self._bounds.items()}
        return Lowest(Outcome(self._moves, paid, stage_bounds, is_cut_short), bounds)

    def _search(self) -> None:
        prices, limit = self._problem.prices, self._options.memory_limit
        goals = [name for name in prices.stages if name not in prices.criteria]
        goals += dict.fromkeys([*self._options.criteria, *prices.criteria])
        for rank, goal in enumerate(goals):
            if time.monotonic() >= self._deadline:
                self._is_exact = False
                return
            if rank == 1 and limit is not None:
                if goal == "peak" or self._cost.peak > limit:
                    self._lower("peak", 0 if goal == "peak" else limit, is_long=True)
                if self._cost.peak > limit:
                    return
                self._limits.setdefault("peak", limit)
                if goal == "peak":
                    continue
            if goal in self._models:
                self._lower(goal, 0, is_long=rank == 1)
                if self._briefly:
                    return
            else:
                self._cheapen(prices.stages.index(goal), is_long=rank == 1)

    def _effort(self, is_long: bool) -> tuple[Effort, int]:
        is_long &= not self._briefly
        trials = (_LONG_TRIALS if is_long else _SHORT_TRIALS) // len(self._problem.graph.nodes)
        trials = min(trials, _MOST_TRIALS)
        return Effort(self._deadline, None if is_long else _SHORT_STEPS), trials

    def _lower(self, goal: str, enough: int, *, is_long: bool) -> None:
        """Bisect on the model, and then schedule in turn the plans that it leaves open."""
        effort, trials = self._effort(is_long)
        if goal == "peak":  # trials can find a lower one, but never raise its bound
            trials //= 4
        model = self._models[goal]
        favourite, high = self._moves, model.profile(self._moves).peak
        low, most = model.own, enough or high - 1
        while max(low, enough) < high and not effort.is_spent:
            moves, is_final = self._queries.find(self._limits | {goal: most}, self._caps, effort)
            if moves is None:
                low = most + 1 if is_final else low
                self._note_bound(goal, low)
                most = high - 1  # the best so far is often the lowest, which one question proves
            elif (found := model.profile(moves).peak) < high and self._is_legal(moves):
                favourite, high = moves, found
                most = (low + high) // 2
            else:
                break
        if favourite is not self._moves:
            self._offer(favourite, goal)
        for _ in range(trials):
            if self._cost[goal] <= max(low, enough):
                break
            limits = self._limits | {goal: int(self._cost[goal]) - 1}
            tried = [trial.moves for trial in self._trials]
            moves, is_final = self._queries.find(limits, self._caps, effort, besides=tried)
            if moves is None:
                if is_final:  # any plan that is lower has been tried
                    least = [t.least[goal] for t in self._trials if self._might_fit(t)]
                    low = max(low, min([limits[goal] + 1, *least]))
                break
            self._offer(moves, goal)
        self._note_bound(goal, low)
        if not enough:
            self._is_exact &= low >= self._cost[goal]
            self._limits[goal] = ceil(self._cost[goal])

    def _note_bound(self, goal: str, low: int) -> None:
        if self._is_exact:
            self._bounds[goal] = max(self._bounds[goal], low)

    def _offer(self, moves: Moves, goal: str) -> None:
        if self._is_legal(moves):
            cost = self._try(moves)
            if cost[goal] < self._cost[goal] and self._fits(cost):
                self._moves, self._cost = moves, cost

    def _cheapen(self, stage: int, *, is_long: bool) -> None:
        base, paid = self._base, self._paid(self._moves)
        follows_base = list(self._caps) == list(range(stage)) and paid[:stage] == base.cost[:stage]
        bound = base.bound[stage] if follows_base else 0
        if not follows_base or paid[stage] > base.cost[stage]:
            found = self._cheapen_within_limits(stage, is_long)
            is_sound = self._trusts_models and base.cost[: stage + 1] == base.bound[: stage + 1]
            bound = max(bound, found * is_sound)
        if self._is_exact:
            self._stage_bounds[stage] = max(bound, self._stage_bounds[stage])
        self._is_exact &= bound >= self._paid(self._moves)[stage]
        self._caps[stage] = self._queries.paid(self._moves)[stage]

    def _cheapen_within_limits(self, stage: int, is_long: bool) -> int:
        """Gives what no plan can beat that some schedule might keep within the limits."""
        effort, trials = self._effort(is_long)
        besides: list[Moves] = []
        bound: int | None = None
        for _ in range(max(trials, 1)):
            moves, is_final = self._queries.find(
                self._limits, self._caps, effort, cheapest_in=stage, besides=besides
            )
            bound = bound if is_final else bound or 0
            if moves is None:
                break
            besides.append(moves)
            if not self._is_legal(moves):
                continue
            paid = self._paid(moves)[stage]
            if paid >= self._paid(self._moves)[stage]:
                return paid if bound is None else bound
            if self._fits(cost := self._try(moves)):
                self._moves, self._cost = moves, cost
                return paid if bound is None else bound
            if bound is None and self._might_fit(self._trials[-1]):
                bound = paid
        return bound or 0

    def _fits(self, cost: Cost) -> bool:
        return all(cost[name] <= most for name, most in self._limits.items())

    def _might_fit(self, trial: _Trial) -> bool:
        is_within = all(trial.least.get(name, 0) <= most for name, most in self._limits.items())
        return trial.cost is not None and is_within

    def _is_legal(self, moves: Moves) -> bool:
        if not (is_legal := self._queries.is_legal(moves, self._caps)):
            self._trials.append(_Trial(moves, None, {}))
        return is_legal

    def _try(self, moves: Moves) -> Cost:
        least = {name: model.least(moves) for name, model in self._models.items()}
        cost = self._measure(moves, least.get("peak", 0))
        self._trials.append(_Trial(moves, cost, least))
        # Sizes that rest on assumptions may be estimated higher for a tensor than for its buffer.
        self._trusts_models &= all(bound <= cost[name] for name, bound in least.items())
        return cost

    def _paid(self, moves: Moves) -> Vector:
        if moves is self._base.moves:
            return self._base.cost
        costs = [part.circuit.cost(part.choice(moves)) for part in self._parts.open]
        return total([self._parts.constant, *filter(None, costs)], len(self._parts.constant))
