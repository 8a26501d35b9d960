"""Finds where a tensor could be built so that a later copy has nothing to do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from insitu.ir import Type
from insitu.ir.indices import Term, unknowns
from insitu.rules.model.graph import Graph, Need, Node, Point, Scope, Use, Wish
from insitu.rules.model.views import Cast, Collapse, Expand, Opaque, Slice, View, may_repeat, static

Step = tuple[View, Type]  # a view, and the type of the tensor that it gives
_REACH = 128  # nodes to walk from one wish, so that long chains stay linear


def find_places(graph: Graph) -> dict[Node, list[tuple[Node, bool]]]:
    """For each tensor, the new views that it may be built in, and whether each is borrowed."""
    placer = _Placer(graph)
    for wish in graph.wishes:
        if wish.source.is_defined and (wish.target.base or wish.target).is_needed:
            for claimant, steps in placer.claimants(wish):
                placer.offer(claimant, wish, steps)
    return placer.places


class _Placer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.places: defaultdict[Node, list[tuple[Node, bool]]] = defaultdict(list)
        self._serial = count()
        self._offered: set[tuple[object, ...]] = set()
        self._joins = {target for jump in graph.jumps for _, target in jump.pairs}
        back = (jump for jump in graph.jumps if jump.goes_back)
        self._comes_round_to = {sent: target for jump in back for sent, target in jump.pairs}
        self._partial = {use.feeds for use in graph.uses if use.skips_window}

    def claimants(self, wish: Wish) -> Iterator[tuple[Node, tuple[Step, ...]]]:
        """The tensors whose storage the source may come to have, and the views from it to each."""
        pending: list[tuple[Node, tuple[Step, ...]]] = [(wish.source, ())]
        seen = {wish.source, wish.target}
        while pending and len(seen) < _REACH:
            node, steps = pending.pop()
            if not wish.scope.holds(node.scope):
                continue
            claims = node.is_placeable and not _repeats_within(node.scope, wish.scope)
            if claims and not node.pin:
                yield node, steps
            onward: list[Node] = []
            if node in self._comes_round_to and node.scope is not wish.scope:
                onward = [self._comes_round_to[node]]
            elif node in self._joins and node.is_static:
                onward = node.incoming
            elif node.base and (node.inherits or not claims):
                if isinstance(node.view, Slice | Opaque) or node.base.sizes is None:
                    continue
                if node.view:
                    steps = (*steps, (_inverse(node.view, node.base), node.base.type))
                onward = [node.base]
            pending += [(other, steps) for other in onward if other not in seen]
            seen.update(onward)

    def offer(self, claimant: Node, wish: Wish, later: Sequence[Step]) -> None:
        found = self._anchor(wish.target, claimant)
        if found is None or found[0].space != claimant.space:
            return
        anchor, first = found
        steps = [(self._early(view, claimant), type_) for view, type_ in (*first, *later)]
        key = (claimant, anchor, *steps)
        if key in self._offered or any(view is None for view, _ in steps):
            return
        if not steps and anchor is claimant.base:
            return
        if anchor.point >= claimant.point:
            anchor.point = self._before(_arrival(claimant, anchor.scope))
        self._offered.add(key)
        target = anchor
        for view, type_ in steps or [(None, claimant.type)]:
            point = self._before(claimant.point)
            self._hold(target, point, claimant)
            base, target = target, self._graph.add_node(type_, claimant.op, claimant.scope, point)
            target.base, target.view, target.space = base, view, anchor.space
            target.is_lazy, target.serves = True, []
        self._hold(target, claimant.point, claimant)
        self.places[claimant].append((target, wish.borrows))

    def _hold(self, node: Node, point: Point, user: Node) -> None:
        self._graph.uses.append(Use(node, point, user.scope, user.op, Need.STORAGE))

    def _anchor(self, node: Node, claimant: Node) -> tuple[Node, list[Step]] | None:
        """The nearest storage around the target that can be had when the claimant is made."""
        steps: list[Step] = []
        for _ in range(_REACH):
            if node is claimant or isinstance(node.supply, str):
                break
            is_visible = claimant.scope.sees(node.scope) and node.sizes is not None
            if is_visible and (node.point < claimant.point or self._may_float(node, claimant)):
                return node, steps[::-1]
            overwritten = node.is_computed and node not in self._partial
            if not node.base or overwritten or isinstance(node.view, Opaque) or node.floor:
                break
            if isinstance(node.view, Slice) and may_repeat(node.view, self._graph.indices):
                break
            if node.view:
                steps.append((node.view, node.type))
            elif node.shape != node.base.shape:
                steps.append((Cast(node.shape), node.type))
            node = node.base
        return None

    def _may_float(self, node: Node, claimant: Node) -> bool:
        if node.floor is None or node in self.places:
            return False
        arrival = _arrival(claimant, node.scope)
        return node.floor < arrival and (node.base is None or node.base.point < arrival)

    def _before(self, point: Point) -> Point:
        return (*point[:-1], point[-1] - 1, next(self._serial))

    def _early(self, view: View, claimant: Node) -> View | None:
        """The view, in terms of what is known when the claimant is made."""
        if isinstance(view, Slice):
            parts = [
                self._known(part, claimant) for part in (view.offsets, view.sizes, view.strides)
            ]
            offsets, sizes, strides = parts
            if offsets is None or sizes is None or strides is None:
                return None
            kept = [size for d, size in enumerate(sizes) if d not in view.dropped]
            early = Slice(offsets, sizes, strides, static(kept))
            return early if early.dropped == view.dropped else None
        if isinstance(view, Expand):
            sizes = self._known(view.sizes, claimant)
            return None if sizes is None else replace(view, sizes=sizes)
        return view

    def _known(self, terms: Sequence[Term], claimant: Node) -> tuple[Term, ...] | None:
        known = []
        for term in terms:
            if not self._is_known(term, claimant):
                term = self._graph.indices.expand(term)
                if not self._is_known(term, claimant):
                    return None
            known.append(term)
        return tuple(known)

    def _is_known(self, term: Term, claimant: Node) -> bool:
        births = (self._graph.born.get(value) for value in unknowns(term))
        return all(
            birth is not None and birth[1] < claimant.point and claimant.scope.sees(birth[0])
            for birth in births
        )


def _inverse(view: View, base: Node) -> View:
    shape = base.shape or ()
    if isinstance(view, Collapse):
        return Expand(view.groups, base.sizes or (), shape)
    if isinstance(view, Expand):
        return Collapse(view.groups, view.shape, shape)
    return Cast(shape)


def _repeats_within(scope: Scope, outer: Scope) -> bool:
    while scope is not outer and scope.parent:
        if scope.loop or (scope.siblings and scope.siblings.cycle):
            return True
        scope = scope.parent
    return False


def _arrival(node: Node, scope: Scope) -> Point:
    """The point of a scope at which control sets out for a node within it."""
    inner, point = node.scope, node.point
    while inner is not scope and inner.parent:
        inner, point = inner.parent, inner.opens
    return point if inner is scope else scope.start
