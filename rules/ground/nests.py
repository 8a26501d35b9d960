"""Keeps each level of a nest of loops and branches from being related to every other.

An op's result has an *entrance* if all of its storage that is not new comes, whole, from that one
tensor outside the op. The result then overlaps just what the entrance does. So the entrance of the
level above need not be held within the op, unless a write there could spoil it.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from insitu.rules.ground.idling import is_early
from insitu.rules.model.graph import Graph, Need, Node, Point
from insitu.rules.model.liveness import Readers


class Level(Struct, frozen=True):
    """An op's result, with the points of that op's regions."""

    result: Node
    start: Point
    end: Point
    entrance: Node
    inner: list[Level]  # the next ones by which the result's storage comes


def pauses(
    graph: Graph, nodes: Sequence[Node], family: Callable[[Node], int]
) -> Iterator[tuple[Node, Level]]:
    """Each tensor that need not be held throughout a level, from the outside in."""
    levels = list(_levels(graph, nodes, family))[::-1]
    found = [(outer.entrance, level) for outer in levels for level in outer.inner]
    if not found or any(write.frees for write in graph.writes):
        return
    candidates = {node for node, _ in found}
    readers = Readers(u for u in graph.uses if u.need is Need.CONTENTS and u.node in candidates)
    mentions = _mentions(graph, candidates)
    watched = {node for node, _, _ in graph.lasting}
    watched.update(node for pair in (*graph.separate, *graph.may_alias) for node in pair)
    for node, level in found:
        points, entrance = mentions[node], level.entrance
        is_mentioned = bisect_left(points, level.start) < bisect_left(points, level.result.point)
        is_plain = watched.isdisjoint((node, entrance)) and not is_early(entrance)
        is_unseen = not is_mentioned and not readers.follow(node, level.start)
        if is_plain and is_unseen and node is not entrance:
            yield node, level


def _levels(graph: Graph, nodes: Sequence[Node], family: Callable[[Node], int]) -> Iterator[Level]:
    """From the inside out. An op that gives several tensors of one family has none."""
    ops = {node.op for node in nodes if node.incoming and node.op.regions}
    values = {value for op in ops for value in op.results}
    results = [node for node in nodes if node.incoming and node.value in values]
    counts = Counter((node.op, family(node)) for node in results)
    blurred = {node for node, _ in graph.may_alias}
    known: dict[Node, Level] = {}
    for result in sorted(results, key=lambda node: node.point):
        is_alone = counts[result.op, family(result)] == 1
        if is_alone and (level := _level(graph, result, known, blurred)):
            known[result] = level
            yield level


def _level(
    graph: Graph, result: Node, known: dict[Node, Level], blurred: set[Node]
) -> Level | None:
    blocks = (block for region in result.op.regions for block in region)
    scopes = [graph.scopes[block] for block in blocks if block in graph.scopes]
    start = min(scope.start for scope in scopes)
    entrances, inner, seen, pending = [], [], {result}, [result]
    while pending:
        node = pending.pop()
        if node.point < start and node.op is not result.op:
            entrances.append(node)
            continue
        if node.view or node in blurred or node.op in graph.calls:
            return None
        origins = [*(move.parent for move in node.moves if move.parent), *node.incoming]
        if node in known:
            inner.append(known[node])
            origins = [known[node].entrance]
        pending += [origin for origin in dict.fromkeys(origins) if origin not in seen]
        seen.update(origins)
    if len(entrances) != 1:
        return None
    return Level(result, start, max(scope.end for scope in scopes), entrances[0], inner)


def _mentions(graph: Graph, nodes: set[Node]) -> dict[Node, list[Point]]:
    """The points at which each is used or written, or gives its storage to another."""
    found: defaultdict[Node, list[Point]] = defaultdict(list)
    events = [(each.node, each.point) for row in (graph.uses, graph.writes) for each in row]
    for node in graph.nodes:
        taken = (each for move in node.moves for each in (move.parent, move.source) if each)
        events += [(each, node.point) for each in (*taken, *node.incoming)]
    for node, point in events:
        if node in nodes:
            found[node].append(point)
    return {node: sorted(found[node]) for node in nodes}
