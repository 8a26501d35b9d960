"""What a program materializes in a buffer that others can see has to stay there.

A witness is a view of such a buffer. It is read wherever the buffer may be, and when its block
ends, so no tensor that shares the buffer is updated in place meanwhile. For a memref, the blocks
that follow get witnesses of their own. For a tensor, nothing that was built in its buffer leaves
the block there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from insitu.ir import Op, Value
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Need, Node, Scope, Use

Owner = Value | Op


class Materialization(Struct, eq=False):
    owner: Owner  # the memref, argument or global whose buffer it is
    destination: Owner
    witness: Node
    is_exclusive: bool = False  # no tensor may leave the block in this buffer
    is_kept: bool = True  # until the program gives the contents up


class InTensor(NamedTuple):
    """A materialization in an argument or a `to_tensor`, or in a view of one."""

    made: Materialization
    result: Node
    root: Node


class Materializations:
    """By block, owner and destination."""

    def __init__(self) -> None:
        self._made: defaultdict[Scope, dict[Owner, dict[Owner, Materialization]]] = defaultdict(
            dict
        )
        self.in_tensors: list[InTensor] = []

    def add(self, made: Materialization) -> None:
        row = self._made[made.witness.scope].setdefault(made.owner, {})
        row[made.destination] = made

    def into(self, owner: Owner, scope: Scope | None) -> Iterator[Materialization]:
        """Those made earlier in this block, or in one around it."""
        while scope:
            yield from self._made.get(scope, {}).get(owner, {}).values()
            scope = scope.parent

    def kept_in(self, scope: Scope) -> list[Materialization]:
        rows = self._made.get(scope, {}).values()
        return [made for row in rows for made in row.values() if made.is_kept]


def settle_promises(graph: Graph, found: Sequence[InTensor]) -> None:
    """Once calls are linked: a result that the program updates gives up its destination."""
    if not found:
        return
    updated = _updated(graph, {each.result for each in found})
    given_up = {each.made.witness for each in found if each.result in updated}
    graph.uses[:] = [use for use in graph.uses if use.node not in given_up]
    takers: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for giver in _givers(node):
            takers[giver].append(node)
    for made, result, root in found:
        last = result.scope.block.terminator
        if result.scope.parent and result not in updated and last.operands:
            put_there = closure([root], lambda node: takers.get(node, ()))
            for position in range(len(last.operands)):
                if (sent := graph.taken.get((last, position))) and sent not in put_there:
                    graph.separate.append((made.witness, sent))
                    point = max(sent.point, made.witness.point)  # only held tensors are compared
                    graph.uses.append(Use(made.witness, point, result.scope, last, Need.STORAGE))


def _updated(graph: Graph, results: set[Node]) -> set[Node]:
    """The tensors that the program names as destinations, and those that these come from."""
    written = (write.spares or write.node for write in graph.writes)
    asked = [
        node
        for node in written
        if node.is_destination and node not in results and not node.op.name.endswith("return")
    ]
    return closure(asked, lambda node: () if node in results else _givers(node))


def _givers(node: Node) -> list[Node]:
    """Where the program itself would have a tensor stored."""
    return [node.base] if node.base else node.incoming
