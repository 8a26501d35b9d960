"""Calls the tensors of a graph what the program's author calls them."""

from __future__ import annotations

from functools import cached_property

from insitu.ir import Block, Location, Program, Value
from insitu.ir.listing import Listing
from insitu.ir.program import is_function
from insitu.rules.model.graph import Graph, Node


class Names:
    def __init__(self, graph: Graph, written: Program | None = None) -> None:
        """`written` is the user's program, if the graph describes one that was made from it."""
        self._graph, self.written = graph, written or graph.program

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.written)

    def of(self, node: Node) -> str:
        """A step that is no SSA value goes by the name of the value that it stands for."""
        node, value = self.definition(node)
        if value is None and isinstance(node.supply, str):
            return f"@{node.supply}"
        if value is None and is_function(node.op):
            return f"a result of @{node.op.get('sym_name')}" if node.incoming else "outer memory"
        return (value and self.listing.name(value)) or f"a tensor of '{node.op.name}'"

    def definition(self, node: Node) -> tuple[Node, Value | None]:
        """The value that a node is or stands for, with the node at which that is defined."""
        while node.value is None:
            if node.operand is not None and node.operand < len(node.op.operands):
                value = node.op.operands[node.operand]
                return self._graph.given.get(value, node), value
            if node.base is None:
                return node, node.supply if isinstance(node.supply, Value) else None
            node = node.base
        return node, node.value

    def place(self, node: Node) -> Location:
        return self.listing.place(node.op.location)

    def function(self, node: Node) -> str | None:
        return self._functions.get(node.scope.block)

    @cached_property
    def _functions(self) -> dict[Block, str]:
        return {
            block: function.get("sym_name")
            for function in filter(is_function, self._graph.program.ops)
            for op in function.walk()
            for region in op.regions
            for block in region
        }
