"""The move `overwrite`: write an elementwise result over an input that dies there."""

from __future__ import annotations

from collections import defaultdict

from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Need, Node, Offer, Use
from insitu.rules.model.liveness import Readers


def inputs_like(node: Node) -> list[Node]:
    """The inputs that are read in step with a result, and whose buffers would hold it."""
    inputs = dict.fromkeys(node.in_step)
    return [each for each in inputs if each.type == node.type and each.space == node.space]


class Overwrites:
    def __init__(self, graph: Graph, prune: bool) -> None:
        # Under `guard`, a later read may turn out not to mind the write.
        self._prunes = prune and "guard" not in graph.options.allow
        self._written = {w.node: w.point for w in graph.writes if not w.node.source}
        self._readers = Readers(filter(_surely_reads, graph.uses))
        views: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            if node.base and not node.is_destination:
                views[node.base].append(node)
        # To write over a copy of one of these, that copy would have to be paid for first.
        self._guarded = closure((n for n in graph.nodes if n.guard), lambda n: views.get(n, ()))

    def offers(self, node: Node) -> list[Offer]:
        return [
            Offer("overwrite", each, borrows=True)
            for each in inputs_like(node)
            if each is not node.base and each not in self._guarded and not self.spoils(node, each)
        ]

    def spoils(self, node: Node, parent: Node) -> bool:
        """True if every plan reads all of the parent after the node is written."""
        point = self._written.get(node)
        return self._prunes and point is not None and self._readers.follow(parent, point)


def _surely_reads(use: Use) -> bool:
    is_whole = use.need is Need.CONTENTS and not use.window and not use.in_step
    return is_whole and use.node.is_defined and (use.feeds is None or use.feeds.is_needed)
