"""The moves that each site is offered, in the order in which a greedy strategy tries them."""

from __future__ import annotations

from collections import defaultdict

from insitu.rules.model.contents import closure, is_worth_keeping
from insitu.rules.model.graph import Graph, Move, Need, Node, Refill, Use
from insitu.rules.model.liveness import Readers
from insitu.rules.model.views import Opaque
from insitu.rules.moves.place import find_places

_MOST_READERS = 32  # of an input that may be overwritten; more would make the rules quadratic


def offer_moves(graph: Graph, *, prune: bool = True) -> None:
    """Unless told not to, leaves out moves that the rules would refuse under every plan."""
    moves = graph.options.moves
    _spread_refills(graph)
    places = find_places(graph) if "place" in moves else {}
    futile = _Futile(graph, prune)
    for node in graph.nodes:
        if not node.may_move:
            whole = node.base or node
            copies = node.source and is_worth_keeping(graph, node.source, whole)
            if node.base:
                node.moves = [Move("inplace", node.base, node.source if copies else None)]
            refill = node.source.refill if node.source and copies else None
            if node.base and refill and not refill.producer:
                node.moves.append(Move("inplace", node.base, refill=refill))
        elif (node.pin and node.pin.message) or node.sizes is None:
            node.moves = [Move("inplace", node.base)]
        else:
            _offer(graph, node, places.get(node, []), futile)


def _offer(graph: Graph, node: Node, places: list[tuple[Node, bool]], futile: _Futile) -> None:
    source = node.source or (node.base if node.inherits else None)
    if source and not is_worth_keeping(graph, source, node):
        source = None
    refill = source.refill if source else None
    fillings: list[tuple[Node | None, Refill | None]] = [(None, refill)] if refill else []
    # To fill in a scalar is always legal, and cheaper than to copy by every other criterion.
    if not refill or refill.producer or not futile.prunes or "refilled" in graph.options.criteria:
        fillings.append((source, None))
    if node.base and node.base.space == node.space and not futile.is_spoiled(node, node.base):
        node.moves.append(Move("inplace", node.base))
    for target, borrows in places:
        placed = [Move("place", target, *filling, borrows) for filling in fillings]
        node.moves += placed
        while target.serves is not None and target.base:
            target.serves += placed
            target = target.base
    if source is None and "overwrite" in graph.options.moves:
        for other in dict.fromkeys(node.in_step):
            alike = other.type == node.type and other.space == node.space
            if alike and other is not node.base and futile.may_borrow(node, other):
                node.moves.append(Move("overwrite", other, borrows=True))
    node.moves += [Move("fresh", None, *filling) for filling in fillings]
    for each in refill.inputs if refill else ():
        refilling = tuple(move for move in node.moves if move.refill)
        # It is read both before the node is written and after, as the two must not overlap.
        for point in (node.point, (*node.point, 0)):
            graph.uses.append(Use(each, point, node.scope, node.op, only_for=refilling))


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


class _Futile:
    def __init__(self, graph: Graph, prune: bool) -> None:
        self.prunes = prune
        self._written = {w.node: w.point for w in graph.writes if not w.node.source}
        self._readers = Readers(use for use in graph.uses if _surely_reads(graph, use))
        self._uses: defaultdict[Node, int] = defaultdict(int)
        for use in graph.uses:
            self._uses[use.node] += 1
        views: defaultdict[Node | None, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            if not node.is_destination and node.base:
                views[node.base].append(node)
        # To write over a copy of one of these, that copy would have to be paid for first.
        self._guarded = closure((n for n in graph.nodes if n.guard), lambda n: views.get(n, ()))

    def is_spoiled(self, node: Node, parent: Node) -> bool:
        point = self._written.get(node)
        return self.prunes and point is not None and self._readers.follow(parent, point)

    def may_borrow(self, node: Node, parent: Node) -> bool:
        is_free = parent not in self._guarded and self._uses[parent] <= 2 * _MOST_READERS
        return is_free and not self.is_spoiled(node, parent)


def _surely_reads(graph: Graph, use: Use) -> bool:
    whole = use.need is Need.CONTENTS and not use.window and not use.in_step
    return whole and use.node.is_defined and (use.feeds is None or use.feeds.is_needed)
