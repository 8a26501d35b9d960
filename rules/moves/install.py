"""Adds offers to a graph, with the views, reads and conditions that each of them states."""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from itertools import count

from msgspec.structs import replace

from insitu.rules.model.graph import Graph, Guard, Need, Node, Offer, Point, Rank, Use, Views
from insitu.rules.model.liveness import arrival
from insitu.rules.moves.install_ahead import Aheads
from insitu.rules.moves.restoring import install_restoring


class Installer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._serial = count()
        self._restoring: list[Offer] = []
        self._chains: list[tuple[Node, list[Node]]] = []  # each site with views that it may lie in
        self._aheads = Aheads(graph, self._just_before)

    def add(self, offer: Offer) -> None:
        site = offer.site
        if offer.ahead and not offer.parent:
            offer = replace(offer, parent=self._aheads.node(offer.ahead, site))
        if offer.parent and offer.through:
            offer = replace(
                offer, parent=self._take(site, offer.parent, offer.through), through=None
            )
        if offer.supersedes:
            site.moves[site.moves.index(offer.supersedes)] = replace(offer, supersedes=None)
        else:
            insort(site.moves, offer, key=lambda each: each.rank)
        if offer.work and offer.work.until:
            self._restoring.append(offer)
        if offer.is_retyped:
            self._graph.retypings.append(offer)
        if offer.condition:
            self._graph.conditions[site.op] = offer.condition
        if excuse := offer.excuses:
            excuse.use.only_for = tuple(dict.fromkeys([*excuse.use.only_for, *excuse.unless]))
            excuse.use.inherited = False

    def finish(self) -> None:
        """Once all offers are known, tells each view, read and write which of them it is for."""
        graph = self._graph
        for site, chain in self._chains:
            served = [offer for offer in site.moves if offer.parent is chain[-1]]
            for node in chain:
                node.serves = served
        self._aheads.finish()
        for position, write in enumerate(graph.writes):
            if write.node.moves and write.node.moves[0].is_view:
                running = tuple(offer for offer in write.node.moves if not offer.is_view)
                graph.writes[position] = replace(write, only_for=running)
        for site in graph.nodes:
            readers: defaultdict[tuple[Node, Point], list[Offer]] = defaultdict(list)
            for offer in site.moves:
                for read in offer.reads:
                    readers[read].append(offer)
            for (node, point), offers in readers.items():
                graph.uses.append(Use(node, point, site.scope, site.op, only_for=tuple(offers)))
        if self._restoring:
            install_restoring(graph, self._restoring)

    def _take(self, site: Node, anchor: Node, views: Views) -> Node:
        """The views are taken just before the tensor that may be stored in them is born."""
        if views.early_sizes is not None:
            anchor.sizes, anchor.supply = views.early_sizes, views.early_supply or anchor.supply
            anchor.point = self._just_before(arrival(site, anchor.scope))
        chain = [anchor]
        for view, type_ in views.steps or [(None, site.type)]:
            point = self._just_before(site.point)
            self._hold(chain[-1], point, site)
            node = self._graph.add_node(type_, site.op, site.scope, point)
            node.base, node.view, node.space, node.is_lazy = chain[-1], view, anchor.space, True
            node.moves = [Offer("inplace", node, node.base, rank=Rank.STAY)]
            chain.append(node)
        last = chain[-1]
        self._hold(last, site.point, site)
        last.guard = Guard.READ_ONLY if views.is_read_only else None
        last.wanted = views.wanted
        self._chains.append((site, chain[1:]))
        return last

    def _just_before(self, point: Point) -> Point:
        """A new point, later than any other that was made before this one."""
        return (*point[:-1], point[-1] - 1, next(self._serial))

    def _hold(self, node: Node, point: Point, site: Node) -> None:
        self._graph.uses.append(Use(node, point, site.scope, site.op, Need.STORAGE))
