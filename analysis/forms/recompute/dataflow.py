"""A block's ops as the relaxation sees them, and which of them may run again."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from insitu.analysis.cost.work import work_of
from insitu.analysis.forms.dependences import Dependences, Motion, is_tensor
from insitu.analysis.forms.lent import without_lent
from insitu.analysis.forms.recompute.problem import Problem
from insitu.analysis.memory.relax.pieces import Origin
from insitu.analysis.memory.relax.problems import Estimates
from insitu.ir import Block, Op, Value
from insitu.ir.types import is_static
from insitu.rules.extract.dialects.linalg import structured
from insitu.rules.model.effects import Update
from insitu.rules.model.graph import Node


class Dataflow:
    """`lent` are the arguments that their callers keep."""

    def __init__(
        self,
        block: Block,
        dependences: Dependences,
        estimates: Estimates,
        lent: Collection[Node],
    ) -> None:
        self.block, self._dependences, self._elements = block, dependences, estimates.elements
        self._graph = graph = estimates.elements.graph
        precedence = dependences.blocks[block]
        self.uses = precedence.uses  # for each op
        self.positions = precedence.positions
        relaxation = without_lent(estimates.of(precedence), lent)
        self.tasks = [task.op for task in relaxation.tasks]
        origins = self._elements.origins[graph.scopes[block]]
        held = [origin for origin in origins if origin.is_held and origin.node not in lent]
        # The bytes of the block's arguments, which whoever passes them has counted.
        self.given = sum(origin.size for origin in held if origin.maker is None)
        makers = {origin.maker for origin in origins if origin.is_held}
        # Views, fills and the like. They hold no elements of their own, so they follow a rerun.
        self.derived = {op for op in block.ops if op not in makers and self._may_clone(op)}
        fixed = set(self._fixed())
        work = [
            work_of(op) if op.indexing_maps and op not in fixed and self._may_clone(op) else None
            for op in self.tasks
        ]
        self.problem = Problem.of(relaxation, work)

    def origins(self, value: Value) -> list[Origin]:
        """Those of its elements that ops of this block have written."""
        node = self._graph.given.get(value)
        pieces = self._elements.pieces.get(node, {}) if node else {}
        return [each for each in pieces if each.maker and each.node.scope.block is self.block]

    def _may_clone(self, op: Op) -> bool:
        graph = self._graph
        if not op.results or not (op.indexing_maps or op.dialect == "tensor"):
            return False
        if op in graph.unknown or op.name in graph.registry.models:
            return False
        values = [value for value in (*op.operands, *op.results) if is_tensor(value)]
        if not all(is_static(value.type) for value in values):
            return False
        nodes = [graph.given.get(result) for result in op.results]
        is_plain = all(node and not node.pin and node.space is None for node in nodes)
        return is_plain and self._dependences.motion(op) is Motion.FREE

    def _fixed(self) -> Iterator[Op | None]:
        """The makers of what an op takes without reading it, such as a loop that passes it on."""
        for op, uses in zip(self.block.ops, self.uses, strict=True):
            if op in self.derived:
                continue
            unread = [op.operands[position] for position in unread_inits(op)]
            for value in uses:
                if value not in unread or not is_static(value.type):
                    yield from (each.maker for each in self.origins(value) if op not in each.read)
            for result in op.results:
                yield from (each.maker for each in self.origins(result) if each.maker is not op)


def unread_inits(op: Op) -> list[int]:
    """The operands of a structured op that give only a shape."""
    if op.indexing_maps is None or not op.results:
        return []
    updates = (each for each in structured(op).results if isinstance(each, Update))
    return [update.operand for update in updates if not update.keeps_old]
