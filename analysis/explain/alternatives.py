"""What a plan could be without one of its copies, or without greedy's mistakes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from insitu.analysis.explain.regret import regrets
from insitu.analysis.solve.circuit import Body, Choice, holds
from insitu.analysis.solve.planner import parts_of
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.variants import MAIN, Best, Variants
from insitu.rules.model.graph import Move, Node


@dataclass(frozen=True, slots=True)
class Alternative:
    weight: int | None  # in the main stage, or None if no legal plan was found
    is_proved: bool
    instead: tuple[Node, ...] = ()  # the copies that it adds


@dataclass(frozen=True, slots=True)
class Misstep:
    site: Node
    better: Move
    loss: int
    copies: tuple[Node, ...]  # that the best plan has after this decision and not before


def copying(problem: Problem) -> dict[Node, list[Body]]:
    """For each tensor, the conditions under which it is copied into."""
    found: defaultdict[Node, list[Body]] = defaultdict(list)
    for charge in problem.charges:
        if charge.move.source:
            found[charge.node].append(charge.body)
    return found


class Alternatives:
    def __init__(self, problem: Problem, moves: Mapping[Node, Move]) -> None:
        """`moves` is a legal plan. All the searches share the problem's time limit."""
        bodies = copying(problem)
        self._parts = parts_of(problem, watched=[b for each in bodies.values() for b in each])
        self._variants = Variants(problem.graph.options.time_limit)
        self._forced: set[Node] = set()
        self._homes: dict[Node, int] = {}
        self._copies: list[dict[Node, list[Body]]] = [{} for _ in self._parts.open]
        for node, each in bodies.items():
            for position, body in self._parts.locate(each):
                if position is None:
                    self._forced.add(node)
                else:
                    self._homes[node] = position
                    self._copies[position].setdefault(node, []).append(body)
        self._choices = [part.choice(moves) for part in self._parts.open]
        self._bests = [
            self._variants.best(part.circuit, hint=choice)
            for part, choice in zip(self._parts.open, self._choices, strict=True)
        ]
        self.optimum = self._parts.constant[MAIN] + sum(map(_weight, self._bests))
        self._unproved = {p for p, best in enumerate(self._bests) if not best.is_proved}
        self.is_proved = not self._unproved

    def without(self, copy: Node) -> Alternative:
        if copy in self._forced:
            return Alternative(None, is_proved=True)
        home = self._homes[copy]
        circuit, usual = self._parts.open[home].circuit, self._bests[home]
        is_avoided = copy not in self._copies_under(home, usual.choice)
        best = usual if is_avoided else self._variants.best(circuit, self._copies[home][copy])
        if best.cost is None:
            return Alternative(None, best.is_proved)
        return Alternative(
            self.optimum - _weight(usual) + _weight(best),
            best.is_proved and self._unproved <= {home},
            self._added(home, self._choices[home], best.choice),
        )

    def missteps(self, order: Sequence[Node]) -> Iterator[Misstep]:
        """Sites that the order leaves out count as decided before all others."""
        ranks = {site: rank for rank, site in enumerate(order)}
        for home, part in enumerate(self._parts.open):
            choice = self._choices[home]
            visits = [ranks.get(site, -1) for site in part.sites]
            local = sorted(range(len(visits)), key=visits.__getitem__)
            for regret in regrets(part.circuit, choice, local, self._variants):
                better = part.moves[regret.site][regret.before.choice[regret.site]]
                added = self._added(home, regret.before.choice, regret.after.choice)
                yield Misstep(part.sites[regret.site], better, regret.loss, added)

    def _copies_under(self, home: int, choice: Choice) -> list[Node]:
        values = self._parts.open[home].circuit.evaluate(choice)
        copies = self._copies[home].items()
        return [node for node, bodies in copies if any(holds(body, values) for body in bodies)]

    def _added(self, home: int, old: Choice, new: Choice) -> tuple[Node, ...]:
        before = set(self._copies_under(home, old))
        return tuple(node for node in self._copies_under(home, new) if node not in before)


def _weight(best: Best) -> int:
    assert best.cost
    return best.cost[MAIN]
