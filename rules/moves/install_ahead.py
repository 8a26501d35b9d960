"""Adds to a graph the targets that offers have ahead of the program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from insitu.rules.model.graph import Ahead, Graph, Need, Node, Offer, Point, Rank, Use
from insitu.rules.model.views import Slice


class Aheads:
    def __init__(self, graph: Graph, just_before: Callable[[Point], Point]) -> None:
        self._graph, self._just_before = graph, just_before
        self._chains: dict[Ahead, list[Node]] = {}  # each ends in the target
        self._sites: defaultdict[Ahead, dict[Node, None]] = defaultdict(dict)

    def node(self, ahead: Ahead, site: Node) -> Node:
        """The target, which this site may be stored in."""
        if ahead not in self._chains:
            chain = self._chains[ahead] = [self._fill(ahead)] if ahead.fill else self._views(ahead)
            chain[-1].is_computed = chain[-1].is_defined = chain[-1].is_needed = True
        self._sites[ahead][site] = None
        return self._chains[ahead][-1]

    def finish(self) -> None:
        """An update that does not take its target over minds whatever is built there."""
        if not self._chains:
            return
        uses = self._graph.uses
        starts = {use.feeds: use for use in uses if use.inherited}
        for ahead, chain in self._chains.items():
            update, target = ahead.update, chain[-1]
            uses.append(replace(starts[update], node=target))
            others = tuple(offer for offer in update.moves if offer.ahead is not ahead)
            if ahead.older and ahead.spares:
                ahead.spares.only_for = others
                self._serve(ahead, ahead.older, chain)
            else:
                uses.append(Use(target, update.point, update.scope, update.op, only_for=others))

    def _fill(self, ahead: Ahead) -> Node:
        update = ahead.update
        point = self._just_before(ahead.before)
        node = self._graph.add_node(update.type, update.op, update.scope, point)
        node.sizes, node.space, node.filled_parts = ahead.sizes, update.space, update.filled_parts
        node.may_move = node.is_lazy = True
        node.moves = [Offer("fresh", node, refill=ahead.fill, is_deferred=True, rank=Rank.FRESH)]
        return node

    def _views(self, ahead: Ahead) -> list[Node]:
        update, base, chain = ahead.update, ahead.older, []
        assert base
        for view, type_ in ahead.steps:
            point = self._just_before(ahead.before)
            self._graph.uses.append(Use(base, point, update.scope, update.op, Need.STORAGE))
            node = self._graph.add_node(type_, update.op, update.scope, point)
            node.base, node.view, node.space, node.is_lazy = base, view, update.space, True
            node.moves = [Offer("inplace", node, base, rank=Rank.STAY)]
            chain.append(base := node)
        return chain

    def _serve(self, ahead: Ahead, older: Node, chain: list[Node]) -> None:
        """The views exist, and read the older tensor, only for the offers that use them."""
        served = [each for site in self._sites[ahead] for each in site.moves if each.ahead is ahead]
        for node in chain:
            node.serves = served
        first = chain[0]
        window = first.view if isinstance(first.view, Slice) else None
        self._graph.uses.append(
            Use(older, first.point, first.scope, first.op, window=window, only_for=tuple(served))
        )
