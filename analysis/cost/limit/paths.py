"""The most bytes that are live on any path, with each buffer at its largest.

Paths differ in which buffers and flags their values hold. Of those that agree on that, only the one
that holds the most bytes goes on: whatever follows adds the same to each.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import prod
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from insitu.analysis.buffers import ops
from insitu.analysis.cost.limit.sizes import Activation
from insitu.analysis.cost.runs import EMPTY, Allocation, Heap, higher, state
from insitu.analysis.cost.slicing import SAME_ALLOCATION, Slice
from insitu.ir.call_graph import CallGraph
from insitu.ir.errors import NOWHERE
from insitu.ir.intervals import TOO_MANY
from insitu.ir.program import Block, Op, Region, Value
from insitu.ir.types import I1, MemRefType, element_bytes, has_known_size

ENDLESS = 1 << 256  # bytes that stand for no bound at all
_MOST_PATHS = 512
_SETTLING = 8  # rounds of a loop, after which any growth is taken to go on
_LOGIC = {"arith.andi": operator.and_, "arith.ori": operator.or_, "arith.xori": operator.xor}
_NOT_OURS = ("memref.get_global", "memref.alloca")

Position = tuple[int, int]  # the rank of a block, and the place of an op in it
Outcome = tuple[list[Any], Heap]  # a row of allocations, truths and None, and what is held


class _Path(Struct):
    values: dict[Value, Any]
    heap: Heap

    def with_(self, values: Iterable[tuple[Value, Any]]) -> _Path:
        return _Path(self.values | dict(values), self.heap)


class Summary(Struct):
    """What a region may do from these inputs. Bytes count from its start."""

    inputs: Sequence[Any]
    peak: Heap = EMPTY
    outcomes: list[Outcome] = field(default_factory=list)


class Paths:
    """An allocation of no bytes stands for any buffer that a function has not allocated."""

    def __init__(
        self,
        calls: CallGraph,
        slice_: Slice,
        counts: Mapping[Value, int] | None = None,
        *,
        owns_external_results: bool,
    ) -> None:
        self._counts = counts  # if given, only these buffers count, each that many times
        self.causes: dict[Hashable, Op] = {}  # by the location and bytes of what may be too large
        self._calls, self._slice, self._owns_external_results = calls, slice_, owns_external_results
        self._known: dict[Hashable, Summary] = {}
        self._last_uses: dict[Block, dict[Value, Position]] = {}
        self._allocating: set[Op] = set()
        for group in calls.groups:
            if any(self._allocates(op) for function in group for op in function.walk()):
                self._allocating.update(group)

    def of(self, call: Activation) -> Summary:
        if call not in self._known:
            arguments = call.function.body.arguments
            given = [Allocation(NOWHERE, 0) if ops.is_buffer(v) else None for v in arguments]
            self._known[call] = self._region(call, call.function.regions[0], [], given)
        return self._known[call]

    def _allocates(self, op: Op) -> bool:
        callee = self._calls.callee.get(op)
        if callee and not callee.regions[0]:
            return self._owns_external_results and any(map(self._count, op.results))
        if op.name in ops.ALLOCATIONS:
            return bool(self._count(op.result))
        return callee in self._allocating

    def _count(self, value: Value) -> int:
        return ops.is_buffer(value) if self._counts is None else self._counts.get(value, 0)

    def _blame(self, op: Op, size: int = ENDLESS) -> Allocation:
        self.causes[op.location, size] = op
        return Allocation(op.location, size)

    def _region(
        self, call: Activation, region: Region, captured: Sequence[Value], inputs: Sequence[Any]
    ) -> Summary:
        """`inputs` are for what it captures, and then for its arguments."""
        summary = Summary(inputs)
        names = [*captured, *region[0].arguments]
        arriving = defaultdict(list, {0: [_Path(dict(zip(names, inputs, strict=False)), EMPTY)]})
        control = self._slice.control.get(region[0])
        highest, raised = dict[Hashable, int](), Counter[Hashable]()
        while arriving:
            rank = min(arriving)
            block, paths = region[control.order[rank] if control else 0], []
            for key, path in self._merged(arriving.pop(rank), summary, region, (rank, -1)).items():
                if (rank, key) in highest and highest[rank, key] >= path.heap.bytes:
                    continue
                highest[rank, key] = path.heap.bytes
                raised[rank, key] += 1
                if raised[rank, key] > _SETTLING * len(region):  # a cycle adds to what is held
                    summary.peak = summary.peak.plus(self._blame(block.terminator))
                    return summary
                paths.append(path)
            for position, op in enumerate(self._slice.ops[block]):
                paths = [after for path in paths for after in self._op(call, op, path, summary)]
                if len(paths) > 1:
                    paths = [*self._merged(paths, summary, region, (rank, position)).values()]
                if len(paths) > _MOST_PATHS:
                    summary.peak = summary.peak.plus(self._blame(call.function))
                    return summary
            for path in paths:
                end = block.terminator if block.ops else None
                if not (end and control and end.successors):
                    sent = list(map(path.values.get, end.operands if end else ()))
                    summary.outcomes.append((sent, path.heap))
                    continue
                for position, (target, row) in enumerate(ops.successor_rows(end, region)):
                    for taken in _taking(end, position, path):
                        passed = zip(target.arguments, map(taken.values.get, row), strict=True)
                        arriving[control.rank[end.successors[position]]].append(taken.with_(passed))
        summary.outcomes = [*_best(summary.outcomes, inputs).values()]
        return summary

    def _merged(
        self, paths: list[_Path], summary: Summary, region: Region, now: Position
    ) -> dict[Hashable, _Path]:
        last, best = self._uses(region), dict[Hashable, _Path]()
        for path in paths:
            known = (v for v, x in path.values.items() if x is not None and last.get(v, now) > now)
            path.values = {value: path.values[value] for value in sorted(known, key=id)}
            key = tuple(path.values), state([*summary.inputs, *path.values.values()])
            if key not in best or best[key].heap.bytes < path.heap.bytes:
                best[key] = path
        return best

    def _uses(self, region: Region) -> dict[Value, Position]:
        """The last use of each value. One from another block lasts to the end of a cycle."""
        if region[0] not in self._last_uses:
            last = self._last_uses[region[0]] = {}
            control = self._slice.control.get(region[0])
            blocks = [region[n] for n in control.order] if control else region
            ends = list(range(len(blocks)))
            for rank in reversed(range(len(blocks))):
                onward = blocks[rank].terminator.successors if control else ()
                for target in (control.rank[n] for n in onward if control):
                    for inner in range(target, rank + 1):
                        ends[inner] = max(ends[inner], ends[rank])
            for rank, block in enumerate(blocks):
                kept = [*self._slice.ops[block], *block.ops[-1:]]
                own = {*block.arguments, *(value for op in kept for value in op.results)}
                for position, op in enumerate(kept):
                    for value in (*op.operands, *self._slice.captured.get(op, ())):
                        is_local = value in own or not control
                        use = (rank, position) if is_local else (ends[rank], TOO_MANY)
                        last[value] = max(last.get(value, use), use)
        return self._last_uses[region[0]]

    def _op(self, call: Activation, op: Op, path: _Path, summary: Summary) -> list[_Path]:
        """The paths that leave the op. The one that came to it may be among them."""
        if op.name in ("scf.if", "arith.select", *_LOGIC):
            flags = (value for value in op.operands if value.type == I1)
            if (open_ := next((v for v in flags if path.values.get(v) is None), None)) is not None:
                both = (path.with_([(open_, truth)]) for truth in (False, True))
                return [after for each in both for after in self._op(call, op, each, summary)]
        outcomes = self._outcomes(call, op, path, summary)
        if len(outcomes) > 1:
            paths = [replace(path, values=dict(path.values)) for _ in outcomes]
        else:
            paths = [path] * len(outcomes)
        for after, (results, heap) in zip(paths, outcomes, strict=True):
            after.values.update(dict.fromkeys(op.results))
            after.values.update(zip(op.results, results, strict=False))
            after.heap, summary.peak = heap, higher(summary.peak, heap)
        return paths

    def _outcomes(self, call: Activation, op: Op, path: _Path, summary: Summary) -> list[Outcome]:
        operands, heap = list(map(path.values.get, op.operands)), path.heap
        if op.name == "func.call" and (callee := call.callees[op]):
            return _follow(self.of(callee), operands, heap, summary)
        if op.name == "func.call" and self._calls.callee.get(op) in self._allocating:
            return [([], heap.plus(self._blame(op)))]
        if self._allocates(op):
            made = [self._allocation(call, op, v) if self._count(v) else None for v in op.results]
            for allocation in filter(None, made):
                heap = heap.plus(allocation)
            return [(list(made), heap)]
        if op.name == "memref.dealloc" and isinstance(operands[0], Allocation):
            return [([], heap.plus(operands[0], -1))]
        if op.name in ops.BRANCHES:
            arms = call.arms[op]
            if op.name == "scf.if":
                arms = [arm for arm in arms if arm is op.regions[not operands[0]]]
            return [
                x for arm in arms for x in self._enter(call, op, arm, path, ([], heap), summary)
            ]
        if op.name == "async.execute":  # it may run beside anything that follows
            apart = Summary(())
            self._enter(call, op, op.regions[0], path, ([], EMPTY), apart)
            return [([], heap.plus(apart.peak))]
        if op.regions:
            return self._loop(call, op, path, summary)
        return [(_values(op, operands), heap)]

    def _allocation(self, call: Activation, op: Op, buffer: Value) -> Allocation:
        type_, shape = buffer.type, call.shapes[buffer]
        assert isinstance(type_, MemRefType)
        size = element_bytes(type_.element) * prod(most for _, most in shape)
        if type_.shape is None or not has_known_size(type_.element):
            return self._blame(op)
        if size >= TOO_MANY and None in type_.shape:
            return self._blame(op)
        return Allocation(op.location, size * self._count(buffer))

    def _enter(
        self, call: Activation, op: Op, region: Region, path: _Path, at: Outcome, summary: Summary
    ) -> list[Outcome]:
        if not region:
            return [([], at[1])]
        captured = self._slice.captured[op]
        inputs = [*map(path.values.get, captured), *at[0]]
        key = call, region[0], state(inputs)
        if key not in self._known:
            self._known[key] = self._region(call, region, captured, inputs)
        return _follow(self._known[key], inputs, at[1], summary)

    def _loop(self, call: Activation, loop: Op, path: _Path, summary: Summary) -> list[Outcome]:
        """Once the rows repeat, no round adds more than the last did, and the rest are skipped."""
        is_while, carries = loop.name == "scf.while", loop.name in ops.LOOPS
        count = len(loop.operands if is_while else loop.results) if carries else 0
        outside = list(map(path.values.get, self._slice.captured[loop]))

        def run(region: Region, rows: Iterable[Outcome], lead: int, skip: int) -> list[Outcome]:
            starts = (([*[None] * lead, *row], heap) for row, heap in rows)
            ends = (x for at in starts for x in self._enter(call, loop, region, path, at, summary))
            return [(row[skip:] if carries else [], heap) for row, heap in ends]

        def one_trip(rows: list[Outcome]) -> list[Outcome]:
            if is_while:
                return run(loop.regions[1], run(loop.regions[0], rows, 0, 1), 0, 0)
            for region in loop.regions:
                rows = run(region, rows, int(carries), 0)
            return rows

        inits = list(map(path.values.get, loop.operands[len(loop.operands) - count :]))
        (least, most), trip = call.trips[loop], 0
        rows, exits = _best([(inits, path.heap)], outside), list[Outcome]()
        seen: dict[Hashable, tuple[int, dict[Hashable, Outcome]]] = {}
        while rows:
            if len(rows) > _MOST_PATHS or len(seen) > _MOST_PATHS:
                return [([], path.heap.plus(self._blame(call.function)))]
            if (keys := frozenset(rows)) in seen:
                earlier, then = seen[keys]
                growth = max(heap.bytes - then[key][1].bytes for key, (_, heap) in rows.items())
                rounds = (most - trip) // (trip - earlier) - 1
                if rounds > 0 and (growth <= 0 or trip >= _SETTLING):
                    trip += rounds * (trip - earlier)
                    if growth > 0:
                        more = self._blame(loop, ENDLESS if most >= TOO_MANY else rounds * growth)
                        rows = {key: (row, heap.plus(more)) for key, (row, heap) in rows.items()}
                    seen.clear()
            seen[keys] = trip, rows
            if trip >= least:
                exits += rows.values()
            rows = _best(one_trip([*rows.values()]), outside) if trip < most else {}
            trip += 1
        return [*_best(run(loop.regions[0], exits, 0, 1) if is_while else exits, outside).values()]


def _follow(inner: Summary, inputs: Sequence[Any], heap: Heap, outer: Summary) -> list[Outcome]:
    outer.peak, found = higher(outer.peak, heap.plus(inner.peak)), []
    for row, added in inner.outcomes:
        ours = dict(zip(inner.inputs, inputs, strict=True))
        row = [ours.setdefault(x, replace(x)) if type(x) is Allocation else x for x in row]
        found.append((row, heap.plus(added)))
    return found


def _best(outcomes: Iterable[Outcome], outside: Sequence[Any]) -> dict[Hashable, Outcome]:
    best: dict[Hashable, Outcome] = {}
    for row, heap in outcomes:
        key = state([*outside, *row])
        if key not in best or best[key][1].bytes < heap.bytes:
            best[key] = row, heap
    return best


def _taking(branch: Op, position: int, path: _Path) -> list[_Path]:
    """The path as it takes one of a terminator's edges, if it can."""
    if branch.name != "cf.cond_br":
        return [path]
    condition, holds = branch.operands[0], position == 0
    return [path.with_([(condition, holds)])] if path.values.get(condition) in (None, holds) else []


def _values(op: Op, operands: Sequence[Any]) -> list[Any]:
    if op.name in SAME_ALLOCATION:
        return [operands[0]]
    if op.name in _NOT_OURS or op.name in ops.ALLOCATIONS:  # or one that does not count
        return [Allocation(NOWHERE, 0)]
    if op.name == "arith.select" and op.operands[0].type == I1:
        return [operands[1 if operands[0] else 2]]
    if len(op.results) != 1 or op.result.type != I1:
        return []
    if op.name in _LOGIC:
        return [bool(_LOGIC[op.name](*operands))]
    if op.name == "arith.constant":
        return [bool(op.get("value"))]
    are_addresses = op.name == "arith.cmpi" and all(type(x) is Allocation for x in operands)
    if are_addresses and op.get("predicate") < 2 and any(x.bytes for x in operands):
        return [(operands[0] is operands[1]) != bool(op.get("predicate"))]
    return []
