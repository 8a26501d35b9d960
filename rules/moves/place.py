"""The move `place`: build a tensor where it will end up, so that a later copy has nothing to do."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from insitu.ir.indices import Term
from insitu.ir.types import is_static
from insitu.rules.model.graph import Graph, Need, Node, Offer, Rank, Scope, Step, Use, Views, Wish
from insitu.rules.model.liveness import arrival
from insitu.rules.model.views import (
    Cast,
    Collapse,
    Expand,
    Opaque,
    Slice,
    View,
    lies_within,
    may_repeat,
    static,
)
from insitu.rules.moves.elisions import Elision
from insitu.rules.moves.sole_heirs import sole_heirs
from insitu.rules.moves.survey import Survey, inputs_like

# Two caps keep the offers linear. A wish that meets either is noted in `dropped_offers`.
_MOST_WISHES = 32  # that lead back to one tensor
_MOST_UPDATES = 128  # of a target, between a tensor's birth and its insertion

Steps = tuple[Step, ...]


class _Origin(NamedTuple):
    node: Node
    steps: Steps  # the views that lead to it from the wish's source
    is_input: bool  # an elementwise op lies between the two


def place(survey: Survey) -> Iterator[Offer]:
    graph = survey.graph
    if not graph.may_place:
        return
    origins, placer = _Origins(graph, survey.elisions), _Placer(survey)
    in_place_anyway = sole_heirs(graph) if survey.prunes else set()
    for wish in (wish for wish in graph.wishes if wish.source not in in_place_anyway):
        if not (wish.source.is_defined and (wish.target.base or wish.target).is_needed):
            continue
        placed: set[Node] = set()
        for origin in reversed(list(origins.of(wish))):
            node = origin.node
            if node.base in placed and node is not wish.source and origins.only_updates(node):
                placed.add(node)
            elif found := placer.storage(origin, wish):
                placed.add(node)
                yield from placer.offers(origin, wish, *found)


class _Origins:
    """Walks back from a wish's source to the tensors whose storage it may come to have."""

    def __init__(self, graph: Graph, elisions: Mapping[Node, Elision]) -> None:
        self._graph, self._elisions = graph, elisions
        self._joins = {target for jump in graph.jumps for _, target in jump.pairs}
        back = (jump for jump in graph.jumps if jump.goes_back)
        self._comes_round_to = {sent: target for jump in back for sent, target in jump.pairs}
        self._wished = {wish.source for wish in graph.wishes}
        self._visits: Counter[Node] = Counter()
        self._reads: defaultdict[Node, list[Use]] = defaultdict(list)
        for use in graph.uses if graph.wishes else ():
            if use.need is Need.CONTENTS:
                self._reads[use.node].append(use)

    def of(self, wish: Wish) -> Iterator[_Origin]:
        """Later tensors come first."""
        pending = [_Origin(wish.source, (), is_input=False)]
        seen = {wish.source, wish.target}
        while pending:
            node, steps, is_input = origin = pending.pop()
            if not wish.scope.holds(node.scope):
                continue
            claims = node.is_placeable and not _repeats_within(node.scope, wish.scope)
            self._visits[node] += 1
            earlier = list(self._before(node, wish, claims))
            if self._visits[node] > _MOST_WISHES and (claims or earlier):
                self._graph.dropped_offers.append(wish.target)
                continue
            if claims and not node.pin:
                yield origin
            for other, more in earlier:
                if other not in seen:
                    seen.add(other)
                    pending.append(
                        _Origin(other, (*steps, *more), is_input or other in node.in_step)
                    )

    def only_updates(self, node: Node) -> bool:
        """True if a tensor can follow its base anywhere, and gains nothing by parting from it."""
        base = node.base
        if base is None or base.refill or not (node.inherits and base.is_destination):
            return False
        return base.scope is node.scope and len(self._reads[base]) == 1

    def _before(self, node: Node, wish: Wish, claims: bool) -> Iterator[tuple[Node, Steps]]:
        if node in self._comes_round_to and node.scope is not wish.scope:
            yield self._comes_round_to[node], ()
        elif node in self._joins and node.is_static:
            yield from ((source, ()) for source in node.incoming)
        elif node.base and (node.inherits or not claims):
            if not isinstance(node.view, Slice | Opaque) and node.base.sizes is not None:
                yield node.base, (_inverse(node.view, node.base),) if node.view else ()
        elif claims and (elision := self._elisions.get(node)) and not elision.is_strided:
            yield elision.source, elision.back
        elif claims and "overwrite" in self._graph.options.moves:
            dying = (each for each in inputs_like(node) if self._reads[each][-1].op is node.op)
            yield from ((each, ()) for each in dying if each not in self._wished)


