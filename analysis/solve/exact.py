"""Finds the cheapest legal plan of one part, by the method that suits its size and shape."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

from insitu.analysis.budget import OutOfSteps, Steps
from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve import sweep
from insitu.analysis.solve.circuit import Body, Choice, Circuit, total
from insitu.analysis.solve.decomposition import decompose
from insitu.analysis.solve.descent import cheapest_each
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.optimal import optimize
from insitu.analysis.solve.propagation import Contradiction
from insitu.analysis.solve.relaxation import Relaxation

LONG_STAGES = 2  # demands to stay in place, and the first criterion
LARGE = 2_000  # atoms, from which Z3's time grows faster than the part
_MOST_ROUNDS = 12


class Exact:
    """Raises Contradiction if no plan is legal. Pieces of one shape are solved once."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._known: dict[Circuit, Incumbent] = {}

    def improve(self, best: Incumbent) -> None:
        """Raises the bound and lowers the cost, until they meet or the steps run out."""
        if best.circuit.size >= LARGE:
            with suppress(OutOfSteps):
                if self._without_paying(best) or self._lazily(best):
                    return
        self._directly(best)

    def _directly(self, best: Incumbent) -> None:
        try:
            choice = sweep.cheapest(best.circuit, best.cost)
        except sweep.TooWide:
            optimize(best, LONG_STAGES, self._steps)
            return
        if choice is None:
            raise Contradiction
        best.settle(choice)

    def _without_paying(self, best: Incumbent) -> bool:
        """Bans all that a plan need not pay in the long stages, which cuts most parts apart."""
        circuit, first = best.circuit, best.circuit.firsts[-1]
        bans = [
            body
            for body, vector in circuit.costs
            if any(vector[:LONG_STAGES]) and not (len(body) == 1 and 0 < body[0] < first)
        ]
        for atom, costs in zip(circuit.firsts, circuit.own_costs, strict=False):
            least = min(costs)[:LONG_STAGES]
            bans += [(atom + p,) for p, cost in enumerate(costs) if cost[:LONG_STAGES] > least]
        definitions = _definitions(circuit) | {circuit.size: bans}
        conflicts = [*circuit.conflicts, circuit.size]
        try:
            choice, bound = self._in_pieces(circuit, definitions, conflicts, circuit.costs)
        except Contradiction:
            return False
        best.offer(choice)
        best.learn(bound)
        return True

    def _lazily(self, best: Incumbent) -> bool:
        """Solves ever more of the rules: those that the last plan broke. Each gives a bound."""
        circuit = best.circuit
        relaxed, choice = Relaxation(circuit), cheapest_each(circuit)
        for round_ in range(_MOST_ROUNDS):
            if not relaxed.refine(choice, overlapping=4**round_ - 1):
                best.offer(choice)
                return best.is_proved(LONG_STAGES)
            rules = relaxed.definitions(), relaxed.conflicts, relaxed.costs
            choice, bound = self._in_pieces(circuit, *rules)
            best.offer(choice)
            best.learn(bound)
        return False

    def _in_pieces(
        self,
        circuit: Circuit,
        definitions: dict[int, list[Body]],
        conflicts: Iterable[int],
        costs: Iterable[tuple[Body, Vector]],
    ) -> tuple[Choice, Vector]:
        """The best plan for a circuit's sites under other rules, and its bound."""
        if self._steps.budget.is_over():
            raise OutOfSteps
        sites = _sites(circuit)
        found = decompose(sites, definitions, conflicts, costs, circuit.stages)
        atoms, bounds = [moves[0] for moves in found.open_moves], [found.constant]
        for piece, its_sites in found.pieces:
            best = self._solved(piece)
            bounds.append(tuple(best.bound))
            for site, position in zip(its_sites, best.choice, strict=True):
                atoms[site] = found.open_moves[site][position]
        choice = tuple(atom - site.start for atom, site in zip(atoms, sites, strict=True))
        return choice, total(bounds, circuit.stages)

    def _solved(self, piece: Circuit) -> Incumbent:
        if (best := self._known.get(piece)) is None:
            best = self._known[piece] = Incumbent(piece)
            best.offer(cheapest_each(piece))
            if not best.is_proved(piece.stages):
                self._directly(best)
        if best.cost is None:
            raise OutOfSteps
        return best


def _sites(circuit: Circuit) -> list[range]:
    return [range(first, end) for first, end in pairwise(circuit.firsts)]


def _definitions(circuit: Circuit) -> dict[int, list[Body]]:
    return {atom: list(circuit.bodies(atom)) for atom in range(circuit.firsts[-1], circuit.size)}
