"""Finds the decisions at which a greedy plan lost the optimum."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from insitu.analysis.cost.prices import MAIN
from insitu.analysis.solve.circuit import Choice, Circuit
from insitu.analysis.solve.variants import Best, Variants


class Regret(Struct, frozen=True):
    """The best plans that agree with greedy up to a site, and up to and including it."""

    site: int
    before: Best
    after: Best
    loss: int


def regrets(
    circuit: Circuit, choice: Choice, order: Sequence[int], variants: Variants
) -> Iterator[Regret]:
    """Each decision can only raise the cost of the best completion, so bisection finds the rises.

    Their losses add up to all that the plan loses.
    """

    def completion(decided: int) -> Best:
        others = [
            (circuit.firsts[site] + position,)
            for site in order[:decided]
            for position in range(circuit.widths[site])
            if position != choice[site]
        ]
        return variants.best(circuit, others, choice)

    pending = [(0, completion(0), len(order), Best(choice, circuit.cost(choice), is_proved=True))]
    while pending:
        low, before, high, after = pending.pop()
        assert before.cost and after.cost
        if after.cost[MAIN] <= before.cost[MAIN]:
            continue
        if high == low + 1:
            yield Regret(order[low], before, after, after.cost[MAIN] - before.cost[MAIN])
        else:
            middle = (low + high) // 2
            between = completion(middle)
            pending += [(middle, between, high, after), (low, before, middle, between)]
