"""The ops of a block, with the reruns of a timeline among them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from insitu.analysis.forms.editing import cloned, renamed
from insitu.analysis.forms.recompute.dataflow import Dataflow, unread_inits
from insitu.analysis.forms.recompute.timeline import Timeline
from insitu.ir import Op, Value
from insitu.ir.types import is_static


def with_reruns(flow: Dataflow, timeline: Timeline, inner: Mapping[Op, Op]) -> list[Op]:
    """`inner` has the ops whose own regions have changed.

    The result is right whatever the timeline: an op only ever takes a value that equals its own.
    """
    reruns: defaultdict[Op, list[Op]] = defaultdict(list)  # by the op that they go before
    for run in timeline.reruns:
        reruns[flow.tasks[run.place]].append(flow.tasks[run.task])
    emitter = _Emitter(flow, {op for row in reruns.values() for op in row})
    for op in flow.block.ops:
        for again in reruns.get(op, ()):
            emitter.run_again(again)
        emitter.keep(op, inner.get(op, op))
    return emitter.used_ops()


class _Emitter:
    def __init__(self, flow: Dataflow, rerun: set[Op]) -> None:
        self._flow, self._rerun = flow, rerun
        self._uses = dict(zip(flow.block.ops, flow.uses, strict=True))
        self._makers = {value: op for op in flow.block.ops for value in op.results}
        self._ops: list[Op] = []
        self._latest: dict[Value, Value] = {}  # for the results that have been made again
        self._stale: set[Op] = set()  # derived ops whose operands have been since
        self._followers: defaultdict[Value, list[Op]] = defaultdict(list)  # derived ops so far
        self._optional: set[Op] = set()  # emitted ops that go if nothing uses them
        self._was_used = {value for row in flow.uses for value in row}

    def keep(self, op: Op, edited: Op) -> None:
        values = self._values_for(op)
        unread = [n for n in unread_inits(op) if self._holds_a_rerun(op.operands[n])]
        kept = self._with_new_inits(renamed(edited, values), unread)
        self._ops.append(kept)
        if op in self._flow.derived:
            for value in self._uses[op]:
                self._followers[value].append(op)
        may_go = op in self._rerun or op in self._flow.derived
        if may_go and not self._was_used.isdisjoint(op.results):
            self._optional.add(kept)

    def run_again(self, op: Op) -> None:
        values = self._values_for(op)
        for init in op.operands[len(op.operands) - len(op.results) :] if op.indexing_maps else ():
            maker = self._makers.get(init)
            if maker in self._flow.derived and maker and maker.name == "linalg.fill":
                values[init] = self._clone(maker, self._values_for(maker)).result
        new = self._clone(op, values)
        self._latest.update(zip(op.results, new.results, strict=True))
        self._stale.discard(op)
        pending = [op]
        while pending:
            followers = (each for value in pending.pop().results for each in self._followers[value])
            fresh = [each for each in followers if each not in self._stale]
            self._stale.update(fresh)
            pending += fresh

    def used_ops(self) -> list[Op]:
        used: set[Value] = set()
        found = []
        for op in reversed(self._ops):
            if op not in self._optional or not used.isdisjoint(op.results):
                used.update(value for each in op.walk() for value in each.operands)
                found.append(op)
        return found[::-1]

    def _values_for(self, op: Op) -> dict[Value, Value]:
        """The latest of each value that it uses. Views of what has run again are taken anew."""
        stale = [op]
        for each in stale:
            makers = (self._makers.get(value) for value in self._uses[each])
            stale += [maker for maker in makers if maker in self._stale and maker not in stale]
        for each in sorted(stale[1:], key=self._flow.positions.__getitem__):
            self.run_again(each)
        return {value: self._latest[value] for value in self._uses[op] if value in self._latest}

    def _holds_a_rerun(self, value: Value) -> bool:
        makers = (origin.maker for origin in self._flow.origins(value))
        return is_static(value.type) and not self._rerun.isdisjoint(makers)

    def _clone(self, op: Op, values: Mapping[Value, Value]) -> Op:
        self._ops.append(new := self._with_new_inits(cloned(op, values), unread_inits(op)))
        self._optional.add(new)
        return new

    def _with_new_inits(self, op: Op, positions: Sequence[int]) -> Op:
        """An init that gives only a shape should keep no tensor alive."""
        operands = list(op.operands)
        for position in positions:
            operands[position] = empty = Value(operands[position].type)
            self._ops.append(Op("tensor.empty", results=(empty,), location=op.location))
        return replace(op, operands=tuple(operands)) if positions else op
