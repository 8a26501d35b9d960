"""Greedy descents through one part: visit each site once, and take a move that the rules allow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import sub

from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import Vector, add
from insitu.analysis.solve.circuit import Choice, Circuit, Trial, holds
from insitu.rules.model.contents import closure

_SITES_PER_LOOK = 64  # at the clock, so that a small part is always finished


class Descent:
    """One part's share of an `Assignment`. Sites and moves go by their positions."""

    def __init__(self, circuit: Circuit, start: Choice) -> None:
        self._circuit, self._trial = circuit, Trial(circuit, start)
        self.choice = self._trial.choice
        self._cost: Vector = (0,) * circuit.stages
        self._paid: set[int] = set()  # the circuit's costs that are in `_cost`
        self._changed: set[int] | None = None  # the atoms since then, once it has been asked for

    @property
    def violations(self) -> int:
        return self._trial.violations

    def take(self, site: int, position: int) -> None:
        if position != self.choice[site]:
            changed = self._trial.move(site, position)
            if self._changed is not None:
                self._changed.update(changed)

    def is_legal(self, site: int, position: int) -> bool:
        before, violations = self.choice[site], self.violations
        self.take(site, position)
        is_legal = self.violations <= violations
        self.take(site, before)
        return is_legal

    @property
    def cost(self) -> Vector:
        costs = self._circuit.costs
        if self._changed is None:
            stale = set(range(len(costs)))
        else:
            stale = {number for atom in self._changed for number in self._costs_of.get(atom, ())}
        for number in stale:
            body, vector = costs[number]
            if holds(body, self._trial.values) and number not in self._paid:
                self._paid.add(number)
                self._cost = add(self._cost, vector)
            elif number in self._paid and not holds(body, self._trial.values):
                self._paid.remove(number)
                self._cost = tuple(map(sub, self._cost, vector))
        self._changed = set()
        return self._cost

    @property
    def priced(self) -> tuple[Choice, Vector | None]:
        return tuple(self.choice), None if self.violations else self.cost

    def neighbours(self, site: int) -> list[int]:
        """The other sites on which some conflict rests that also rests on this one."""
        firsts, (needs, needed_by) = self._circuit.firsts, self._edges
        reached = closure(range(firsts[site], firsts[site + 1]), lambda atom: needed_by[atom])
        causes = closure(reached.intersection(self._circuit.conflicts), lambda atom: needs[atom])
        sites = {self._circuit.site_of(atom) for atom in causes if atom < firsts[-1]}
        return sorted(sites - {site})

    @cached_property
    def _costs_of(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for number, (body, _) in enumerate(self._circuit.costs):
            for literal in body:
                found[abs(literal)].append(number)
        return found

    @cached_property
    def _edges(self) -> tuple[dict[int, set[int]], dict[int, set[int]]]:
        needs, needed_by = defaultdict(set), defaultdict(set)
        for atom, bodies in enumerate(self._circuit.definitions, self._circuit.firsts[-1]):
            for literal in (literal for body in bodies for literal in body):
                needs[atom].add(abs(literal))
                needed_by[abs(literal)].add(atom)
        return needs, needed_by


def descend(
    circuit: Circuit, order: Sequence[int], start: Choice = (), budget: Budget | None = None
) -> Choice:
    """Each site takes its first legal move. The result is illegal only if its start is.

    It starts by default with a new buffer everywhere. Once the budget is over, the sites that are
    left keep the moves that they started with.
    """
    start = start or cautious(circuit)
    if eager := _all_first(circuit, order, start):
        return eager
    descent = Descent(circuit, start)
    for site in _while_it_lasts(order, budget):
        before = descent.violations
        for position in range(circuit.widths[site]):
            descent.take(site, position)
            if descent.violations <= before:
                break
    return tuple(descent.choice)


def descend_by_cost(
    circuit: Circuit, order: Sequence[int], start: Choice = (), budget: Budget | None = None
) -> Choice:
    """Each site takes the legal move that leaves the whole plan cheapest, the first of equals."""
    start = start or cautious(circuit)
    descent = Descent(circuit, _all_first(circuit, order, start) or start)
    for site in _while_it_lasts(order, budget):
        outcomes = []
        for position in range(circuit.widths[site]):
            descent.take(site, position)
            outcomes.append((descent.violations, descent.cost))
        descent.take(site, outcomes.index(min(outcomes)))
    return tuple(descent.choice)


def _all_first(circuit: Circuit, order: Sequence[int], start: Choice) -> Choice | None:
    """Each site's first move, if those are legal together. Some are legal only together."""
    eager = list(start)
    for site in order:
        eager[site] = 0
    return tuple(eager) if circuit.cost(tuple(eager)) is not None else None


def _while_it_lasts(order: Sequence[int], budget: Budget | None) -> Iterator[int]:
    for visited, site in enumerate(order, 1):
        if visited % _SITES_PER_LOOK == 0 and budget and budget.is_over():
            return
        yield site


def cautious(circuit: Circuit) -> Choice:
    return tuple(width - 1 for width in circuit.widths)


def cheapest_each(circuit: Circuit) -> Choice:
    return tuple(costs.index(min(costs)) for costs in circuit.own_costs)