class _Placer:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._graph, self._early = survey, survey.graph, survey.early
        self._offered: set[tuple[object, ...]] = set()
        self._placed: set[Node] = set()
        self._partial = {use.feeds for use in survey.graph.uses if use.skips_window}

    def storage(self, origin: _Origin, wish: Wish) -> tuple[Node, Steps] | None:
        """None if the wish's target cannot be had when the tensor is born."""
        node = origin.node
        found = self._anchor(wish.target, node)
        if found is None or found[0].space != node.space:
            return None
        anchor, steps = found[0], []
        for view, type_ in (*found[1], *origin.steps):
            if (known := self._known(view, node)) is None:
                return None
            steps.append((known, type_))
        if self._may_stop_between(node, wish.target) and not self._is_in_bounds(anchor, steps):
            return None  # an assertion may be what keeps the program from writing there
        return anchor, tuple(steps)

    def offers(self, origin: _Origin, wish: Wish, anchor: Node, steps: Steps) -> Iterator[Offer]:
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

    def _may_stop_between(self, first: Node, last: Node) -> bool:
        stops = self._graph.stops
        return bisect_left(stops, first.point) < bisect_left(stops, last.point)

    def _is_in_bounds(self, anchor: Node, steps: Sequence[Step]) -> bool:
        """True if the views lie within the anchor on every input."""
        types = [anchor.type, *(type_ for _, type_ in steps)]
        if not all(map(is_static, types)):
            return False
        return all(
            lies_within(view, getattr(whole, "shape", ()), self._graph.indices)
            for (view, _), whole in zip(steps, types, strict=False)
            if isinstance(view, Slice)
        )

    def _anchor(self, target: Node, user: Node) -> tuple[Node, list[Step]] | None:
        """The nearest storage around the target that can be had when a tensor is born."""
        node, steps = target, list[Step]()
        for _ in range(_MOST_UPDATES):
            if node is user or isinstance(node.supply, str):
                return None
            is_visible = user.scope.sees(node.scope) and node.sizes is not None
            if is_visible and (node.point < user.point or self._may_float(node, user)):
                return node, steps[::-1]
            overwritten = node.is_computed and node not in self._partial
            if not node.base or overwritten or isinstance(node.view, Opaque) or node.floor:
                return None
            if isinstance(node.view, Slice) and may_repeat(node.view, self._graph.indices):
                return None
            if node.view:
                steps.append((node.view, node.type))
            elif node.shape != node.base.shape:
                steps.append((Cast(node.shape), node.type))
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

    def _known(self, view: View, user: Node) -> View | None:
        """The view, in terms of what is known when a tensor is born."""
        if isinstance(view, Slice):
            parts = view.offsets, view.sizes, view.strides
            offsets, sizes, strides = (self._early.terms(p, user.scope, user.point) for p in parts)
            if offsets is None or sizes is None or strides is None:
                return None
            kept = [size for d, size in enumerate(sizes) if d not in view.dropped]
            known = Slice(offsets, sizes, strides, static(kept))
            return known if known.dropped == view.dropped else None
        if isinstance(view, Expand):
            sizes = self._early.terms(view.sizes, user.scope, user.point)
            return None if sizes is None else replace(view, sizes=sizes)
        return view


def _inverse(view: View, base: Node) -> Step:
    shape = base.shape or ()
    if isinstance(view, Collapse):
        return Expand(view.groups, base.sizes or (), shape), base.type
    if isinstance(view, Expand):
        return Collapse(view.groups, view.shape, shape), base.type
    return Cast(shape), base.type


def _repeats_within(scope: Scope, outer: Scope) -> bool:
    while scope is not outer and scope.parent:
        if scope.loop or (scope.siblings and scope.siblings.cycle):
            return True
        scope = scope.parent
    return False
