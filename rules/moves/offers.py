"""Asks each move for its offers. A later move sees those of the earlier ones, and may vary them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from insitu.rules.model.demand import find_surely_used
from insitu.rules.model.frozen import freeze
from insitu.rules.model.graph import Graph, Offer
from insitu.rules.moves.deliver import deliver
from insitu.rules.moves.elide import elide
from insitu.rules.moves.guard import guard
from insitu.rules.moves.inplace import inplace
from insitu.rules.moves.install import Installer
from insitu.rules.moves.overwrite import overwrite
from insitu.rules.moves.place import place
from insitu.rules.moves.prefill import prefill
from insitu.rules.moves.preslice import preslice
from insitu.rules.moves.refill import refill
from insitu.rules.moves.rejoin import rejoin
from insitu.rules.moves.retype import retype
from insitu.rules.moves.rowwise import rowwise
from insitu.rules.moves.survey import Survey

Move = Callable[[Survey], Iterable[Offer]]

_MOVES: tuple[Move, ...] = (
    inplace,
    place,
    prefill,
    preslice,
    rejoin,
    elide,
    overwrite,
    rowwise,
    retype,
    deliver,
    refill,
    guard,
)


def offer_moves(graph: Graph, *, prune: bool = True) -> None:
    """Completes the graph. Pruning leaves out moves that no legal or cheapest plan would make."""
    survey, installer = Survey(graph, prunes=prune), Installer(graph)
    for move in (*_MOVES, *graph.registry.moves.values()):
        for offer in move(survey):
            installer.add(offer)
    installer.finish()
    graph.surely_used = find_surely_used(graph)
    freeze(graph)
