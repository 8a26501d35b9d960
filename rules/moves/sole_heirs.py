"""Finds the loops whose tensor never has cause to leave its buffer, and so need not be put back.

If each value of the one tensor that a loop carries goes only to the next, a write to it can spoil
only what is live throughout the loop, and a copy back would spoil that too. The offer to copy back
would hold the buffer across all inner loops, and relate every level of a nest to every other.
"""

from __future__ import annotations

from collections import Counter

from insitu.rules.model.graph import Graph, Need, Node
from insitu.rules.model.views import Slice


def sole_heirs(graph: Graph) -> set[Node]:
    """The yielded tensors of those loops."""
    if graph.has_map_layouts:  # an update may not fit such a buffer, where a copy does
        return set()
    reads = Counter(use.node for use in graph.uses if use.need is Need.CONTENTS)
    takers = Counter(node.base for node in graph.nodes if not _is_written_window(node))
    inits: dict[Node, Node] = {}  # of each loop that is found, by what it yields

    def before(node: Node) -> Node | None:
        for sent in node.incoming:
            if sent in inits and set(node.incoming) <= {sent, inits[sent]}:
                return inits[sent]
        base = node.base
        if not base or not node.inherits or node.view or node.wanted or node.space != base.space:
            return None
        return base if base.scope is node.scope and reads[base] == takers[base] == 1 else None

    for jump in graph.jumps:  # an inner loop's come first
        if jump.goes_back and len(jump.pairs) == 1:
            ((sent, carried),) = jump.pairs
            node: Node | None = sent
            while node and node is not carried:
                node = before(node)
            if node and carried.op.name == "scf.for":
                (inits[sent],) = (each for each in carried.incoming if each is not sent)
    return set(inits)


def _is_written_window(node: Node) -> bool:
    return isinstance(node.view, Slice) and not (node.may_move or node.value or node.wanted)
