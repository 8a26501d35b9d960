"""Sorts tensors into families, so that no two of different families can ever be in conflict.

Tensors that may share storage are of one family, except across a *hand-over*: where a tensor takes
its parent's storage just as the parent dies, and all the parent's kin are dead already. Most of a
network's chain of layers falls apart at those.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from insitu.ir.disjoint_sets import DisjointSets
from insitu.rules.model.graph import Graph, Guard, Node, Offer, Point, Use
from insitu.rules.model.liveness import last_held


def family_numbers(graph: Graph) -> list[int]:
    """By the id of each tensor."""
    families = _Families(graph)
    for one, other in _fixed_ties(graph):
        families.unite(other, one)
    for node in sorted(graph.nodes, key=lambda each: each.point):
        # All are judged before any is united, since a plan takes only one of them.
        ties = [m.parent for m in node.moves if m.parent and not families.hands_over(m, node)]
        for parent in ties:
            families.unite(parent, node)
    return [families.sets.find(number) for number in range(len(graph.nodes) + 1)]


def _fixed_ties(graph: Graph) -> Iterator[tuple[Node, Node]]:
    yield from graph.may_alias
    for jump in graph.jumps:
        yield from jump.pairs
    for call in graph.calls.values():
        yield from call.lends
        yield from call.returns


class _Families:
    def __init__(self, graph: Graph) -> None:
        self.sets = DisjointSets[int]()
        self._has_lockstep = "elementwise" not in graph.options.without_exemptions
        self._separate = {node for pair in graph.separate for node in pair}
        self._in_step: defaultdict[Node, list[Use]] = defaultdict(list)
        self._first_child: dict[Node, Point] = {}
        self._ends = {node: node.point for node in graph.nodes}  # but for the reads in step
        for node, point in self._last_points(graph):
            if point > self._ends[node]:
                self._ends[node] = point
        # By family: the two tensors that last the longest, each after its last point.
        self._latest = {node.id: [(end, node.id)] for node, end in self._ends.items()}
        for node, uses in self._in_step.items():
            self._latest[node.id] = [(max(self._ends[node], *map(last_held, uses)), node.id)]
        self._lent = {node.id for node in graph.nodes if node.guard is Guard.LENT}
        self._guarded = {node.id for node in graph.nodes if _is_guarded(node)}

    def _last_points(self, graph: Graph) -> Iterator[tuple[Node, Point]]:
        for use in graph.uses:
            if use.in_step:
                self._in_step[use.node].append(use)
            else:
                yield use.node, last_held(use)
        yield from ((node, end) for node, _, end in graph.lasting)
        yield from ((write.node, (*write.point, 0)) for write in graph.writes)
        for node in graph.nodes:
            for parent in (move.parent for move in node.moves if move.parent):
                yield parent, node.point
                earlier = self._first_child.get(parent, node.point)
                self._first_child[parent] = min(earlier, node.point)

    def unite(self, one: Node, other: Node) -> None:
        kept, gone = self.sets.find(one.id), self.sets.find(other.id)
        if self.sets.unite(kept, gone):
            self._latest[kept] = sorted(self._latest[kept] + self._latest.pop(gone))[-2:]
            for marked in (self._lent, self._guarded):
                if gone in marked:
                    marked.add(kept)

    def hands_over(self, move: Offer, node: Node) -> bool:
        parent = move.parent
        assert parent
        if self._ends[parent] > node.point or move.source or parent in self._separate:
            return False
        family = self.sets.find(parent.id)
        if family in self._guarded or enters_parallel(node, parent):
            return False
        if family in self._lent and (move.borrows or not node.is_destination):
            return False
        if any(end >= node.point and each != parent.id for end, each in self._latest[family]):
            return False
        later = (use for use in self._in_step.get(parent, ()) if last_held(use) > node.point)
        return all(self._spares(node, parent, use) for use in later)

    def _spares(self, node: Node, parent: Node, read: Use) -> bool:
        """True if nothing that is written in a tensor can spoil a read in step of its parent."""
        is_whole = node.view is None or parent is not node.base
        is_alone = node not in self._first_child or self._first_child[node] > last_held(read)
        return self._has_lockstep and node in read.in_step and is_whole and is_alone


def _is_guarded(node: Node) -> bool:
    if node.guard is Guard.READ_ONLY:
        return True
    is_parallel = node.scope.parallel_depth > 0
    return is_parallel and any(m.parent and enters_parallel(node, m.parent) for m in node.moves)


def is_the_programs_own(node: Node, parent: Node) -> bool:
    """What the program itself does to a memref or a global is its own affair, and no race."""
    is_fixed = not node.may_move and not node.inherits and node.serves is None
    return is_fixed and parent.supply is not None


def enters_parallel(node: Node, parent: Node) -> bool:
    is_deeper = node.scope.parallel_depth > parent.scope.parallel_depth
    return is_deeper and not is_the_programs_own(node, parent)
