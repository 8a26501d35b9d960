"""Buffers that are allocated early, so that others can be built in them, and wait until then.

Each concat of a growing cache may lie in the next, so all their buffers are held at once, one
within the other. Only its children read or write such a buffer, so it need only be related
to the tensors that last until one of those is born.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from insitu.rules.ground.fan_outs import Child
from insitu.rules.ground.observers import Observers
from insitu.rules.ground.windows import NEVER
from insitu.rules.model.graph import Graph, Node, Point

_MOST_CHILDREN = 8  # since each pair with the buffer is tried against each of them


def is_early(node: Node) -> bool:
    return node.floor is not None and len(node.point) > 1


def idle_buffers(
    graph: Graph, children: Mapping[Node, Sequence[Child]], observers: Observers
) -> list[Node]:
    early = [
        node
        for node, row in children.items()
        if is_early(node) and len(row) <= _MOST_CHILDREN
        # A child in an inner loop may be born again after any tensor of that loop.
        if all(child.scope is node.scope for _, child, _ in row) and not observers.is_read(node)
    ]
    if not early or any(write.frees for write in graph.writes):
        return []
    busy = {write.node for write in graph.writes} | _passed_on(graph)
    busy.update(node for pair in graph.separate for node in pair)
    for node in graph.nodes:
        for move in node.moves:
            if move.source:
                busy.update((node, move.source))
            elif move.refill:
                busy.add(node)
    return [node for node in early if node not in busy]


def last_points(
    graph: Graph,
    nodes: Sequence[Node],
    children: Mapping[Node, Sequence[Child]],
    held_until: Callable[[Node], Point],
) -> Iterator[tuple[Node, Point]]:
    """Until when each tensor is held, or any that may be born in it."""
    passed_on, found = _passed_on(graph), dict[Node, Point]()
    for node in sorted(nodes, key=lambda each: each.point, reverse=True):
        ends = (found.get(child, NEVER) for _, child, _ in children.get(node, ()))
        found[node] = NEVER if node in passed_on else max([held_until(node), *ends])
        yield node, found[node]


def _passed_on(graph: Graph) -> set[Node]:
    """The tensors whose storage a jump or a call may give to another."""
    sent = {node for jump in graph.jumps for node, _ in jump.pairs}
    return sent | {node for call in graph.calls.values() for node, _ in call.lends}
