"""Runs a strategy over all the parts of a problem."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from insitu.analysis.cost.prices import Vector, add
from insitu.analysis.solve import exhaustive
from insitu.analysis.solve.circuit import Choice, Circuit, total
from insitu.analysis.solve.descent import descend
from insitu.analysis.solve.greedy import pinned_first, visiting_order
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.parts import Part, Parts
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.propagation import Contradiction
from insitu.rules.model.graph import Move, Node
from insitu.rules.options import GREEDY_ORDERS

Progress = Callable[[int, int], None]  # the parts that are done, and how many there are
_LONG_STAGES = 2  # demands to stay in place, and the first criterion


@dataclass(frozen=True, slots=True)
class Outcome:
    moves: dict[Node, Move]
    cost: Vector
    bound: Vector
    was_interrupted: bool = False

    @property
    def is_proved(self) -> bool:
        return self.cost[:_LONG_STAGES] == self.bound[:_LONG_STAGES]


class Search:
    """Raises Contradiction if no plan is legal, and TimeoutError if it finds none in time."""

    def __init__(self, problem: Problem, parts: Parts, progress: Progress | None = None) -> None:
        self._problem, self._parts = problem, parts
        self._progress = progress or (lambda done, count: None)
        self._deadline = time.monotonic() + problem.time_limit
        self._shapes: dict[int, Incumbent] = {}
        for part in parts.open:
            if id(part.circuit) not in self._shapes:
                self._shapes[id(part.circuit)] = Incumbent(part.circuit)

    def greedy(self, order: Sequence[Node]) -> Outcome:
        """Sites that are left out of the order get a new buffer."""
        ranks = _ranks(order)
        results: dict[tuple[int, tuple[int, ...]], tuple[Choice, Vector | None]] = {}
        found = []
        for part in self._parts.open:
            key = id(part.circuit), _local(part, ranks)
            if key not in results:
                choice = descend(part.circuit, key[1])
                results[key] = choice, part.circuit.cost(choice)
            choice, cost = results[key]
            if cost is None:  # demands to stay in place left it no legal start
                best = self._shapes[id(part.circuit)]
                self._solve(best, self._deadline)
                choice, cost = best.choice, best.cost
            found.append((choice, cost))
        return self._outcome(found)

    def optimal(self) -> Outcome:
        shapes = list(self._shapes.values())
        for best in shapes:
            best.offer(_cheapest_each(best.circuit))
            if best.cost is None:
                best.offer(descend(best.circuit, range(len(best.circuit.widths))[::-1]))
        hard = [best for best in shapes if not best.is_proved(best.circuit.stages)]
        hard.sort(key=lambda best: best.circuit.size)
        was_interrupted = True
        with suppress(KeyboardInterrupt):
            for done, best in enumerate(hard):
                self._progress(done, len(hard))
                now = time.monotonic()
                self._solve(best, now + (self._deadline - now) / min(len(hard) - done, 4))
            for best in hard:
                if not best.is_proved(_LONG_STAGES):
                    self._solve(best, self._deadline)
            was_interrupted = False
        self._try_every_order()
        bests = (self._shapes[id(part.circuit)] for part in self._parts.open)
        return self._outcome([(best.choice, best.cost) for best in bests], was_interrupted)

    def _solve(self, best: Incumbent, deadline: float) -> None:
        if best.cost is not None and time.monotonic() >= deadline:
            return
        if exhaustive.is_small(best.circuit):
            found = exhaustive.cheapest(best.circuit)
            if found is None:
                raise Contradiction
            best.choice, best.cost, best.bound = found[0], found[1], list(found[1])
        else:
            from insitu.analysis.solve.optimal import optimize

            optimize(best, _LONG_STAGES, deadline)

    def _try_every_order(self) -> None:
        """Where the search fell short, no greedy order may do better."""
        shapes = self._shapes
        short = [p for p in self._parts.open if not shapes[id(p.circuit)].is_proved(_LONG_STAGES)]
        for strategy in GREEDY_ORDERS if short else ():
            ranks = _ranks(visiting_order(self._problem.graph, self._problem.sites, strategy))
            for shape, order in {(id(part.circuit), _local(part, ranks)) for part in short}:
                shapes[shape].offer(descend(shapes[shape].circuit, order))

    def _outcome(
        self, found: Sequence[tuple[Choice, Vector | None]], was_interrupted: bool = False
    ) -> Outcome:
        moves, costs = dict(self._parts.settled), []
        for part, (choice, cost) in zip(self._parts.open, found, strict=True):
            if cost is None:
                raise TimeoutError
            costs.append(cost)
            for site, offered, position in zip(part.sites, part.moves, choice, strict=True):
                moves[site] = offered[position]
        constant = self._parts.constant
        bounds = (tuple(self._shapes[id(part.circuit)].bound) for part in self._parts.open)
        cost, bound = (add(constant, total(each, len(constant))) for each in (costs, bounds))
        return Outcome(moves, cost, bound, was_interrupted)


def _ranks(order: Sequence[Node]) -> dict[Node, int]:
    return {site: rank for rank, site in enumerate(pinned_first(order))}


def _local(part: Part, ranks: dict[Node, int]) -> tuple[int, ...]:
    visited = (position for position, site in enumerate(part.sites) if site in ranks)
    return tuple(sorted(visited, key=lambda position: ranks[part.sites[position]]))


def _cheapest_each(circuit: Circuit) -> Choice:
    return tuple(costs.index(min(costs)) for costs in circuit.own_costs)
