"""Greedy descent: visit each site once, and take the first move that the rules allow."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.analysis.budget import Budget
from insitu.analysis.solve.circuit import Choice, Circuit, Trial

_SITES_PER_LOOK = 64  # at the clock, so that a small part is always finished


def descend(
    circuit: Circuit, order: Sequence[int], start: Choice = (), budget: Budget | None = None
) -> Choice:
    """Starts by default with a new buffer everywhere. The result is illegal only if its start is.

    Once the budget is over, the sites that are left keep the moves that they started with.
    """
    start = start or cautious(circuit)
    eager = list(start)
    for site in order:
        eager[site] = 0
    if circuit.cost(tuple(eager)) is not None:
        return tuple(eager)
    trial = Trial(circuit, start)
    for visited, site in enumerate(order, 1):
        if visited % _SITES_PER_LOOK == 0 and budget and budget.is_over():
            break
        before = trial.violations
        for position in range(circuit.widths[site]):
            trial.move(site, position)
            if trial.violations <= before:
                break
    return tuple(trial.choice)


def cautious(circuit: Circuit) -> Choice:
    return tuple(width - 1 for width in circuit.widths)


def cheapest_each(circuit: Circuit) -> Choice:
    return tuple(costs.index(min(costs)) for costs in circuit.own_costs)
