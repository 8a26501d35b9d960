"""The liberty `guard`: a select between a tensor and its own update is an update under a branch.

Where the update runs only if it is selected, the tensor is intact whenever the select takes it. So
the select's read of that tensor happens only under the plans that leave some update unguarded.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from insitu.ir import Op
from insitu.rules.model.graph import Condition, Excuse, Graph, Node, Offer, Rank, Use
from insitu.rules.moves.survey import Survey

_UPDATES = {"tensor.insert", "tensor.insert_slice", "tensor.scatter"}
_UPDATES |= {"vector.scatter", "vector.transfer_write"}
_WITHOUT_EFFECTS = ("arith.", "complex.", "linalg.index", "linalg.yield", "math.", "tensor.extract")


def guard(survey: Survey) -> Iterator[Offer]:
    graph = survey.graph
    if "guard" not in survey.options.allow:
        return
    uses: defaultdict[Node, list[Use]] = defaultdict(list)
    for use in graph.uses:
        uses[use.node].append(use)
    writes = {write.spares or write.node: write for write in graph.writes}
    starts = {use.feeds: use for use in graph.uses if use.inherited}
    for select, new, old, holds in _selects(graph):
        chain = _updates(graph, new, old, uses)
        first = chain[0] if chain else None
        value = first and survey.early.value(select.operands[0], first.scope, first.point)
        if value and all(node in writes and node.moves[0].parent is node.base for node in chain):
            for node in chain:
                yield from _guarded(node, writes[node].node, Condition(value, holds), starts[old])


def has_selects(graph: Graph) -> bool:
    """Without a select of tensors, no order of the ops is offered a guard."""
    return any(op.name == "arith.select" for op, _ in graph.taken)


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


def _guarded(node: Node, piece: Node, condition: Condition, read: Use) -> Iterator[Offer]:
    """What the update would have overwritten is needed too."""
    assert node.base
    if piece.source:  # the update is a copy into a piece, and that is where the price lies
        plain, unguarded = list(piece.moves), (*node.moves[1:], *piece.moves)
    else:
        plain, unguarded = node.moves[:1], tuple(node.moves)
    for offer in plain:
        yield replace(
            offer,
            kind="guard",
            condition=condition,
            reads=(*offer.reads, (node.base, node.point)),
            excuses=Excuse(read, unguarded),
            rank=Rank.GUARD,
        )
