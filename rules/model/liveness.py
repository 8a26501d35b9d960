"""When a tensor is still to be used, as spans of points."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Need, Node, Point, Scope, Use

# From a point up to, but not including, another; and the loop that runs again on the way, or 0.
Span = tuple[Point, Point, int]
Time = TypeVar("Time", Point, int)


def ahead_of(use: Use) -> Iterator[Span]:
    """The points from which control reaches a use without defining its tensor anew."""
    home, scope, end = use.node.scope, use.scope, use.point
    while scope is not home:
        yield scope.start, end, 0
        if scope.siblings:
            yield from _earlier_blocks(scope, use.node)
            if scope.siblings is home.siblings:
                return
        if scope.loop:
            yield scope.loop.start, scope.loop.end, scope.loop.id
        if scope.parent is None:
            return
        scope, end = scope.parent, scope.opens
    yield use.node.point, end, 0


def _earlier_blocks(scope: Scope, node: Node) -> Iterator[Span]:
    siblings = scope.siblings
    assert siblings
    home, before = siblings.positions.get(node.scope), siblings.flow.predecessors
    found = closure(before[siblings.positions[scope]], lambda b: () if b == home else before[b])
    loop = siblings.cycle.id if siblings.cycle else 0
    blocks = [siblings.scopes[position] for position in found]
    spans = [(node.point if b is node.scope else b.start, (b.end[0] + 1,)) for b in blocks]
    return ((start, end, loop) for start, end in merged(spans))


def merged(spans: Iterable[tuple[Time, Time]]) -> list[tuple[Time, Time]]:
    found: list[tuple[Time, Time]] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def last_held(use: Use) -> Point:
    """The last point at which a use keeps its tensor's storage taken."""
    if use.scope is use.node.scope:
        return use.point
    return max(end for _, end, _ in ahead_of(use))


def holding(graph: Graph) -> tuple[dict[Node, Point], dict[Node, Point]]:
    """Until when each tensor's storage is held, and until when its identity is of interest."""
    storage = {node: end for node, _, end in graph.lasting}
    identity: dict[Node, Point] = {}
    for use in graph.uses:
        ends, end = identity if use.need is Need.IDENTITY else storage, last_held(use)
        if end > ends.get(use.node, ()):
            ends[use.node] = end
    for write in graph.writes:
        storage[write.node] = max(storage.get(write.node, ()), write.point)
    return storage, identity


class Readers:
    """Tells whether the whole of a tensor is sure to be read after a point, under any plan."""

    def __init__(self, reads: Iterable[Use]) -> None:
        self._reads: defaultdict[Node, list[Use]] = defaultdict(list)
        for use in reads:
            self._reads[use.node].append(use)
        self._spans: dict[Node, list[tuple[Point, Point]]] = {}

    def follow(self, node: Node, point: Point) -> bool:
        if node not in self._spans:
            uses = self._reads.get(node, ())
            self._spans[node] = merged(span[:2] for use in uses for span in ahead_of(use))
        spans = self._spans[node]
        position = bisect_right(spans, point, key=lambda span: span[0])
        return position > 0 and point < spans[position - 1][1]


def arrival(node: Node, scope: Scope) -> Point:
    """The point of a scope at which control sets out for a node within it."""
    inner, point = node.scope, node.point
    while inner is not scope and inner.parent:
        inner, point = inner.parent, inner.opens
    return point if inner is scope else scope.start
