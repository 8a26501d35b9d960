"""What a plan could be without one of its copies, or without greedy's mistakes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import MAIN
from insitu.analysis.explain.regret import regrets
from insitu.analysis.solve.circuit import Body, Choice, Trial, holds
from insitu.analysis.solve.problem import Charge, Problem
from insitu.analysis.solve.strategies import parts_of
from insitu.analysis.solve.variants import Best, Variants
from insitu.rules.model.graph import Node, Offer


class Alternative(Struct, frozen=True):
    weight: int | None  # in the main stage, or None if no legal plan was found
    is_proved: bool
    instead: tuple[Node, ...] = ()  # the copies that it adds


class Misstep(Struct, frozen=True):
    site: Node
    better: Offer
    loss: int
    copies: tuple[Node, ...]  # that the best plan has after this decision and not before


def is_copy(problem: Problem, charge: Charge) -> bool:
    """True also for a `linalg.copy` that runs."""
    runs_a_copy = problem.prices.of(charge.node).is_copy and not charge.move.is_view
    return bool(charge.move.source) or runs_a_copy


def is_refill(problem: Problem, charge: Charge) -> bool:
    """False for one that only takes the place of the program's own fill."""
    is_credited = problem.prices.replaced_fill(charge.node, charge.move) and not charge.is_surcharge
    return bool(charge.move.refill) and not is_credited


def paid_by_tensor(problem: Problem, charges: Iterable[Charge]) -> dict[Node, Counter[str]]:
    paid: defaultdict[Node, Counter[str]] = defaultdict(Counter)
    for charge in charges:
        paid[charge.node].update(problem.amounts(charge))
    return paid


def copying(problem: Problem, *, or_refilling: bool = False) -> dict[Node, list[Body]]:
    """For each tensor, the conditions under which it is copied into."""
    found: defaultdict[Node, list[Body]] = defaultdict(list)
    for charge in problem.charges:
        if is_copy(problem, charge) or (or_refilling and is_refill(problem, charge)):
            found[charge.node].append(charge.body)
    return found


class Alternatives:
    def __init__(self, problem: Problem, moves: Mapping[Node, Offer]) -> None:
        """`moves` is a legal plan. All the searches share one budget."""
        self._bodies = {flag: copying(problem, or_refilling=flag) for flag in (False, True)}
        watched = [body for each in self._bodies[True].values() for body in each]
        self._parts = parts_of(problem, watched=watched)
        self._variants = Variants(Budget.of(problem.graph.options))
        self._copies: list[dict[Node, list[Body]]] = [{} for _ in self._parts.open]
        for node, each in self._bodies[False].items():
            for position, body in self._parts.locate(each):
                if position is not None:
                    self._copies[position].setdefault(node, []).append(body)
        self._choices = [part.choice(moves) for part in self._parts.open]
        self._bests = [
            self._variants.best(part.circuit, hint=choice)
            for part, choice in zip(self._parts.open, self._choices, strict=True)
        ]
        self._trials: dict[int, Trial] = {}
        self.optimum = self._parts.constant[MAIN] + sum(map(_weight, self._bests))
        self._unproved = {p for p, best in enumerate(self._bests) if not best.is_proved}
        self.is_proved = not self._unproved

    def without(self, copy: Node, *, or_refill: bool = False) -> Alternative:
        located = list(self._parts.locate(self._bodies[or_refill][copy]))
        homes, bodies = [home for home, _ in located], [body for _, body in located]
        if None in homes or (home := homes[0]) is None:
            return Alternative(None, is_proved=True)
        circuit, usual = self._parts.open[home].circuit, self._bests[home]
        if home not in self._trials:
            self._trials[home] = Trial(circuit, usual.choice)
        is_avoided = not any(holds(body, self._trials[home].values) for body in bodies)
        if not is_avoided and self._variants.is_unavoidable(self._trials[home], bodies):
            return Alternative(None, is_proved=True)
        best = usual if is_avoided else self._variants.best(circuit, bodies)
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
