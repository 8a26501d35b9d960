"""Restates costs so that fewer of them tie two sites together. No plan's total changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.circuit import Body

Costs = list[tuple[Body, Vector]]


def factored(
    costs: Costs, sites: Sequence[Sequence[int]], bodies: Callable[[int], list[Body]]
) -> Costs:
    """What all moves of a site pay under one condition is a cost of that condition alone.

    A fill costs its bytes wherever it lies, but only if some reader does not run it again.
    """
    site_of = {move: site for site in sites for move in site}
    groups: defaultdict[tuple[int, Body], dict[int, int]] = defaultdict(dict)  # places in `costs`
    for at, (body, _) in enumerate(costs):
        if len(body) > 1 and body[0] in site_of:
            groups[site_of[body[0]][0], body[1:]].setdefault(body[0], at)
    costs = list(costs)
    for (first, condition), places in groups.items():
        if len(places) < len(site_of[first]):
            continue
        vectors = (costs[at][1] for at in places.values())
        common = tuple(map(min, zip(*vectors, strict=True)))
        for at in places.values():
            body, vector = costs[at]
            costs[at] = body, tuple(map(int.__sub__, vector, common))
        costs.append((_as_a_move(condition, site_of, bodies), common))
    return [(body, vector) for body, vector in costs if any(vector)]


def _as_a_move(
    condition: Body, moves: Mapping[int, object], bodies: Callable[[int], list[Body]]
) -> Body:
    if len(condition) == 1 and len(found := bodies(condition[0])) == 1:
        (body,) = found
        if len(body) == 1 and body[0] in moves:
            return body
    return condition
