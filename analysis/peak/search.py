"""Minimizes the criteria in their order, with `peak` among them or below a limit."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

from insitu.analysis.cost.prices import Vector
from insitu.analysis.peak.lifetimes import Lifetimes
from insitu.analysis.peak.occupancy import Occupancy
from insitu.analysis.peak.queries import Effort, Moves, Queries
from insitu.analysis.solve.circuit import total
from insitu.analysis.solve.parts import Parts
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome

_SHORT_STEPS = 10_000_000  # of Z3's, for each criterion but the first
# Plans whose true peak is taken one by one, times the tensors in each.
_LONG_TRIALS, _SHORT_TRIALS = 30_000, 100


@dataclass(frozen=True, slots=True)
class Lowest:
    outcome: Outcome
    peak: int  # above the limit if nothing was found to fit
    bound: int


class PeakSearch:
    """`base` is best where the peak is ignored.

    `true_peak` carries a plan out to measure it, and is told the least that it can find.
    """

    def __init__(
        self,
        problem: Problem,
        parts: Callable[[], Parts],
        base: Outcome,
        true_peak: Callable[[Moves, int], int],
        deadline: float,
    ) -> None:
        self._problem, self._base, self._deadline = problem, base, deadline
        self._parts, self._true_peak = cache(parts), true_peak
        prices = problem.prices
        lifetimes = Lifetimes(problem.graph, prices.frequencies)
        self._occupancy = Occupancy(lifetimes, cache(prices.size))
        self._tried: list[tuple[Moves, int | None]] = []  # with their peaks; None if illegal
        self._trusts_bounds = True
        self._best, self._peak = base.moves, self._try(base.moves)
        self._bound = 0
        self._bounds = list(base.bound)
        self._caps: dict[int, int] = {}
        self._is_exact = True  # each cap so far is proved to be the least

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self._parts(), self._base.moves, self._occupancy, self._problem.prices)

    def run(self) -> Lowest:
        was_interrupted = True
        with suppress(KeyboardInterrupt):
            self._search()
            was_interrupted = False
        cost = self._cost(self._best)
        bounds = tuple([min(pair) for pair in zip(self._bounds, cost, strict=True)])
        bound = min(self._bound, self._peak) if self._trusts_bounds else 0
        return Lowest(Outcome(self._best, cost, bounds, was_interrupted), self._peak, bound)

    def _search(self) -> None:
        options, stages = self._problem.graph.options, self._problem.prices.stages
        goals = [name for name in stages if name not in self._problem.prices.criteria]
        goals += dict.fromkeys([*options.criteria, *self._problem.prices.criteria])
        most = options.memory_limit
        for rank, goal in enumerate(goals):
            if rank == 1 and most is not None and self._peak > most and goal != "peak":
                self._lower(most, is_long=True)
            if goal == "peak":
                self._lower(0, is_long=rank == 1)
                most = self._peak if most is None else min(most, self._peak)
            if rank and most is not None and self._peak > most:
                return
            if goal != "peak":
                self._cheapen(stages.index(goal), most, is_long=rank == 1)

    def _effort(self, is_long: bool) -> tuple[Effort, int]:
        trials = (_LONG_TRIALS if is_long else _SHORT_TRIALS) // len(self._problem.graph.nodes)
        return Effort(self._deadline, None if is_long else _SHORT_STEPS), trials

    def _lower(self, enough: int, *, is_long: bool) -> None:
        """Bisect on what is surely live, and then try plans in turn for what that leaves open."""
        effort, trials = self._effort(is_long)
        favourite, high = self._best, self._occupancy.profile(self._best).peak
        low, tries = 0, 0
        while max(low, enough) < high and not effort.is_spent:
            most = (low + high) // 2 if tries % 2 else high - 1
            most, tries = enough if enough and not tries else most, tries + 1
            answer = self._queries.find(most, self._caps, effort)
            if answer.moves is None:
                low = most + 1 if answer.is_final else low
            elif answer.peak < high and self._queries.is_legal(answer.moves, self._caps):
                favourite, high = answer.moves, answer.peak
            else:
                break
        if favourite is not self._best:
            self._offer_lower(favourite)
        for _ in range(trials):
            if self._peak <= max(low, enough):
                break
            most = self._peak - 1
            answer = self._queries.find(most, self._caps, effort, besides=self._above(most))
            if answer.moves is None:
                low = self._peak if answer.is_final else low
                break
            self._offer_lower(answer.moves)
        if self._is_exact:
            self._bound = max(self._bound, low)
        self._is_exact &= bool(enough) or low >= self._peak

    def _offer_lower(self, moves: Moves) -> None:
        if not self._queries.is_legal(moves, self._caps):
            self._tried.append((moves, None))
        elif (peak := self._try(moves)) < self._peak:
            self._adopt(moves, peak)

    def _cheapen(self, stage: int, most: int | None, *, is_long: bool) -> None:
        queries, base = self._queries, self._base
        cost = self._cost(self._best)
        if most is None or cost[: stage + 1] == base.cost[: stage + 1]:
            is_proved = base.bound[stage] == cost[stage]
        else:
            is_proved = self._cheapen_below(stage, most, is_long) and self._is_exact
            is_proved &= base.is_proved and self._trusts_bounds
            if is_proved:
                self._bounds[stage] = self._cost(self._best)[stage]
            elif cost[:stage] != base.cost[:stage]:
                self._bounds[stage] = 0
        self._is_exact &= is_proved
        self._caps[stage] = queries.paid(self._best)[stage]

    def _cheapen_below(self, stage: int, most: int, is_long: bool) -> bool:
        """True if no plan that fits is cheaper than the best."""
        queries, (effort, trials) = self._queries, self._effort(is_long)
        besides: list[Moves] = []
        for _ in range(max(trials, 1)):
            answer = queries.find(most, self._caps, effort, cheapest_in=stage, besides=besides)
            if answer.moves is None:
                return False
            if not queries.is_legal(answer.moves, self._caps):
                self._tried.append((answer.moves, None))
            elif self._cost(answer.moves)[stage] >= self._cost(self._best)[stage]:
                return answer.is_final
            elif (peak := self._try(answer.moves)) <= most:
                self._adopt(answer.moves, peak)
                return answer.is_final
            besides = self._above(most)
        return False

    def _adopt(self, moves: Moves, peak: int) -> None:
        self._best, self._peak = moves, peak

    def _above(self, most: int) -> list[Moves]:
        return [moves for moves, peak in self._tried if peak is None or peak > most]

    def _try(self, moves: Moves) -> int:
        least = self._occupancy.profile(moves).peak
        peak = self._true_peak(moves, least)
        self._tried.append((moves, peak))
        # Sizes that rest on assumptions may be estimated higher for a tensor than for its buffer.
        self._trusts_bounds &= least <= peak
        return peak

    def _cost(self, moves: Moves) -> Vector:
        if moves is self._base.moves:
            return self._base.cost
        parts, costs = self._parts(), []
        for part in parts.open:
            rows = zip(part.sites, part.moves, strict=True)
            cost = part.circuit.cost(tuple([row.index(moves[site]) for site, row in rows]))
            assert cost is not None
            costs.append(cost)
        return total([parts.constant, *costs], len(parts.constant))
