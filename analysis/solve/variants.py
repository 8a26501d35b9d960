"""Solves one part of a problem again, with something more forbidden."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.budget import Budget, Work
from insitu.analysis.cost.prices import MAIN, Vector
from insitu.analysis.solve import sweep
from insitu.analysis.solve.circuit import Body, Choice, Circuit, Trial, assemble
from insitu.analysis.solve.descent import descend
from insitu.analysis.solve.exact import Exact
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.propagation import Contradiction

_MOST_NEAR = 100  # atoms


class Best(Struct, frozen=True):
    choice: Choice
    cost: Vector | None  # None if no legal plan was found
    is_proved: bool  # that none is cheaper in the main stage, or that none is legal


class Variants:
    def __init__(self, budget: Budget, stages: int = MAIN + 1) -> None:
        """Only the first `stages` are minded. Parts of one shape share their answers."""
        self._exact = Exact(budget.steps(Work.PARTS))
        self._stages = stages
        self._known: dict[tuple[int, tuple[Body, ...]], tuple[Circuit, Best]] = {}

    def best(self, circuit: Circuit, banned: Sequence[Body] = (), hint: Choice = ()) -> Best:
        key = id(circuit), tuple(banned)
        if key not in self._known:
            self._known[key] = circuit, self._solve(self._narrowed(circuit, banned), hint)
        return self._known[key][1]

    def is_unavoidable(self, plan: Trial, banned: Sequence[Body]) -> bool:
        """True if a few rules show it: those that the plan breaks as one site of a ban changes."""
        circuit, broken = plan.circuit, set[int]()
        moves = {abs(x) for body in banned for x in body if abs(x) < circuit.firsts[-1]}
        for site in {circuit.site_of(move) for move in moves}:
            for position in (*range(circuit.widths[site]), plan.choice[site]):
                broken.update(a for a in plan.move(site, position) if plan.is_broken(a))
        definitions: dict[int, Sequence[Body]] = {circuit.size: banned}
        sites, pending = set[int](), [*broken, *(abs(x) for body in banned for x in body)]
        while pending and len(definitions) < _MOST_NEAR:
            if (atom := pending.pop()) < circuit.firsts[-1]:
                sites.add(circuit.site_of(atom))
            elif atom not in definitions:
                definitions[atom] = circuit.bodies(atom)
                pending += (abs(x) for body in definitions[atom] for x in body)
        if pending:
            return False
        ranges = [range(*circuit.firsts[site : site + 2]) for site in sorted(sites)]
        near, _ = assemble(ranges, definitions, [*broken, circuit.size], (), circuit.stages)
        with suppress(sweep.TooWide):
            return sweep.cheapest(near) is None
        return False

    def _narrowed(self, circuit: Circuit, banned: Sequence[Body]) -> Circuit:
        cut = ((body, vector[: self._stages]) for body, vector in circuit.costs)
        return replace(
            circuit,
            definitions=(*circuit.definitions, tuple(banned)),
            conflicts=(*circuit.conflicts, circuit.size),
            costs=tuple((body, vector) for body, vector in cut if any(vector)),
            stages=self._stages,
        )

    def _solve(self, circuit: Circuit, hint: Choice) -> Best:
        best = Incumbent(circuit)
        if hint:
            best.offer(hint)
        try:
            if not best.is_proved(circuit.stages):
                self._exact.improve(best)
        except Contradiction:
            return Best((), None, is_proved=True)
        if not best.is_proved(MAIN + 1):
            best.offer(descend(circuit, range(len(circuit.widths))[::-1]))
        return Best(best.choice, best.cost, best.is_proved(MAIN + 1))
