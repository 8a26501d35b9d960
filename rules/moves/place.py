"""The move `place`: build a tensor where it will end up, so that a later copy has nothing to do."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from insitu.ir.indices import Term
from insitu.ir.types import is_static
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Node, Offer, Rank, Step, Views, Wish
from insitu.rules.model.liveness import arrival
from insitu.rules.model.views import (
    Cast,
    Opaque,
    Slice,
    lies_within,
    may_repeat,
)
from insitu.rules.moves.origins import Origin, Origins, Steps
from insitu.rules.moves.sole_heirs import sole_heirs
from insitu.rules.moves.survey import Survey

# Of a target, between a tensor's birth and its insertion. More are noted in `dropped_offers`.
MOST_UPDATES = 128


def place(survey: Survey) -> Iterator[Offer]:
    graph = survey.graph
    if not graph.may_place:
        return
    origins, placer = Origins(graph, survey.elisions), Placer(survey)
    in_place_anyway = sole_heirs(graph) if survey.prunes else set()
    for wish in (wish for wish in graph.wishes if wish.source not in in_place_anyway):
        if not (wish.source.is_defined and (wish.target.base or wish.target).is_needed):
            continue
        placed: set[Node] = set()
        for origin in reversed(list(origins.of(wish))):
            if origins.follows(origin, wish, placed):
                placed.add(origin.node)
            elif found := placer.storage(origin, wish):
                placed.add(origin.node)
                yield from placer.offers(origin, wish, *found)


class Placer:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._graph, self._early = survey, survey.graph, survey.early
        self._offered: set[tuple[object, ...]] = set()
        self._placed = {node for node in survey.tensors if node.floor and _may_leave(node)}
        self._partial = {use.feeds for use in survey.graph.uses if use.skips_window}

    def storage(self, origin: Origin, wish: Wish) -> tuple[Node, Steps] | None:
        """None if the wish's target cannot be had when the tensor is born."""
        node = origin.node
        found = self._anchor(wish.target, node) if bears_strides(self._survey, node, wish) else None
        if found is None or found[0].space != node.space:
            return None
        anchor = found[0]
        steps = self._early.steps((*found[1], *origin.steps), node.scope, node.point)
        if steps is None or not may_write_early(self._graph, node, wish, anchor, steps):
            return None
        return anchor, steps

    def offers(self, origin: Origin, wish: Wish, anchor: Node, steps: Steps) -> Iterator[Offer]:
        node, key = origin.node, (origin.node, anchor, *steps)
        is_new = key not in self._offered and (steps or anchor is not node.base)
        if not is_new or not self._survey.is_open(node):
            return
        self._offered.add(key)
        self._placed.add(node)
        sizes = self._floated_sizes(anchor, node) if anchor.point >= node.point else None
        is_part = any(isinstance(view, Slice) for view, _ in steps)
        yield Offer(
            "place",
            node,
            anchor,
            self._survey.contents(node),
            through=Views(steps, early_sizes=sizes),
            borrows=wish.borrows,
            is_eager=origin.is_input and is_part and anchor.floor is not None,
            rank=Rank.PLACE,
        )

    def _anchor(self, target: Node, user: Node) -> tuple[Node, list[Step]] | None:
        """The nearest storage around the target that can be had when a tensor is born."""
        node, steps = target, list[Step]()
        for _ in range(MOST_UPDATES):
            if node is user or isinstance(node.supply, str):
                return None
            is_visible = user.scope.sees(node.scope) and node.sizes is not None
            if is_visible and (node.point < user.point or self._may_float(node, user)):
                return node, steps[::-1]
            overwritten = node.is_computed and node not in self._partial
            if not node.base or overwritten or isinstance(node.view, Opaque) or node.floor:
                return None
            if node is not target and _repeats(self._graph, node):
                return None
            steps += step_to(node)
            node = node.base
        self._graph.dropped_offers.append(target)
        return None

    def _may_float(self, node: Node, user: Node) -> bool:
        if node.floor is None or node in self._placed:
            return False
        start = arrival(user, node.scope)
        if node.floor >= start or (node.base and node.base.point >= start):
            return False
        return self._floated_sizes(node, user) is not None

    def _floated_sizes(self, node: Node, user: Node) -> tuple[Term, ...] | None:
        if node.base or node.is_static:
            return node.sizes
        return self._early.terms(node.sizes or (), node.scope, arrival(user, node.scope))


def bears_strides(survey: Survey, node: Node, wish: Wish) -> bool:
    """Where the target's stride may be zero, the tensor must be written just as its copy would."""
    graph = survey.graph
    if not _repeats(graph, wish.target):
        return True
    is_elementwise = node is wish.source and bool(node.in_step) and not node.by_rows
    if not is_elementwise or survey.contents(node) or _may_stop(graph, node, wish):
        return False
    inputs = closure(node.in_step, lambda each: [each.base] if each.base else [])
    is_read_elsewhere = any(use.op is not wish.target.op for use in survey.reads[node])
    return not is_read_elsewhere and not any(_repeats(graph, each) for each in inputs)


def _repeats(graph: Graph, node: Node) -> bool:
    return isinstance(node.view, Slice) and may_repeat(node.view, graph.indices)


def _may_stop(graph: Graph, first: Node, wish: Wish) -> bool:
    return bisect_left(graph.stops, first.point) < bisect_left(graph.stops, wish.target.point)


def _may_leave(node: Node) -> bool:
    return any(move.parent not in (None, node.base) for move in node.moves)


def step_to(node: Node) -> Steps:
    """The view, if any, by which a tensor differs from its base."""
    if node.view:
        return ((node.view, node.type),)
    return ((Cast(node.shape), node.type),) if node.base and node.shape != node.base.shape else ()


def may_write_early(graph: Graph, first: Node, wish: Wish, anchor: Node, steps: Steps) -> bool:
    """False if an assertion on the way may be what keeps the program from writing there."""
    if not _may_stop(graph, first, wish):
        return True
    types = [anchor.type, *(type_ for _, type_ in steps)]
    return all(map(is_static, types)) and all(
        lies_within(view, getattr(whole, "shape", ()), graph.indices)
        for (view, _), whole in zip(steps, types, strict=False)
        if isinstance(view, Slice)
    )
