"""The liberty `guard`: a select between a tensor and its own update is an update under a branch.

Where the update runs only if it is selected, the tensor is intact whenever the select takes it. So
the select's read of that tensor happens only under the plans that leave some update unguarded.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from insitu.ir import Op
from insitu.rules.model.graph import Condition, Graph, Need, Node, Offer, Use, Write
from insitu.rules.moves.early import EarlyValues

_UPDATES = {"tensor.insert", "tensor.insert_slice", "tensor.scatter"}
_UPDATES |= {"vector.scatter", "vector.transfer_write"}
_WITHOUT_EFFECTS = ("arith.", "complex.", "linalg.index", "linalg.yield", "math.", "tensor.extract")


def offer_guards(graph: Graph, early: EarlyValues) -> None:
    uses: defaultdict[Node, list[Use]] = defaultdict(list)
    for use in graph.uses:
        uses[use.node].append(use)
    writes = {write.spares or write.node: write for write in graph.writes}
    starts = {use.feeds: use for use in graph.uses if use.inherited}
    for select, new, old, holds in _selects(graph):
        chain = _updates(graph, new, old, uses)
        first = chain[0] if chain else None
        value = first and early.value(select.operands[0], first.scope, first.point)
        if value and all(node in writes and _stays(node) for node in chain):
            unguarded = [m for node in chain for m in _guard(graph, node, writes[node])]
            graph.conditions.update({node.op: Condition(value, holds) for node in chain})
            starts[old].only_for, starts[old].inherited = tuple(unguarded), False


def _selects(graph: Graph) -> Iterator[tuple[Op, Node, Node, bool]]:
    """Each select, with the two sites that it is passed, and the condition that picks the first."""
    for (op, position), node in list(graph.taken.items()):
        if op.name == "arith.select" and op not in graph.unknown and (op, 0) not in graph.taken:
            yield op, node, graph.taken[op, 3 - position], position == 1


def _updates(graph: Graph, new: Node, old: Node, uses: dict[Node, list[Use]]) -> list[Node]:
    """The updates that lead from one side of a select to the other, if nothing else sees them."""
    chain, user, node = list[Node](), new, new.base
    while node and node is not old.base:
        seers = {use.op for use in uses[node] if use.op is not node.op}
        if seers != {user.op} or node.scope is not new.scope or not _may_be_skipped(graph, node):
            return []
        if user.op is not new.op and user.op.operands.count(node.op.result) > 1:
            return []
        chain.append(node)
        user, node = node, node.base
    return chain[::-1] if node else []


def _may_be_skipped(graph: Graph, node: Node) -> bool:
    op = node.op
    if not node.is_destination or node.pin or op.results != (node.value,):
        return False
    if op.indexing_maps is None or node in graph.rearranged:
        return op.name in _UPDATES
    return all(inner.name.startswith(_WITHOUT_EFFECTS) for inner in op.body.ops)


def _stays(node: Node) -> bool:
    return node.moves[0].kind == "inplace"


def _guard(graph: Graph, node: Node, write: Write) -> list[Offer]:
    """Offers the guard, and returns the moves under which the update runs or moves regardless."""
    assert node.base
    if write.node.source:  # the update is a copy into a piece, and that is where the price lies
        unguarded = [*node.moves[1:], *write.node.moves]
        guards = [replace(move, kind="guard", replaces=None) for move in write.node.moves]
        write.node.moves = [*write.node.moves, *guards]
    else:
        unguarded, guards = node.moves, [Offer("guard", node.base)]
        node.moves = [unguarded[0], *guards, *unguarded[1:]]
    # What the update would have overwritten is needed too.
    use = Use(node.base, node.point, node.scope, node.op, Need.CONTENTS, only_for=tuple(guards))
    graph.uses.append(use)
    return unguarded
