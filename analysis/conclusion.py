"""The best plan, held against the memory limit and the bounds."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.bounds import PINS, Bounds
from insitu.analysis.budget import Budget
from insitu.analysis.cost.limit import check_memory_limit
from insitu.analysis.forms.lean import Trade
from insitu.analysis.memory.finish import Finished
from insitu.analysis.memory.limit import too_high
from insitu.analysis.memory.order.forcing import Forcing
from insitu.analysis.settle import Settled
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome
from insitu.analysis.stopwatch import Stopwatch
from insitu.rules.cost import Standing
from insitu.rules.fast_memory import FastMemory
from insitu.rules.options import TRADING


class Planned(Struct, frozen=True):
    strategy: str
    finished: Finished
    outcome: Outcome
    bounds: Bounds  # on every plan of every form
    standing: Standing
    lower_bound: dict[str, float]  # of all plans, by criterion
    cut_short_by: str | None = None
    fast_memory: FastMemory | None = None
    reordered: int = 0  # the ops that have moved
    forcing: Forcing | None = None  # what keeps every order from a lower peak
    trades: tuple[Trade, ...] = ()
    least_peak_without_trades: int | None = None  # a bound, where trades leave no other

    @property
    def problem(self) -> Problem:
        return self.finished.problem


def concluded(
    best: Settled,
    strategy: str,
    bounds: Bounds,
    budget: Budget,
    clock: Stopwatch,
    *,
    trades: tuple[Trade, ...] = (),
    hints: Sequence[str] = (),
) -> Planned:
    """`bounds` hold for the plans that make no trades. `hints` go with a limit that is missed."""
    options = best.finished.problem.graph.options
    check_memory_limit(best.finished.program, options, must_fit=best.fits)
    without_trades = None
    # No search covers all trades. But where a plan fits its limit without any, none is allowed.
    is_missed = not best.fits and not set(TRADING).isdisjoint(options.allow)
    if is_missed or trades or (options.trades and options.memory_limit is None):
        without_trades, bounds = int(bounds.floor("peak")), Bounds()
    if not best.fits:
        raise too_high(best.finished, int(bounds.floor("peak")), hints)
    fast = None
    if options.fast_memory:
        from insitu.analysis.memory.fast.fill import with_fast_memory  # few runs need it loaded

        finished, fast = with_fast_memory(best.finished, budget, clock)
        best = replace(best, finished=finished)
    costs = dict(zip(best.names, best.costs, strict=True))
    if trades and options.memory_limit is not None:
        costs = {PINS: costs[PINS], "work": best.finished.cost.work} | costs
    standing = bounds.standing(list(costs), list(costs.values()))
    return Planned(
        strategy,
        best.finished,
        best.outcome,
        bounds,
        standing,
        bounds.of_every_criterion(standing, best.finished.cost),
        budget.cut_short_by,
        fast_memory=fast,
        trades=trades,
        least_peak_without_trades=without_trades,
    )
