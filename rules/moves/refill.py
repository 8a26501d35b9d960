"""The move `refill`: run a fill or a broadcast again in place of copying its result."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.moves.survey import Survey


def refill(survey: Survey) -> Iterator[Offer]:
    """Varies each offer that copies such a result."""
    # To fill in a scalar is always legal, and cheaper than to copy by every other criterion.
    prunes = survey.prunes and "refilled" not in survey.options.criteria
    for site in survey.tensors:
        for copy in [each for each in site.moves if each.source]:
            again = copy.source.refill if copy.source else None
            if again is None or (again.producer and not site.may_move):
                continue
            # A broadcast reads its input before it writes and after, as the two must not overlap.
            reads = tuple(
                (each, at) for each in again.inputs for at in (site.point, (*site.point, 0))
            )
            offer = replace(copy, source=None, refill=again, reads=reads)
            if not site.may_move:
                yield offer  # after the copy, which may have nothing to do
            elif prunes and not again.producer:
                yield replace(offer, supersedes=copy)
            else:
                yield replace(offer, rank=copy.rank - 1)


def credited_fills(graph: Graph) -> dict[Node, Node]:
    """For each fill that may go unused, the last site in its own block that takes all of it."""
    takers = {
        source: node
        for node in graph.nodes
        for source in [node.source or node.base]
        if source and _is_fill(source) and source.scope is node.scope and not node.is_lazy
        if any(move.refill for move in node.moves)
    }
    credits = {node: fill for fill, node in takers.items() if fill not in graph.surely_used}
    for node, fill in list(credits.items()):  # it may have its fill made early instead
        credits.update((move.parent, fill) for move in node.moves if move.is_filled and move.parent)
    return credits


def _is_fill(node: Node) -> bool:
    return node.is_lazy and node.is_destination and bool(node.refill and node.refill.scalar)
