"""Tensors that a loop updates window by window. Each holds a whole buffer throughout the loop.

Counting elements would miss that, since a trip writes only a few. So their classes are counted by
whole buffers, and whatever may lie within one of those counts as nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from insitu.analysis.memory.relax.sharing import Sharing, viewed
from insitu.ir import Op
from insitu.rules.ground.windows import Windows
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Loop, Node, Use, Write
from insitu.rules.model.views import Slice

_MOST_WINDOWS = 32  # that are written in one class, each of which takes a proof for each read


class Carried(Struct, frozen=True):
    init: Node
    argument: Node
    sent: Node
    result: Node


def carried_by(graph: Graph, loops: Iterable[Op]) -> Iterator[Carried]:
    combined = {result: sent for sent, result in graph.also_feeds}  # by an scf.forall
    for loop in loops:
        pairs = zip(reversed(loop.body.arguments), reversed(loop.results), strict=False)
        for argument, result in ((graph.given.get(a), graph.given.get(r)) for a, r in pairs):
            if argument and result:
                sent = combined.get(result) or argument.incoming[1]
                yield Carried(argument.incoming[0], argument, sent, result)


class Updated:
    def __init__(
        self,
        graph: Graph,
        sharing: Sharing,
        carried: list[Carried],
        writes: Mapping[Node, list[Write]],
        hosts: Collection[Node],
        windows: Windows,
    ) -> None:
        """`carried` has those of inner loops first. Classes of the `hosts` are left to elements."""
        self._graph, self._sharing, self._writes = graph, sharing, writes
        self._results = {each.result: each for each in carried}
        self._chains: dict[Node, list[Node]] = {}  # by argument
        for each in carried:
            if chain := self._chain(each):
                self._chains[each.argument] = chain
        self.versions: set[Node] = set()  # of each such tensor, from the argument to the yield
        self._written: defaultdict[Node, dict[Node, None]] = defaultdict(dict)  # by class
        outside = set(map(sharing.of, hosts))
        for argument, chain in self._chains.items():
            pieces = [w.node for node in chain for w in writes.get(node, ()) if self._is_real(w)]
            is_apart = not sharing.is_nested(argument) and sharing.of(argument) not in outside
            if pieces and is_apart and argument.is_static and chain[0].is_needed:
                self.versions.update(chain)
                self._written[sharing.of(argument)].update(dict.fromkeys(pieces))
        self.guests = sharing.within(self._written)
        self._windows = windows

    def counts_whole(self, node: Node) -> bool:
        return self._sharing.of(node) in self._written

    def sees_every_update(self, use: Use) -> bool:
        """True if no loop could update the buffer of a tensor that this has yet to read."""
        pieces = self._written[self._sharing.of(use.node)]
        if len(pieces) > _MOST_WINDOWS:
            return False
        read, around = self._windows.number(use.window, use.node), set(_loops(use, use.node))
        for piece in pieces:
            if not piece.base or piece.base.shape != use.node.shape:
                return False
            shared = [loop.id for loop in _loops(piece, use.node) if loop in around]
            written = self._windows.fit(piece)[2]
            if all(self._windows.apart(written, read, loop) for loop in shared or [0]):
                return False
        return True

    def _chain(self, carried: Carried) -> list[Node] | None:
        node, chain = carried.sent, list[Node]()
        while node is not carried.argument:
            chain.append(node)
            is_partial = all(isinstance(w.node.view, Slice) for w in self._writes.get(node, ()))
            if (inner := self._results.get(node)) and inner.argument in self._chains:
                chain += self._chains[inner.argument]
                node = inner.init
            elif node.base and node.inherits and not node.view and is_partial:
                node = node.base
            else:
                return None
        return [*chain, node]

    def _is_real(self, write: Write) -> bool:
        """False if what is inserted may have been in the buffer all along."""

        def origins(node: Node) -> list[Node]:
            whole = [w.node for w in self._writes.get(node, ()) if w.node.view is None]
            if source := viewed(self._graph, node) or (whole and whole[0].source):
                return [source]
            return [] if whole else [*filter(None, [node.base]), *node.incoming]

        sources = closure(filter(None, [write.node.source]), origins)
        return self._sharing.of(write.spares or write.node) not in map(self._sharing.of, sources)


def _loops(inner: Use | Node, outer: Node) -> Iterator[Loop]:
    scope = inner.scope
    while scope is not outer.scope and scope.parent:
        if scope.loop:
            yield scope.loop
        scope = scope.parent
