"""Runs a strategy over all the parts of a problem."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from insitu.analysis.budget import Budget, OutOfSteps, Work
from insitu.analysis.cost.prices import Vector, add
from insitu.analysis.solve.assignment import Assignment, Decide, local_order, ranks_of, visit_of
from insitu.analysis.solve.circuit import Choice, total
from insitu.analysis.solve.descent import cautious, cheapest_each, descend
from insitu.analysis.solve.exact import LARGE, LONG_STAGES, Exact
from insitu.analysis.solve.greedy import greedy_order
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.parts import Parts
from insitu.analysis.solve.problem import Problem
from insitu.rules.model.graph import Node, Offer
from insitu.rules.options import BY_COST, GREEDY_ORDERS

Progress = Callable[[int, int], None]  # the parts that are done, and how many there are
_GRACE = 1.0  # seconds for greedy descents, once the search is out of time or interrupted


class Outcome(Struct, frozen=True):
    moves: dict[Node, Offer]
    cost: Vector
    bound: Vector

    @property
    def is_proved(self) -> bool:
        return self.cost[:LONG_STAGES] == self.bound[:LONG_STAGES]


class Search:
    """Raises Contradiction if no plan is legal, and OutOfSteps if it finds none."""

    def __init__(
        self, problem: Problem, parts: Parts, budget: Budget, progress: Progress | None = None
    ) -> None:
        self._problem, self._parts, self._budget = problem, parts, budget
        self._progress = progress or (lambda done, count: None)
        self._steps = budget.steps(Work.PARTS)
        self._shapes: dict[int, Incumbent] = {}
        for part in parts.open:
            if id(part.circuit) not in self._shapes:
                self._shapes[id(part.circuit)] = Incumbent(part.circuit)

    def by(self, decide: Decide) -> Outcome:
        """Raises ValueError if the strategy leaves a conflict."""
        assignment = Assignment(self._problem, self._parts, self._budget)
        decide(assignment)
        found = assignment.priced()
        for part, (_, cost) in zip(self._parts.open, found, strict=True):
            if cost is None:
                where = self._problem.names.place(part.sites[0])
                raise ValueError(f"the strategy has left a conflict in the part at {where}")
        return self._outcome(found)

    def optimal(self) -> Outcome:
        """Small parts go first, so that a hard one cannot use up their steps."""
        shapes = list(self._shapes.values())
        try:
            for best in shapes:
                self._start(best)
            hard = [best for best in shapes if not best.is_proved(best.circuit.stages)]
            hard.sort(key=lambda best: best.circuit.size)
            for done, best in enumerate(hard):
                self._progress(done, len(hard))
                if best.cost is None or not self._budget.is_over():
                    Exact(self._steps).improve(best)
        except KeyboardInterrupt:
            self._budget.interrupt()
        self._try_every_order(self._budget.with_grace(_GRACE))
        bests = (self._shapes[id(part.circuit)] for part in self._parts.open)
        return self._outcome([(best.choice, best.cost) for best in bests])

    def _start(self, best: Incumbent) -> None:
        circuit = best.circuit
        if best.offer(cheapest_each(circuit)) is None and circuit.size < LARGE:
            best.offer(descend(circuit, range(len(circuit.widths))[::-1]))

    def _try_every_order(self, budget: Budget) -> None:
        """Where the search fell short, no greedy order may do better."""
        shapes = self._shapes
        short = [p for p in self._parts.open if not shapes[id(p.circuit)].is_proved(LONG_STAGES)]
        for best in {id(part.circuit): shapes[id(part.circuit)] for part in short}.values():
            best.offer(cautious(best.circuit))
        for strategy in (*GREEDY_ORDERS, BY_COST) if short else ():
            ranks, visit = ranks_of(greedy_order(self._problem, strategy)), visit_of(strategy)
            orders = ((id(part.circuit), local_order(part, ranks)) for part in short)
            for shape, order in dict.fromkeys(orders):
                shapes[shape].offer(visit(shapes[shape].circuit, order, (), budget))
            if budget.is_over():
                return

    def _outcome(self, found: Sequence[tuple[Choice, Vector | None]]) -> Outcome:
        moves, costs = dict(self._parts.settled), []
        for part, (choice, cost) in zip(self._parts.open, found, strict=True):
            if cost is None:
                raise OutOfSteps
            costs.append(cost)
            for site, offered, position in zip(part.sites, part.moves, choice, strict=True):
                moves[site] = offered[position]
        constant = self._parts.constant
        bounds = (tuple(self._shapes[id(part.circuit)].bound) for part in self._parts.open)
        cost, bound = (add(constant, total(each, len(constant))) for each in (costs, bounds))
        return Outcome(moves, cost, bound)
