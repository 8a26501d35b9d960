"""The places where so many tensors meet that the rules must not try every pair of them."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from insitu.rules.ground.segments import SegmentIndex
from insitu.rules.ground.windows import SAME, Fit, Windows
from insitu.rules.model.graph import Graph, Jump, Node

Child = tuple[int, Node, Fit]  # the step of its birth, and how it lies in its parent
_MOST_CHILDREN = 8  # of a tensor that is no hub
WIDEST_JUMP = 64  # the tensors of one family that a jump may pass and still have related in pairs


class Hubs:
    """The tensors with many children, each with an index of those by birth and window."""

    def __init__(self, graph: Graph, children: dict[Node, list[Child]], windows: Windows) -> None:
        # The results of a call become children only while the rules are ground.
        lent = {node for call in graph.calls.values() for node, _ in call.lends}
        self._windows = windows
        self._hubs: dict[int, tuple[list[int], list[int], SegmentIndex]] = {}
        for parent, row in children.items():
            if len(row) > _MOST_CHILDREN and parent not in lent:
                births, nodes, fits = zip(*sorted(row, key=lambda child: child[0]), strict=True)
                index = SegmentIndex([windows.bounds(window) for _, _, window in fits])
                self._hubs[parent.id] = list(births), [node.id for node in nodes], index

    def __iter__(self) -> Iterator[int]:
        return iter(self._hubs)

    def heirs(self, hub: int, after: int, until: int, window: int) -> Iterator[int]:
        """The children born between two steps that may touch a window of the hub."""
        births, nodes, index = self._hubs[hub]
        bounds, position = self._windows.bounds(window), bisect_right(births, after)
        while (position := index.first(bounds, position)) < len(nodes):
            if births[position] > until:
                return
            yield nodes[position]
            position += 1


def is_wide(jump: Jump, family: Callable[[Node], int]) -> bool:
    if len(jump.pairs) <= WIDEST_JUMP:
        return False
    return max(Counter(family(sent) for sent, _ in jump.pairs).values()) > WIDEST_JUMP


def fans(
    graph: Graph, wide: Sequence[Jump], children: dict[Node, list[Child]]
) -> Iterator[tuple[Node, list[Node]]]:
    """Each tensor that is sent many times at once, with the sites that send it.

    Those sites need no pairs among themselves, so long as only wide jumps pass them on and the
    tensor has no other child meanwhile.
    """
    if not wide:
        return
    jumps: defaultdict[Node, list[Jump]] = defaultdict(list)
    for jump in graph.jumps:
        for sent, _ in jump.pairs:
            jumps[sent].append(jump)
    written, wide_ones = {write.node for write in graph.writes}, set(map(id, wide))
    senders: defaultdict[tuple[Node, int], list[Node]] = defaultdict(list)
    for sent, its in jumps.items():
        is_only_sent = sent not in children and sent not in written and not sent.view
        if sent.base and is_only_sent and wide_ones.issuperset(map(id, its)):
            senders[sent.base, id(sent.op)].append(sent)
    for (parent, _), row in senders.items():
        sites, own = set(row), children.get(parent, [])
        kin = [child for _, child, fit in own if child in sites and fit == SAME]
        others = (child for _, child, _ in own if child.op is row[0].op and child not in sites)
        if len(kin) > WIDEST_JUMP and not any(others):
            yield parent, list(dict.fromkeys(kin))
