"""A plan in the making. Every strategy but the solver works on one, built in or a user's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import sub

from msgspec.structs import replace

from insitu.analysis.budget import Budget, OutOfSteps, Work
from insitu.analysis.cost.prices import Vector, add
from insitu.analysis.solve.circuit import Choice, Circuit
from insitu.analysis.solve.descent import Descent, cautious, descend, descend_by_cost
from insitu.analysis.solve.exact import Exact
from insitu.analysis.solve.greedy import greedy_order, pinned_first
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.parts import Part, Parts
from insitu.analysis.solve.problem import Problem
from insitu.rules.model.graph import Node, Offer
from insitu.rules.options import BY_COST

# How one part is settled: from its circuit, the order of its sites and a start.
Visit = Callable[[Circuit, Sequence[int], Choice, Budget], Choice]
Priced = tuple[Choice, Vector | None]  # without a cost, it is illegal


class Assignment:
    """Each site has a move at all times: at first a new buffer, where that is legal."""

    def __init__(self, problem: Problem, parts: Parts, budget: Budget) -> None:
        self.problem, self.parts, self._budget = problem, parts, budget
        self._steps = budget.steps(Work.PARTS)
        # A part is in at most one of these. Only those that are asked about get a `Descent`.
        self._visited: dict[int, Priced] = {}
        self._descents: dict[int, Descent] = {}
        self._history: list[Callable[[], None]] = []  # how to undo each step
        self._sum, self._shares = (
            (0, *parts.constant),
            [(0, *problem.prices.zero)] * len(parts.open),
        )
        self._stale = set(range(len(parts.open)))

    @cached_property
    def _homes(self) -> dict[Node, tuple[int, int]]:
        parts = enumerate(self.parts.open)
        return {site: (number, at) for number, part in parts for at, site in enumerate(part.sites)}

    def offers(self, site: Node) -> Sequence[Offer]:
        """Those that propagation has not ruled out."""
        if site in self.parts.settled:
            return [self.parts.settled[site]]
        number, at = self._homes[site]
        return self.parts.open[number].moves[at]

    def move(self, site: Node) -> Offer:
        if site in self.parts.settled:
            return self.parts.settled[site]
        number, at = self._homes[site]
        return self.offers(site)[self._descent(number).choice[at]]

    def neighbours(self, site: Node) -> list[Node]:
        """The other sites whose moves take part in a conflict with one of this site's."""
        if site in self.parts.settled:
            return []
        number, at = self._homes[site]
        sites = self.parts.open[number].sites
        return [sites[other] for other in self._descent(number).neighbours(at)]

    def is_legal(self, offer: Offer) -> bool:
        """True if to take it would add nothing to the conflicts."""
        offers = self.offers(offer.site)
        if offer not in offers or len(offers) == 1:
            return offer in offers
        number, at = self._homes[offer.site]
        return self._descent(number).is_legal(at, offers.index(offer))

    def take(self, offer: Offer) -> None:
        """One of the site's `offers`, even if it is not legal so far."""
        if offer.site in self.parts.settled:
            self._history.append(lambda: None)
            return
        number, at = self._homes[offer.site]
        before = self._descent(number).choice[at]
        self._set(number, at, self.offers(offer.site).index(offer))
        self._history.append(lambda: self._set(number, at, before))

    def undo(self) -> None:
        """The latest `take` or `descend` that is not yet undone."""
        if not self._history:
            raise ValueError("there is nothing to undo")
        self._history.pop()()

    def descend(self, order: Sequence[Node], visit: Visit = descend) -> None:
        """Visits these sites greedily. Parts of one shape, order and start share the work."""
        before = self._visited | {number: each.priced for number, each in self._descents.items()}
        ranks, after = ranks_of(order), {}
        results: dict[object, Priced] = {}
        for number, part in enumerate(self.parts.open):
            local, start = local_order(part, ranks), before[number][0] if number in before else ()
            key = id(part.circuit), local, start
            if key not in results:
                results[key] = self._legal(part.circuit, local, start, visit)
            after[number] = results[key]
        self._reset(after)
        self._history.append(lambda: self._reset(before))

    @property
    def violations(self) -> int:
        return self._summed()[0]

    @property
    def cost(self) -> Vector:
        return self._summed()[1:]

    def _summed(self) -> Vector:
        """The violations and the cost. Only the parts that have changed are counted again."""
        for number in self._stale:
            descent = self._descent(number)
            old, new = self._shares[number], (descent.violations, *descent.cost)
            self._sum, self._shares[number] = add(self._sum, tuple(map(sub, new, old))), new
        self._stale = set()
        return self._sum

    def priced(self) -> list[Priced]:
        """For each part."""
        numbers = range(len(self.parts.open))
        return [self._visited.get(number) or self._descent(number).priced for number in numbers]

    def _set(self, number: int, at: int, position: int) -> None:
        self._descent(number).take(at, position)
        self._stale.add(number)

    def _reset(self, visited: dict[int, Priced]) -> None:
        self._visited, self._descents = dict(visited), {}
        self._stale = set(range(len(self.parts.open)))

    def _descent(self, number: int) -> Descent:
        if number not in self._descents:
            circuit = self.parts.open[number].circuit
            if number in self._visited:
                start, _ = self._visited.pop(number)
            else:
                start, _ = self._legal(circuit, (), (), descend)
            self._descents[number] = Descent(circuit, start)
        return self._descents[number]

    def _legal(self, circuit: Circuit, order: Sequence[int], start: Choice, visit: Visit) -> Priced:
        """Demands to stay in place may leave no legal start. Any legal plan will do for one."""
        choice = visit(circuit, order, start or cautious(circuit), self._budget)
        if (cost := circuit.cost(choice)) is not None:
            return choice, cost
        legal = Incumbent(replace(circuit, costs=()))
        legal.offer(descend(circuit, range(len(circuit.widths)), choice, self._budget))
        if legal.cost is None:
            Exact(self._steps).improve(legal)
        if legal.cost is None:
            raise OutOfSteps
        choice = visit(circuit, order, legal.choice, self._budget)
        return choice, circuit.cost(choice)


Decide = Callable[[Assignment], None]


def built_in(strategy: str) -> Decide:
    def decide(assignment: Assignment) -> None:
        assignment.descend(greedy_order(assignment.problem, strategy), visit_of(strategy))

    return decide


def visit_of(strategy: str) -> Visit:
    return descend_by_cost if strategy == BY_COST else descend


def ranks_of(order: Sequence[Node]) -> dict[Node, int]:
    return {site: rank for rank, site in enumerate(pinned_first(order))}


def local_order(part: Part, ranks: dict[Node, int]) -> tuple[int, ...]:
    visited = (position for position, site in enumerate(part.sites) if site in ranks)
    return tuple(sorted(visited, key=lambda position: ranks[part.sites[position]]))
