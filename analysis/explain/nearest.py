"""Of the cheapest plans, the one that has the most copies in common with another tool's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import MAIN, Vector
from insitu.analysis.explain.alternatives import copying
from insitu.analysis.solve.circuit import Body, holds
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.strategies import parts_of
from insitu.analysis.solve.variants import Variants
from insitu.rules.model.graph import Node, Offer


def nearest_optimum(
    problem: Problem, optimum: Mapping[Node, Offer], copied: Collection[Node]
) -> dict[Node, Offer]:
    """Ties are common: of the ops that share a fill, any one may keep it."""
    bodies = [b for node, each in copying(problem).items() if node not in copied for b in each]
    parts, moves = parts_of(problem, watched=bodies), dict(optimum)
    foreign: defaultdict[int, list[Body]] = defaultdict(list)
    for home, body in parts.locate(bodies):
        if home is not None:
            foreign[home].append(body)
    variants = Variants(Budget.of(problem.graph.options), MAIN + 2)
    for home, unshared in foreign.items():
        part = parts.open[home]
        choice = part.choice(optimum)
        values = part.circuit.evaluate(choice)
        if any(holds(body, values) for body in unshared):
            costs: list[tuple[Body, Vector]] = [(body, (0, 0, 1)) for body in unshared]
            costs += [(body, (*vector[: MAIN + 1], 0)) for body, vector in part.circuit.costs]
            circuit = replace(part.circuit, costs=tuple(costs), stages=MAIN + 2)
            rows = zip(
                part.sites, part.moves, variants.best(circuit, hint=choice).choice, strict=True
            )
            moves.update((site, offered[position]) for site, offered, position in rows)
    return moves
