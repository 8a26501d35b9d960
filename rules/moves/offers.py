"""The moves that each site is offered, in the order in which a greedy strategy tries them."""

from __future__ import annotations

from insitu.rules.model.contents import is_worth_keeping
from insitu.rules.model.frozen import freeze
from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.moves.derived import DerivedViews
from insitu.rules.moves.early import EarlyValues
from insitu.rules.moves.elide import find_elisions, offer_elisions
from insitu.rules.moves.guard import offer_guards
from insitu.rules.moves.overwrite import Overwrites
from insitu.rules.moves.partial import narrow_copies
from insitu.rules.moves.place import Place, find_places
from insitu.rules.moves.refill import credit_fills, fillings, read_refill_inputs, spread_refills


def offer_moves(graph: Graph, *, prune: bool = True) -> None:
    """Completes the graph. Pruning leaves out moves that no legal or cheapest plan would make."""
    moves, derived, early = graph.options.moves, DerivedViews(graph), EarlyValues(graph)
    spread_refills(graph)
    if "disjoint" in moves and not graph.has_map_layouts:
        narrow_copies(graph)
    elisions = find_elisions(graph)
    places = find_places(graph, derived, early, elisions, prune) if graph.may_place else {}
    overwrites = Overwrites(graph, prune)
    for node in graph.nodes:
        if not node.may_move:
            node.moves = _fixed(graph, node)
        elif (node.pin and node.pin.message) or node.sizes is None:
            node.moves = [Offer("inplace", node.base, borrows=bool(node.pin and node.pin.borrows))]
        else:
            node.moves = _choices(graph, node, places.get(node, []), overwrites, prune)
    offer_elisions(graph, derived, elisions)
    credit_fills(graph)
    if "guard" in graph.options.allow:
        offer_guards(graph, early)
    derived.serve_their_users()
    read_refill_inputs(graph)
    freeze(graph)


def _fixed(graph: Graph, node: Node) -> list[Offer]:
    """For a tensor that is always stored in its base. Its contents may still be a choice."""
    if node.base is None:
        return []
    source = (
        node.source if node.source and is_worth_keeping(graph, node.source, node.base) else None
    )
    moves = [Offer("inplace", node.base, source)]
    if source and source.refill and not source.refill.producer:
        moves.append(Offer("inplace", node.base, refill=source.refill))
    return moves


def _choices(
    graph: Graph, node: Node, places: list[Place], overwrites: Overwrites, prune: bool
) -> list[Offer]:
    source = node.source or (node.base if node.inherits else None)
    if source and not is_worth_keeping(graph, source, node):
        source = None
    ways, moves = fillings(graph, source, prune), []
    if node.base and node.base.space == node.space and not overwrites.spoils(node, node.base):
        moves.append(Offer("inplace", node.base))
    if node in graph.aligned:  # no other tensor's storage is sure to be
        return moves + [Offer("fresh", None, *way) for way in ways]
    for target, borrows, is_eager in places:
        moves += [Offer("place", target, *way, borrows, is_eager) for way in ways]
    if source is None and "overwrite" in graph.options.moves:
        moves += overwrites.offers(node)
    return moves + [Offer("fresh", None, *way) for way in ways]
