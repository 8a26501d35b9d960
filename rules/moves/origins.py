"""The tensors from which a value may come to have its storage."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from insitu.rules.model.graph import Graph, Need, Node, Scope, Step, Use, Wish
from insitu.rules.model.views import Cast, Collapse, Expand, Opaque, Slice, View
from insitu.rules.moves.elisions import Elision
from insitu.rules.moves.survey import inputs_like

# That lead back to one tensor. More are noted in `dropped_offers`, which keeps the offers linear.
_MOST_WISHES = 32

Steps = tuple[Step, ...]


class Origin(NamedTuple):
    node: Node
    steps: Steps  # the views that lead to it from the wish's source
    is_input: bool  # an elementwise op lies between the two


class Origins:
    """Walks back from a wish's source to the tensors whose storage it may come to have."""

    def __init__(self, graph: Graph, elisions: Mapping[Node, Elision]) -> None:
        self._graph, self._elisions = graph, elisions
        self._joins = {target for jump in graph.jumps for _, target in jump.pairs}
        back = (jump for jump in graph.jumps if jump.goes_back)
        self._comes_round_to = {sent: target for jump in back for sent, target in jump.pairs}
        self._carried = set(self._comes_round_to.values())
        self._wished = {wish.source for wish in graph.wishes}
        self._visits: Counter[Node] = Counter()
        self._reads: defaultdict[Node, list[Use]] = defaultdict(list)
        for use in graph.uses if graph.wishes or graph.stores else ():
            if use.need is Need.CONTENTS:
                self._reads[use.node].append(use)

    def of(self, wish: Wish) -> Iterator[Origin]:
        """Later tensors come first."""
        pending = [Origin(wish.source, (), is_input=False)]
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
                        Origin(other, (*steps, *more), is_input or other in node.in_step)
                    )

    def follows(self, origin: Origin, wish: Wish, placed: set[Node]) -> bool:
        """True if a tensor goes where its base is placed, and gains nothing by parting from it."""
        node, base = origin.node, origin.node.base
        if base is None or base not in placed or node is wish.source:
            return False
        if base.refill or not (node.inherits and base.is_destination):
            return False
        return base.scope is node.scope and len(self._reads[base]) == 1

    def _before(self, node: Node, wish: Wish, claims: bool) -> Iterator[tuple[Node, Steps]]:
        if node in self._carried and node.scope is wish.scope:
            return  # what the last trip yielded has a wish of its own, to be where this is
        if node in self._comes_round_to and node.scope is not wish.scope:
            yield self._comes_round_to[node], ()
        elif node in self._joins and node.is_static:
            yield from ((source, ()) for source in node.incoming)
        elif node.base and (node.inherits or not claims):
            if not isinstance(node.view, Slice | Opaque) and node.base.sizes is not None:
                yield node.base, (_inverse(node.view, node.base),) if node.view else ()
        elif claims and (elision := self._elisions.get(node)) and not elision.is_strided:
            yield elision.source, elision.back
        elif claims and ("rowwise" if node.by_rows else "overwrite") in self._graph.options.moves:
            dying = (each for each in inputs_like(node) if self._reads[each][-1].op is node.op)
            yield from ((each, ()) for each in dying if each not in self._wished)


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
