"""A plan: a move for each site, a type for each buffer, and a memory schedule."""

from __future__ import annotations

from dataclasses import dataclass, field

from pyrsistent import PMap, PSet

from insitu.ir import Type
from insitu.rules.model.graph import Node, Offer
from insitu.rules.schedule import Schedule


@dataclass(frozen=True, slots=True)
class Plan:
    moves: PMap[Node, Offer]  # for the tensors that have a choice
    types: PMap[Node, Type]  # for the buffers whose type is not that of a new one
    stays: PSet[Node]  # whose source is in place already, so that nothing is copied
    unused: PSet[Node]  # that need no buffer
    schedule: Schedule = field(default_factory=Schedule)

    def move(self, node: Node) -> Offer | None:
        return self.moves[node] if len(node.moves) > 1 else next(iter(node.moves), None)
