"""Which ops take part in which problem. A scope's frame is the outermost block of its problem."""

from __future__ import annotations

from insitu.ir import Block, Op
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Scope, Use

_COUNTED_LOOPS = ("scf.for", "affine.for", "scf.forall")
_WRAPPERS = ("vector.mask", "scf.forall.in_parallel")  # described through the ops within them


class Frames:
    def __init__(self, graph: Graph, *, opens_loops: bool) -> None:
        self.of: dict[Scope, Scope] = {}
        self.loops: dict[Op, None] = {}  # that take part with their bodies, outer ones first
        self.tasks: dict[Op, Op] = {}  # the op of a block that each op is, or is a step of
        self._owners: dict[Block, Op] = {}
        for block, scope in graph.scopes.items():
            self.of[scope], owner = scope, self._owners.get(block)
            if opens_loops and scope.parent and owner and _surely_repeats(graph, owner):
                self.of[scope] = self.of[scope.parent]
                self.loops[owner] = None
            for op in block.ops:
                self._owners.update((inner, op) for region in op.regions for inner in region)
                steps = closure([op], lambda each: graph.expansions.get(each, ()))
                steps.update(op.body.ops if op.name in _WRAPPERS else ())
                self.tasks.update(dict.fromkeys(steps, op))

    def are_one(self, scope: Scope, other: Scope) -> bool:
        return self.of[scope] is self.of[other]

    def task_of(self, use: Use) -> Op | None:
        """The op behind a use, in the problem of the tensor that is used."""
        op, scope = self.tasks.get(use.op), use.scope
        while not self.are_one(scope, use.node.scope):
            if scope.parent is None:
                return None
            op, scope = self._owners.get(scope.block), scope.parent
        return op

    def loop_end(self, use: Use) -> Op | None:
        """A loop that reads a tensor from outside holds it to the end, for its later trips."""
        end, scope = None, use.scope
        while scope is not use.node.scope and scope.parent:
            end, scope = scope.block.terminator, scope.parent
        return end if self.are_one(use.scope, use.node.scope) else None


def _surely_repeats(graph: Graph, op: Op) -> bool:
    is_counted = op.name in _COUNTED_LOOPS and op not in graph.unknown
    return is_counted and (graph.indices.trips(op) or 0) > 1
