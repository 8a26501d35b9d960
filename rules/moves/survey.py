"""What the moves may ask of a graph."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from insitu.rules.model.contents import closure, is_worth_keeping, reads_by_node
from insitu.rules.model.graph import Graph, Need, Node, Use
from insitu.rules.model.liveness import Readers
from insitu.rules.model.views import Opaque
from insitu.rules.moves.early import EarlyValues
from insitu.rules.moves.elisions import find_elisions
from insitu.rules.moves.partial import narrow_copies


class Survey:
    def __init__(self, graph: Graph, *, prunes: bool) -> None:
        """Notes in the graph what prices rest on: refills, partial copies and rearrangements."""
        self.graph, self.options, self.prunes = graph, graph.options, prunes
        self.tensors = list(graph.nodes)  # the program's own, without the views that offers add
        self.early = EarlyValues(graph)
        _spread_refills(graph)
        if "disjoint" in self.options.moves and not graph.has_map_layouts:
            narrow_copies(graph)
        self.elisions = find_elisions(graph)
        self.guarded = guarded_views(graph)
        self._written = {w.node: w.point for w in graph.writes if not w.node.source}

    def is_open(self, site: Node) -> bool:
        """True if it may lie in storage that the program has not named for it."""
        is_pinned = bool(site.pin and site.pin.message) or site.sizes is None
        return site.may_move and not is_pinned and site not in self.graph.aligned

    def contents(self, site: Node) -> Node | None:
        """What has to be copied in if it leaves its base."""
        source = site.source or (site.base if site.inherits else None)
        return source if source and is_worth_keeping(self.graph, source, site) else None

    def is_hopeless(self, site: Node, parent: Node) -> bool:
        """True if the offer is to be pruned: every plan reads the parent after the site's write."""
        # Under `guard`, a later read may turn out not to mind the write.
        if not self.prunes or "guard" in self.options.allow or site not in self._written:
            return False
        return self._readers.follow(parent, self._written[site])

    @cached_property
    def reads(self) -> defaultdict[Node, list[Use]]:
        """The uses of each tensor's contents by the program. Offers add theirs only at the end."""
        return reads_by_node(self.graph)

    @cached_property
    def _readers(self) -> Readers:
        return Readers(filter(_surely_reads, self.graph.uses))


def inputs_like(node: Node) -> list[Node]:
    """The inputs that are read in step with a result, and whose buffers would hold it."""
    inputs = dict.fromkeys(node.in_step)
    return [each for each in inputs if each.type == node.type and each.space == node.space]


def guarded_views(graph: Graph) -> set[Node]:
    """The tensors that may not be written, with the views of them."""
    views: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.base and not node.is_destination:
            views[node.base].append(node)
    return closure((node for node in graph.nodes if node.guard), lambda node: views.get(node, ()))


def _surely_reads(use: Use) -> bool:
    is_whole = use.need is Need.CONTENTS and not use.window and not use.in_step
    return is_whole and use.node.is_defined and (use.feeds is None or use.feeds.is_needed)


def _spread_refills(graph: Graph) -> None:
    """An unwritten site can be made as its base can, and so can any view of a uniform tensor."""
    written = {write.spares or write.node for write in graph.writes}
    written.update(node for call in graph.calls.values() for node in call.lent.values())
    for node in graph.nodes:
        refill = node.base.refill if node.base and node.inherits and node not in written else None
        if refill and refill.producer and (node.view or node in graph.captured):
            continue
        if refill and not isinstance(node.view, Opaque):
            node.refill = refill
