"""Views that the program does not take, and that exist only where a move needs them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from insitu.ir import Type
from insitu.rules.model.graph import Graph, Need, Node, Offer, Point, Use
from insitu.rules.model.views import View

Step = tuple[View, Type]  # a view, and the type of the tensor that it gives


class DerivedViews:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._serial = count()
        self._chains: list[tuple[Node, list[Node]]] = []

    def just_before(self, point: Point) -> Point:
        """A new point, later than any other that was made before this one."""
        return (*point[:-1], point[-1] - 1, next(self._serial))

    def take(self, base: Node, steps: Sequence[Step], user: Node) -> Node:
        """A view of a tensor, taken just before the tensor that may be stored in it is born."""
        chain = [base]
        links: Sequence[tuple[View | None, Type]] = steps or [(None, user.type)]
        for view, type_ in links:
            point = self.just_before(user.point)
            self._hold(chain[-1], point, user)
            node = self._graph.add_node(type_, user.op, user.scope, point)
            node.base, node.view, node.space, node.is_lazy = chain[-1], view, base.space, True
            node.moves = [Offer("inplace", node.base)]
            chain.append(node)
        self._hold(chain[-1], user.point, user)
        self._chains.append((user, chain[1:]))
        return chain[-1]

    def serve_their_users(self) -> None:
        """Once all moves are offered, tell each view which of them need it."""
        for user, chain in self._chains:
            moves = [move for move in user.moves if move.parent is chain[-1]]
            for node in chain:
                node.serves = moves

    def _hold(self, node: Node, point: Point, user: Node) -> None:
        self._graph.uses.append(Use(node, point, user.scope, user.op, Need.STORAGE))
