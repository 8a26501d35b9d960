"""The values of a draft that must be in one memory space, and which of those may leave theirs.

A view is tied to its source, what a loop or branch receives to what is sent to it, and a call's
operands and results to the callee's. A group stays where it is if anything else gives or takes one
of its values, such as a public function, a global, or an op that is not known to only access it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from insitu.analysis.buffers import ops
from insitu.analysis.memory.fast.threads import PARALLEL_LOOPS
from insitu.ir.call_graph import CallGraph
from insitu.ir.disjoint_sets import DisjointSets
from insitu.ir.program import Op, Region, Value
from insitu.ir.types import MemRefType
from insitu.rules.schedule import ACCESS, VIEW

_FIXED = ops.FOREIGN  # whatever is tied to this stays where it is
_VIEWS = ops.VIEWS - {VIEW, "memref.memory_space_cast"}
# A plugin's op or a device may not reach the space, and a clone's result would have to follow.
_PICKY = (ACCESS, "gpu.launch", "bufferization.clone", "bufferization.materialize_in_destination")


class Group(Struct, frozen=True, eq=False):
    values: Sequence[Value]
    allocations: Sequence[Op]


def movable_groups(calls: CallGraph, allocations: Collection[Op]) -> list[Group]:
    """The groups in the default space whose buffers all come from these allocations."""
    ties = _Ties(calls, allocations)
    for function in calls.functions:
        ties.add_function(function)
    made = {op.result: op for op in allocations}
    found = []
    for values in ties.sets.groups(ties.buffers):
        own = [made[value] for value in values if value in made]
        if not own or ties.sets.find(values[0]) is ties.sets.find(_FIXED):
            continue
        if isinstance(values[0].type, MemRefType) and values[0].type.space is None:
            found.append(Group(values, own))
    return found


class _Ties:
    def __init__(self, calls: CallGraph, allocations: Collection[Op]) -> None:
        self.sets = DisjointSets[Value]()
        self.buffers: list[Value] = []
        self._calls, self._allocations = calls, set(allocations)

    def add_function(self, function: Op) -> None:
        region, sites = function.regions[0], [op for op, _ in self._calls.sites[function]]
        if function.name != "func.func" or not region:
            for call in sites:
                self._fix([*call.operands, *call.results])
            return
        self._region(region)
        returned = [end.operands for end in ops.exits(region)]
        calls = [op for op in sites if op.name == "func.call"]
        self._tie_rows([function.body.arguments, *(call.operands for call in calls)])
        self._tie_rows([*returned, *(call.results for call in calls)])
        is_internal = function.get("sym_visibility") == "private" and 0 < len(calls) == len(sites)
        if not is_internal:
            self._fix(function.body.arguments)
        if not (is_internal and returned):
            self._fix(value for row in returned for value in row)
            self._fix(value for call in calls for value in call.results)

    def _region(self, region: Region) -> None:
        for block in region:
            self.buffers += filter(ops.is_buffer, block.arguments)
            for op in block.ops:
                self.buffers += filter(ops.is_buffer, op.results)
                if op.successors:
                    self._branch(op, region)
                else:
                    self._op(op)

    def _branch(self, op: Op, region: Region) -> None:
        if op.dialect != "cf":
            self._fix([*op.operands, *op.results])
        for target, row in ops.successor_rows(op, region):
            self._tie_rows([target.arguments, row])

    def _op(self, op: Op) -> None:
        name = op.name
        if name in ops.LOOPS or name in ops.BRANCHES:
            for junction in ops.junctions(op):
                self._tie_rows([row for _, row in (*junction.senders, *junction.receivers)])
            for region in op.regions:
                self._region(region)
        elif name in _VIEWS:
            self.sets.unite(op.operands[0], op.results[0])
        elif name == "arith.select":
            self._tie_rows([op.results, op.operands[1:2], op.operands[2:]])
        elif name in ops.EXITS or op in self._allocations or op in self._calls.callee:
            pass  # tied by the op around it, or by the callee
        elif ops.only_accesses(op) and name not in _PICKY and "library_call" not in op.attributes:
            self._access(op)
        else:
            for inner in op.walk():
                self._fix([*inner.operands, *inner.results])

    def _access(self, op: Op) -> None:
        self._fix(op.results)
        if op.name.endswith(".store"):
            self._fix(op.operands[:1])  # a memref may itself be stored
        if op.name in PARALLEL_LOOPS and op.results:
            self._fix(op.operands)  # the first values of its reductions
        for region in op.regions:
            self._region(region)
            for block in region:
                self._fix([*block.arguments, *(block.terminator.operands if block.ops else ())])

    def _tie_rows(self, rows: Sequence[Sequence[Value]]) -> None:
        for column in zip(*rows, strict=True):
            if ops.is_buffer(column[0]):
                for value in column[1:]:
                    self.sets.unite(column[0], value)

    def _fix(self, values: Iterable[Value]) -> None:
        for value in filter(ops.is_buffer, values):
            self.sets.unite(_FIXED, value)
