"""Solves a small part by trying all its plans at once, one in each bit of a large number."""

from __future__ import annotations

from collections import defaultdict
from math import prod

from insitu.analysis.cost.prices import Vector, add
from insitu.analysis.solve.circuit import Choice, Circuit, holds

_MOST_PLANS = 1 << 12


def is_small(circuit: Circuit) -> bool:
    return len(circuit.widths) <= _MOST_PLANS.bit_length() and prod(circuit.widths) <= _MOST_PLANS


def cheapest(circuit: Circuit) -> tuple[Choice, Vector] | None:
    count = prod(circuit.widths)
    full, values, run = (1 << count) - 1, [0] * circuit.size, 1
    for first, width in zip(circuit.firsts, circuit.widths, strict=False):
        repeats = full // ((1 << run * width) - 1)
        for position in range(width):
            values[first + position] = repeats * (((1 << run) - 1) << run * position)
        run *= width
    for layer in circuit.layers:
        circuit.derive(values, layer, full)
    legal = full
    for atom in circuit.conflicts:
        legal &= ~values[atom]
    if not legal:
        return None
    by_cost = {(0,) * circuit.stages: legal}
    for body, vector in circuit.costs:
        paying = holds(body, values, full)
        split: defaultdict[Vector, int] = defaultdict(int)
        for cost, plans in by_cost.items():
            if plans & paying:
                split[add(cost, vector)] |= plans & paying
            if plans & ~paying:
                split[cost] |= plans & ~paying
        by_cost = split
    cost = min(by_cost)
    number, choice = (by_cost[cost] & -by_cost[cost]).bit_length() - 1, []
    for width in circuit.widths:
        number, position = divmod(number, width)
        choice.append(position)
    return tuple(choice), cost
