"""Runs a strategy over all the parts of a problem."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf

from insitu.analysis.cost.prices import Vector, add
from insitu.analysis.solve.circuit import Choice, Circuit, total
from insitu.analysis.solve.descent import cautious, cheapest_each, descend
from insitu.analysis.solve.exact import LARGE, LONG_STAGES, Exact
from insitu.analysis.solve.greedy import pinned_first, visiting_order
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.parts import Part, Parts
from insitu.analysis.solve.problem import Problem
from insitu.rules.model.graph import Node, Offer
from insitu.rules.options import GREEDY_ORDERS

Progress = Callable[[int, int], None]  # the parts that are done, and how many there are
_GRACE = 1.0  # seconds for greedy descents, once the search is out of time or interrupted


@dataclass(frozen=True, slots=True)
class Outcome:
    moves: dict[Node, Offer]
    cost: Vector
    bound: Vector
    was_interrupted: bool = False  # by Ctrl-C, or by a time limit that the user gave

    @property
    def is_proved(self) -> bool:
        return self.cost[:LONG_STAGES] == self.bound[:LONG_STAGES]


class Search:
    """Raises Contradiction if no plan is legal, and TimeoutError if it finds none in time."""

    def __init__(self, problem: Problem, parts: Parts, progress: Progress | None = None) -> None:
        self._problem, self._parts = problem, parts
        self._progress = progress or (lambda done, count: None)
        self._deadline = time.monotonic() + problem.time_limit
        # Only a limit that the user gave, or Ctrl-C, keeps a descent from its end.
        self._last_moment = self._deadline if problem.graph.options.has_time_limit else inf
        self._was_interrupted = False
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
                try:
                    results[key] = self._descend_to_legal(part.circuit, key[1])
                except KeyboardInterrupt:
                    self._was_interrupted, self._last_moment = True, 0
                    results[key] = self._descend_to_legal(part.circuit, key[1])
            found.append(results[key])
        return self._outcome(found, is_short=self._was_interrupted or self._is_late())

    def _is_late(self) -> bool:
        return time.monotonic() > self._last_moment

    def _descend_to_legal(
        self, circuit: Circuit, order: Sequence[int]
    ) -> tuple[Choice, Vector | None]:
        """Demands to stay in place may leave no legal start. Any legal plan will do for one."""
        choice = descend(circuit, order, deadline=self._last_moment)
        if (cost := circuit.cost(choice)) is not None:
            return choice, cost
        start = Incumbent(replace(circuit, costs=()))
        start.offer(descend(circuit, range(len(circuit.widths)), choice, self._last_moment))
        if start.cost is None:
            Exact(self._deadline).improve(start)
        if start.cost is None:
            raise TimeoutError
        choice = descend(circuit, order, start.choice, self._last_moment)
        return choice, circuit.cost(choice)

    def optimal(self) -> Outcome:
        shapes = list(self._shapes.values())
        try:
            for best in shapes:
                self._start(best)
            hard = [best for best in shapes if not best.is_proved(best.circuit.stages)]
            hard.sort(key=lambda best: best.circuit.size)
            for done, best in enumerate(hard):
                self._progress(done, len(hard))
                now = time.monotonic()
                self._solve(best, now + (self._deadline - now) / min(len(hard) - done, 4))
            for best in hard:
                if not best.is_proved(LONG_STAGES):
                    self._solve(best, self._deadline)
        except KeyboardInterrupt:
            self._was_interrupted, self._last_moment = True, time.monotonic()
        is_short = self._is_late() and not all(best.is_proved(LONG_STAGES) for best in shapes)
        with suppress(KeyboardInterrupt):
            self._try_every_order(max(self._last_moment, time.monotonic()) + _GRACE)
        bests = (self._shapes[id(part.circuit)] for part in self._parts.open)
        found = [(best.choice, best.cost) for best in bests]
        return self._outcome(found, is_short=is_short or self._was_interrupted)

    def _start(self, best: Incumbent) -> None:
        circuit = best.circuit
        if best.offer(cheapest_each(circuit)) is None and circuit.size < LARGE:
            best.offer(descend(circuit, range(len(circuit.widths))[::-1]))

    def _solve(self, best: Incumbent, deadline: float) -> None:
        if best.cost is None or time.monotonic() < deadline:
            Exact(deadline).improve(best)

    def _try_every_order(self, deadline: float) -> None:
        """Where the search fell short, no greedy order may do better."""
        shapes = self._shapes
        short = [p for p in self._parts.open if not shapes[id(p.circuit)].is_proved(LONG_STAGES)]
        for best in {id(part.circuit): shapes[id(part.circuit)] for part in short}.values():
            best.offer(cautious(best.circuit))
        for strategy in GREEDY_ORDERS if short else ():
            ranks = _ranks(visiting_order(self._problem.graph, self._problem.sites, strategy))
            for shape, order in {(id(part.circuit), _local(part, ranks)) for part in short}:
                shapes[shape].offer(descend(shapes[shape].circuit, order, deadline=deadline))
            if time.monotonic() > deadline:
                return

    def _outcome(self, found: Sequence[tuple[Choice, Vector | None]], *, is_short: bool) -> Outcome:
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
        return Outcome(moves, cost, bound, is_short)


def _ranks(order: Sequence[Node]) -> dict[Node, int]:
    return {site: rank for rank, site in enumerate(pinned_first(order))}


def _local(part: Part, ranks: dict[Node, int]) -> tuple[int, ...]:
    visited = (position for position, site in enumerate(part.sites) if site in ranks)
    return tuple(sorted(visited, key=lambda position: ranks[part.sites[position]]))
