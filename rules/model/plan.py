"""A plan: a move for each site, a type for each buffer, and a memory schedule."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct, field

from insitu.ir import Type
from insitu.rules.model.graph import Node, Offer
from insitu.rules.schedule import Schedule


class Plan(Struct, frozen=True):
    moves: Mapping[Node, Offer]  # for the tensors that have a choice
    types: Mapping[Node, Type]  # of each tensor's buffer
    stays: frozenset[Node]  # whose source is in place already, so that nothing is copied
    unused: frozenset[Node]  # that need no buffer
    schedule: Schedule = field(default_factory=Schedule)

    def move(self, node: Node) -> Offer | None:
        return chosen(self.moves, node)


def chosen(moves: Mapping[Node, Offer], node: Node) -> Offer | None:
    if not (offers := node.moves):
        return None
    return moves[node] if len(offers) > 1 else offers[0]
