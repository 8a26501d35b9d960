"""Finds the tensors and uses that can take part in a conflict, so that the rest need no facts."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict

from insitu.rules.ground.kinship import enters_parallel, family_numbers
from insitu.rules.model.graph import Graph, Guard, Need, Node, Point, Use
from insitu.rules.model.liveness import Span, ahead_of


class Families:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._heads = family_numbers(graph)
        self._writes: defaultdict[int, list[tuple[Point, int, int]]] = defaultdict(list)
        for write in graph.writes:
            self._note(write.point, write.node, write.spares)
        for call in graph.calls.values():
            for node, _ in call.lends:
                self._note(call.point, node)
        for node in graph.nodes:
            if node.may_move and any(m.parent and (m.source or m.refill) for m in node.moves):
                self._note(node.point, node)
        for writes in self._writes.values():
            writes.sort()

    def of(self, node: Node) -> int:
        return self._heads[node.id]

    def _note(self, point: Point, node: Node, spares: Node | None = None) -> None:
        self._writes[self.of(node)].append((point, node.id, spares.id if spares else 0))

    def _is_written_within(self, use: Use, span: Span) -> bool:
        """True if something of the used tensor's family, other than itself, may be written."""
        writes, node = self._writes.get(self.of(use.node), []), use.node.id
        for position in range(bisect_left(writes, (span[0],)), len(writes)):
            point, written, spared = writes[position]
            if point >= span[1]:
                break
            if node != written and node != spared:
                return True
        return False

    def at_risk(self) -> list[Node]:
        """The tensors of the families in which some plan may have a conflict."""
        found = self._troubled()
        for use in self._graph.uses:
            is_open = use.need is Need.CONTENTS and self.of(use.node) not in found
            if is_open and any(self._is_written_within(use, span) for span in ahead_of(use)):
                found.add(self.of(use.node))
        return [node for node in self._graph.nodes if self.of(node) in found]

    def _troubled(self) -> set[int]:
        """The written families in which something besides a read may go wrong, or a copy vanish."""
        graph = self._graph
        suspects = [node for pair in graph.separate for node in pair]
        suspects += [write.node for write in graph.writes if write.frees]
        lent = {self.of(node) for node in graph.nodes if node.guard is Guard.LENT}
        for node in graph.nodes:
            if node.guard is Guard.READ_ONLY:
                suspects.append(node)
            for move in node.moves:
                parent, borrows = move.parent, move.borrows and self.of(node) in lent
                if parent and (move.source or borrows or enters_parallel(node, parent)):
                    suspects.append(node)
        found = {family for family in map(self.of, suspects) if family in self._writes}
        for family, writes in self._writes.items():
            if len({point for point, _, _ in writes}) < len(writes):
                found.add(family)
        return found | {self.of(node) for pair in graph.separate for node in pair}
