"""Buffers that stay in use where no op names them: behind tensors, and in tasks.

A tensor that is made from a buffer *holds* it, and so does whatever an op may make from that
tensor. A region that may run later holds what it captures, until the op that waits for it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec import Struct

from insitu.analysis.buffers.tasks import Waits
from insitu.ir.program import Block, Op, Value
from insitu.ir.types import PlainType, TensorType

Path = Sequence[tuple[Block, Op]]  # the blocks around an op, each with its op on the way there


class Task(Struct, frozen=True):
    """An op whose regions may run after it has ended."""

    op: Op
    depth: int  # of its block among those around it
    wait: Op | None = None  # by which they have run
    outermost: Op | None = None  # the op that is or holds the task, in the block of the wait


class Loans:
    def __init__(self, *, is_called: bool) -> None:
        self.holders: dict[Value, tuple[Value, ...]] = {}  # with the buffers that each holds
        self.captured: dict[Op, list[Value]] = defaultdict(list)  # by the op that waits
        self._is_called = is_called
        self._waits = cache(Waits)

    def held_by(self, op: Op) -> list[Value]:
        found = [buffer for value in op.operands for buffer in self.holders.get(value, ())]
        return list(dict.fromkeys(found))

    def pass_on(self, buffers: Sequence[Value], values: Iterable[Value]) -> None:
        for value in filter(may_hold, values if buffers else ()):
            self.holders[value] = tuple(dict.fromkeys([*self.holders.get(value, ()), *buffers]))

    def task(self, path: Path, around: Task | None) -> Task:
        """For the last op of the path."""
        block, op = path[-1]
        depth = len(path) - 1
        if op.name != "async.execute":
            # An unknown op's regions have run by the time that the public function returns.
            body, outermost = path[0]
            returns = body.terminator.name == "func.return" and not self._is_called
            has_token = any(str(result.type).startswith("!") for result in op.results)
            if returns and not has_token:
                return Task(op, depth, body.terminator, outermost)
            return Task(op, depth)
        waits = self._waits(block)
        if wait := waits.of(op):
            return Task(op, depth, wait, op)
        groups = [waits.groups[result] for result in op.results if result in waits.groups]
        for outer, holder in reversed(path[around.depth + 1 if around else 0 : -1]):
            for group in groups:
                wait = self._waits(outer).ready_by.get(group)
                if wait and outer.ops.index(wait) > outer.ops.index(holder):
                    return Task(op, depth, wait, holder)
        return Task(op, depth)


def may_hold(value: Value) -> bool:
    """True for a tensor, and for a dialect's own type or a tuple, which may wrap one."""
    type_ = value.type
    if isinstance(type_, PlainType):
        return type_.text.startswith(("!", "tuple<"))
    return isinstance(type_, TensorType)
