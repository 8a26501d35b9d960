"""The move `refill`: run a fill or a broadcast again in place of copying its result."""

from __future__ import annotations

from dataclasses import replace

from insitu.rules.model.demand import surely_used
from insitu.rules.model.graph import Graph, Node, Refill, Use
from insitu.rules.model.views import Opaque


def spread_refills(graph: Graph) -> None:
    """An unwritten site can be made as its base can, and so can any view of a uniform tensor."""
    written = {write.spares or write.node for write in graph.writes}
    written.update(node for call in graph.calls.values() for node in call.lent.values())
    for node in graph.nodes:
        refill = node.base.refill if node.base and node.inherits and node not in written else None
        if refill and refill.producer and (node.view or node in graph.captured):
            continue
        if refill and not isinstance(node.view, Opaque):
            node.refill = refill


def fillings(
    graph: Graph, source: Node | None, prune: bool
) -> list[tuple[Node | None, Refill | None]]:
    """The ways to give a buffer a source's contents: by a copy, or by a refill."""
    if source is None or source.refill is None:
        return [(source, None)]
    # To fill in a scalar is always legal, and cheaper than to copy by every other criterion.
    is_better = prune and not source.refill.producer and "refilled" not in graph.options.criteria
    return [(None, source.refill)] if is_better else [(None, source.refill), (source, None)]


def credit_fills(graph: Graph) -> None:
    """A fill that goes unused has only moved to where it is run again, which adds no work.

    The last site in the fill's own block that takes all of it gets the credit.
    """
    takers = {
        source: node
        for node in graph.nodes
        for source in [node.source or node.base]
        if source and _is_fill(source) and source.scope is node.scope and not node.is_lazy
        if any(move.refill for move in node.moves)
    }
    used = surely_used(graph) if takers else set()
    for fill, node in takers.items():
        if fill not in used:
            node.moves = [replace(m, replaces=fill) if m.refill else m for m in node.moves]


def _is_fill(node: Node) -> bool:
    return node.is_lazy and node.is_destination and bool(node.refill and node.refill.scalar)


def read_refill_inputs(graph: Graph) -> None:
    """A broadcast reads its input both before it writes and after, as the two must not overlap."""
    for node in graph.nodes:
        moves = tuple(move for move in node.moves if move.refill and move.refill.inputs)
        for each in moves[0].refill.inputs if moves and moves[0].refill else ():
            for point in (node.point, (*node.point, 0)):
                graph.uses.append(Use(each, point, node.scope, node.op, only_for=moves))
