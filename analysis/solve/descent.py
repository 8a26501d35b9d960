"""Greedy descent: visit each site once, and take the first move that the rules allow."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.analysis.solve.circuit import Choice, Circuit, Trial


def descend(circuit: Circuit, order: Sequence[int]) -> Choice:
    """Starts with a new buffer everywhere. The result is illegal only if that start is."""
    eager = [width - 1 for width in circuit.widths]
    start = tuple(eager)
    for site in order:
        eager[site] = 0
    if circuit.cost(tuple(eager)) is not None:
        return tuple(eager)
    trial = Trial(circuit, start)
    for site in order:
        before = trial.violations
        for position in range(circuit.widths[site]):
            trial.move(site, position)
            if trial.violations <= before:
                break
    return tuple(trial.choice)
