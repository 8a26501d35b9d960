"""Which tensors need a buffer at all. A lazy one does only if another takes it up."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Need, Node, Offer

_SHAPE_QUERIES = ("tensor.dim", "tensor.rank")


def taken_up_by(move: Offer) -> list[Node]:
    taken = [move.parent] if move.parent else []
    if move.source:
        taken.append(move.source)
    if move.refill:
        taken += move.refill.inputs
    return taken


def _used_directly(graph: Graph) -> Iterator[Node]:
    yield from (node for node in graph.nodes if not node.is_lazy)
    yield from graph.inspected
    for use in graph.uses:
        if use.need is Need.CONTENTS and not use.only_for and use.feeds in (None, use.node):
            yield use.node
    for (op, _), node in graph.taken.items():
        if node.op is not op and op.name not in _SHAPE_QUERIES:
            yield node


def find_surely_used(graph: Graph) -> set[Node]:
    def by_every_move(node: Node) -> list[Node]:
        common = taken_up_by(node.moves[-1]) if node.moves else []  # a new buffer takes the least
        for move in node.moves[:-1] if common else ():
            common = [taken for taken in taken_up_by(move) if taken in common]
        return common

    return closure(_used_directly(graph), by_every_move)


def used_under(graph: Graph, move_of: Callable[[Node], Offer | None]) -> set[Node]:
    def by_its_move(node: Node) -> list[Node]:
        return taken_up_by(move) if (move := move_of(node)) else []

    return closure(graph.surely_used, by_its_move)
