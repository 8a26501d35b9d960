"""Solves a narrow part by dynamic programming, going through its sites in order.

After each site, only a few atoms still matter to the rules ahead. Of the partial plans that agree
on those, only the cheapest can be part of the best plan. A state has a bit for each such atom.
"""

from __future__ import annotations

from itertools import accumulate, product
from math import inf
from operator import mul

from msgspec import Struct, field

from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.circuit import Body, Choice, Circuit

Test = tuple[int, int]  # a body holds where the bits of the first are those of the second
_TESTS, _TESTS_PER_ATOM = 50_000, 100  # of bodies, after which Z3 is likely to be quicker
_MOST_ATOMS = 10_000  # each test takes time for every one


class TooWide(Exception):
    """Too many partial plans have to be told apart."""


class _Turn(Struct):
    """What can be worked out once a site has its move."""

    moves: list[tuple[int, int]]  # each one's bit, and what it weighs above the site's cheapest
    layers: list[list[tuple[Test, int]]] = field(default_factory=list)  # each with its head's bit
    costs: list[tuple[Test, int]] = field(default_factory=list)
    done: int = 0  # the atoms that nothing needs afterwards


def cheapest(circuit: Circuit, most: Vector | None = None) -> Choice | None:
    """The best legal plan that costs at most so much, if there is any. Raises TooWide."""
    if circuit.size > _MOST_ATOMS:
        raise TooWide
    # A weight's last digits spell the plan, so no two are equal, and none needs tracing back.
    *units, plans = accumulate(circuit.widths, mul, initial=1)
    room = plans * (circuit.weight(most) + 1 - circuit.weight(circuit.floor())) if most else inf
    conflicts = sum(1 << atom for atom in circuit.conflicts)
    states, tests_left = {0: 0}, _TESTS + _TESTS_PER_ATOM * circuit.size
    for turn in _turns(circuit, units, plans):
        tests = 1 + len(turn.costs) + sum(map(len, turn.layers))
        if (tests_left := tests_left - len(states) * len(turn.moves) * tests) < 0:
            raise TooWide
        before, states = states, {}
        for (old, paid), (move, extra) in product(before.items(), turn.moves):
            if (weight := paid + extra) >= room:
                continue
            state = _derived(old | move, turn)
            if state & conflicts:
                continue
            for (mask, wanted), cost in turn.costs:
                if state & mask == wanted:
                    weight += cost
            state &= ~turn.done
            if weight < states.get(state, room):
                states[state] = weight
    if not states:
        return None
    (best,) = states.values()
    return tuple(best // unit % width for unit, width in zip(units, circuit.widths, strict=True))


def _derived(state: int, turn: _Turn) -> int:
    for layer in turn.layers:
        before = -1
        while state != before:
            before = state
            for (mask, wanted), head in layer:
                if state & mask == wanted:
                    state |= head
    return state


def _turns(circuit: Circuit, units: list[int], plans: int) -> list[_Turn]:
    """One before any site, and one for each. A body is tested as soon as its atoms are known."""
    turns = [_Turn([(0, 0)])]
    for first, unit, costs in zip(circuit.firsts, units, circuit.own_costs, strict=False):
        least = circuit.weight(min(costs))
        extras = (plans * (circuit.weight(cost) - least) for cost in costs)
        turns.append(_Turn([(1 << first + p, extra + p * unit) for p, extra in enumerate(extras)]))
    known = [0, *(turn for turn, width in enumerate(circuit.widths, 1) for _ in range(width))]
    known += [0] * len(circuit.definitions)
    needed = known.copy()

    def schedule(body: Body, earliest: int = 0) -> int:
        turn = max([earliest, *[known[abs(literal)] for literal in body]])
        for literal in body:
            needed[abs(literal)] = max(needed[abs(literal)], turn)
        return turn

    for layer in circuit.layers:
        rules = [(atom, body) for atom in layer for body in circuit.bodies(atom)]
        last = max([0, *[known[abs(literal)] for _, body in rules for literal in body]])
        for atom in layer:
            known[atom] = needed[atom] = last
        if len(layer) > 1:  # a cycle is derived as a whole
            for _, body in rules:
                schedule(body, last)
            turns[last].layers.append([(_test(body), 1 << atom) for atom, body in rules])
        else:
            for atom, body in rules:
                turns[schedule(body)].layers.append([(_test(body), 1 << atom)])
    for body, cost in circuit.costs:
        if not (len(body) == 1 and 0 < body[0] < circuit.firsts[-1]):
            turns[schedule(body)].costs.append((_test(body), plans * circuit.weight(cost)))
    for atom, turn in enumerate(needed):
        turns[turn].done |= 1 << atom
    return turns


def _test(body: Body) -> Test:
    true = sum({1 << literal for literal in body if literal > 0})
    false = sum({1 << -literal for literal in body if literal < 0})
    return (true | false, true) if not true & false else (0, 1)
