"""The cheapest plans, in order. Each part is ranked by itself, and a heap merges the rankings."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count

from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.circuit import Body, Choice, Circuit, holds, total
from insitu.analysis.solve.parts import Part, Parts
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome
from insitu.analysis.solve.strategies import parts_of
from insitu.analysis.solve.variants import Best, Variants
from insitu.rules.model.graph import Node

Uptake = tuple[tuple[Body, ...], ...]  # for each site, the conditions under which it has a buffer


class _Ranking:
    """Plans that differ only at sites which need no buffer give one program, and count as one."""

    def __init__(self, circuit: Circuit, uptake: Uptake, first: Best, variants: Variants) -> None:
        self._circuit, self._uptake, self._variants = circuit, uptake, variants
        self._found, self._seen = [first], [self._essence(first.choice)]

    def at(self, rank: int) -> Best:
        while len(self._found) <= rank and self._found[-1].cost:
            self._found.append(best := self._variants.best(self._circuit, self._seen))
            if best.cost:
                self._seen.append(self._essence(best.choice))
        return self._found[min(rank, len(self._found) - 1)]

    def _essence(self, choice: Choice) -> Body:
        values = self._circuit.evaluate(choice)
        sites = zip(self._circuit.firsts, choice, self._uptake, strict=False)
        return tuple(f + p for f, p, bodies in sites if any(holds(b, values) for b in bodies))


def ranked(problem: Problem, best: Outcome) -> Iterator[tuple[Outcome, bool]]:
    """From `best` on, each with whether it is proved that no later plan is cheaper."""
    uptake = {site: _uptake(problem, site) for site in problem.sites}
    parts = parts_of(problem, watched=[body for each in uptake.values() for body in each])
    stages = len(problem.prices.stages)
    variants = Variants(Budget.of(problem.graph.options), stages)
    rankings = [_ranking(parts, part, uptake, best, variants) for part in parts.open]

    def cost(ranks: dict[int, int]) -> Vector:
        chosen = (rankings[part].at(rank).cost or () for part, rank in ranks.items())
        usual = (tuple(-x for x in rankings[part].at(0).cost or ()) for part in ranks)
        return total([best.cost, *chosen, *usual], stages)

    # An entry gives the ranks that are above zero. Only the last of them, or a later part's, may
    # rise, so that each combination is reached once.
    ticket, is_proved = count(), best.is_proved
    heap: list[tuple[Vector, int, dict[int, int]]] = [(best.cost, next(ticket), {})]
    while heap:
        paid, _, ranks = heappop(heap)
        moves = dict(best.moves)
        for position, rank in ranks.items():
            part, choice = parts.open[position], rankings[position].at(rank).choice
            moves.update((s, m[p]) for s, m, p in zip(part.sites, part.moves, choice, strict=True))
        yield Outcome(moves, paid, _bound(best, paid)), is_proved
        for position in range(max(ranks, default=0), len(rankings)):
            raised = ranks | {position: ranks.get(position, 0) + 1}
            found = rankings[position].at(raised[position])
            is_proved &= found.is_proved
            if found.cost:
                heappush(heap, (cost(raised), next(ticket), raised))


def _uptake(problem: Problem, site: Node) -> list[Body]:
    """Each body names a move too, which keeps it in the site's own part."""
    if site in problem.graph.surely_used:
        return [()]
    used = problem.atoms.get(f"used({site.id})")
    return [(problem.move_atoms[move], used) for move in site.moves] if used else []


def _ranking(
    parts: Parts, part: Part, uptake: dict[Node, list[Body]], best: Outcome, variants: Variants
) -> _Ranking:
    local = tuple(tuple(body for _, body in parts.locate(uptake[site])) for site in part.sites)
    choice = part.choice(best.moves)
    return _Ranking(part.circuit, local, Best(choice, part.circuit.cost(choice), True), variants)


def _bound(best: Outcome, cost: Vector) -> Vector:
    """A stage's bound holds only among plans that are as good as the best in those before."""
    return tuple(least * (cost[:n] == best.cost[:n]) for n, least in enumerate(best.bound))
