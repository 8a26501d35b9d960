"""Where a program waits for its asynchronous tasks."""

from __future__ import annotations

from insitu.ir.program import Block, Op, Value

_AWAITS = ("async.await", "async.await_all", "async.runtime.await")
_JOINS = ("async.add_to_group", "async.runtime.add_to_group")


class Waits:
    """What one block is sure to wait for: tokens, values and groups."""

    def __init__(self, block: Block) -> None:
        self.ready_by: dict[Value, Op] = {}  # the op of the block after which each is ready
        self.groups: dict[Value, Value] = {}  # that those join for which it does not wait itself
        for op in reversed(block.ops):
            if op.name in _AWAITS:
                self.ready_by[op.operands[0]] = op
            elif op.name in _JOINS and op.operands[1] in self.ready_by:
                self.ready_by[op.operands[0]] = self.ready_by[op.operands[1]]
            elif op.name in _JOINS:
                self.groups[op.operands[0]] = op.operands[1]
            elif op.name == "async.execute" and (wait := self.of(op)):
                self.ready_by.update(dict.fromkeys(op.operands, wait))

    def of(self, task: Op) -> Op | None:
        return next((self.ready_by[x] for x in task.results if x in self.ready_by), None)
