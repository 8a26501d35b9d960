"""The most bytes live at once, found by running a program's allocations and nothing else.

The run follows buffers, flags and loop counters. It takes the worse arm of a branch that it cannot
decide, and of a long loop only the first and last trips.
"""

from __future__ import annotations

import operator
from collections import Counter as Tally
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.trips import comparison, while_trips
from insitu.analysis.memory import ops
from insitu.analysis.memory.flow import successor_rows
from insitu.ir.errors import Location
from insitu.ir.indices import Indices, Term, counters, evaluate, unknowns
from insitu.ir.program import Block, Op, Region, Value, is_public
from insitu.ir.types import I1
from insitu.rules.options import Options

_STEPS = 20_000  # about how many ops a function's run may take, if three trips of each loop fit
_LOGIC = {"arith.andi": operator.and_, "arith.ori": operator.or_, "arith.xori": operator.xor}
_EVENTS = {*ops.ALLOCATIONS, "memref.dealloc", "func.call"}
_SAME_ALLOCATION = {*ops.VIEWS, "memref.extract_aligned_pointer_as_index"}
_BYTES, _HISTORY = "bytes", "history"


@dataclass(frozen=True, slots=True, eq=False)
class _Allocation:
    location: Location
    size: int


# What has been allocated (True) and freed (False), newest first, as a linked list.
_History = tuple[_Allocation, bool, "_History"] | None


@dataclass(slots=True)
class _Outcome:
    """What one call of a function does."""

    arguments: list[_Allocation]
    results: list[Any] = field(default_factory=list)
    freed: list[int] = field(default_factory=list)  # positions of arguments
    kept: int = 0  # bytes still live at the end
    peak: int = 0
    at_peak: _History = None
    callee_at_peak: _Outcome | None = None


class Simulation:
    def __init__(self, frequencies: Frequencies, indices: Indices, options: Options) -> None:
        self.frequencies, self.indices, self.options = frequencies, indices, options
        self.outcomes: dict[Op, _Outcome] = {}
        for group in frequencies.call_graph.groups:
            for function in group:
                if function.regions[0]:
                    self.outcomes[function] = _Run(self, function).outcome
        self._entries = [found for f, found in self.outcomes.items() if is_public(f)]

    def peak(self) -> int:
        return sum(outcome.peak for outcome in self._entries)

    def live_at_peak(self) -> list[tuple[Location, int]]:
        live, pending = [], list(self._entries)
        while pending:
            outcome = pending.pop()
            history, freed = outcome.at_peak, set()
            while history:
                allocation, made, history = history
                if not made:
                    freed.add(allocation)
                elif allocation not in freed and allocation.size:
                    live.append((allocation.location, allocation.size))
            pending += [outcome.callee_at_peak] if outcome.callee_at_peak else []
        return live[::-1]


class _Run:
    """One call. `state` holds what is known of values, and a trail lets branches be taken back."""

    def __init__(self, simulation: Simulation, function: Op) -> None:
        self._whole, self._indices = simulation, simulation.indices
        self._state: dict[Any, Any] = {_BYTES: 0, _HISTORY: None}
        self._trail: list[tuple[Any, Any]] = []
        self._eventful: dict[Op, bool] = {}
        self._repeats = 1
        self._most_repeats = _STEPS // sum(1 for _ in function.walk())
        self._pending_at_recursion = 0
        arguments = [_Allocation(function.location, 0) for _ in function.body.arguments]
        self._state.update(dict.fromkeys(arguments, True))
        self.outcome = outcome = _Outcome(arguments)
        pairs = zip(function.body.arguments, arguments, strict=True)
        given = [allocation if ops.is_buffer(value) else None for value, allocation in pairs]
        outcome.results = self._region(function.regions[0], given)
        outcome.freed = [n for n, argument in enumerate(arguments) if not self._state[argument]]
        outcome.kept = self._state[_BYTES]
        outcome.peak += self._pending_at_recursion * max(simulation.options.assume_trips - 1, 0)

    def _region(self, region: Region, given: Sequence[Any]) -> list[Any]:
        if len(region) == 1:
            return self._block(region[0], given)
        mark, visits = len(self._trail), Tally[tuple[Op, int]]()
        endings: list[tuple[int, list[Any], dict[Any, Any]]] = []
        paths = [(region[0], list(given), mark)]
        while paths:  # every edge is taken, and none more than twice
            block, given, since = paths.pop()
            self._undo(since)
            sent, end = self._block(block, given), block.terminator
            if not end.successors and len(endings) < 16:
                endings.append((self._state[_BYTES], sent, self._changes(mark)))
            holds = self._truth(end.operands[0]) if end.name == "cf.cond_br" else None
            for position, (target, row) in enumerate(successor_rows(end, region)):
                visits[end, position] += 1
                if visits[end, position] <= 2 and holds in (None, not position):
                    paths.append((target, list(map(self._get, row)), len(self._trail)))
        return self._adopt(endings, mark)

    def _block(self, block: Block, given: Sequence[Any]) -> list[Any]:
        self._bind(block.arguments, given)
        for op in block.ops:
            self._op(op)
        return list(map(self._get, block.ops[-1].operands)) if block.ops else []

    def _op(self, op: Op) -> None:
        name = op.name
        if op.regions:
            if self._is_eventful(op):
                self._bind(op.results, self._nested(op))
        elif name in _SAME_ALLOCATION:
            self._set(op.results[0], self._get(op.operands[0]))
        elif name in ops.ALLOCATIONS:
            factors = self._whole.frequencies.extents.byte_factors(op.result)
            self._set(op.result, self._allocate(op.location, prod(map(self._size, factors))))
        elif name == "memref.dealloc":
            self._free(self._get(op.operands[0]))
        elif name == "func.call":
            self._bind(op.results, self._call(op))
        elif name == "arith.select":
            self._set(op.result, self._get(op.operands[2 - (self._truth(op.operands[0]) != 0)]))
        elif name in _LOGIC and op.result.type == I1:
            left, right = map(self._truth, op.operands)
            self._set(
                op.result, None if left is None or right is None else _LOGIC[name](left, right)
            )
        elif name == "arith.cmpi":
            left, right = map(self._state.get, op.operands)
            addresses = isinstance(left, _Allocation) or isinstance(right, _Allocation)
            self._set(op.result, (left is right) != op.get("predicate") if addresses else None)

    def _nested(self, op: Op) -> list[Any]:
        if op.name in ops.LOOPS or counters(op):
            return self._loop(op)
        regions = list(op.regions)
        if op.name == "scf.if" and (holds := self._truth(op.operands[0])) is not None:
            regions = [regions[not holds]]
        elif op.name == "scf.index_switch" and (case := self._number(op.operands[0])) is not None:
            cases = op.get("cases")
            regions = [regions[cases.index(case) + 1 if case in cases else 0]]
        if len(regions) == 1:
            return self._region(regions[0], []) if regions[0] else []
        mark, endings = len(self._trail), []
        for region in regions:
            self._undo(mark)
            sent = self._region(region, []) if region else []
            endings.append((self._state[_BYTES], sent, self._changes(mark)))
        return self._adopt(endings, mark)

    def _loop(self, loop: Op) -> list[Any]:
        ranges = self._ranges(loop)
        trips, outer = prod(map(len, ranges)), self._repeats
        allowed = max(self._most_repeats // outer, 4 if outer <= 64 else 1)
        skipped = max(trips - allowed, 0)
        skipped -= skipped % 2 * (allowed > 1)  # buffers that take turns end up where they would
        taken = trips - skipped
        self._repeats *= max(taken, 1)
        count = len(loop.operands if loop.name == "scf.while" else loop.results)
        carried = list(map(self._get, loop.operands[len(loop.operands) - count :]))
        for turn in range(taken):
            before, trip = self._state[_BYTES], turn + skipped * (turn == taken - 1 and turn > 0)
            if loop.name == "scf.while":
                carried = self._block(loop.regions[1][0], self._block(loop.body, carried)[1:])
            else:
                carried = self._region(loop.regions[0], [*_point(ranges, trip), *carried])
            if skipped and turn == max(taken - 2, 0) and self._state[_BYTES] > before:
                self._allocate(loop.location, (self._state[_BYTES] - before) * skipped)
        self._repeats = outer
        return self._block(loop.body, carried)[1:] if loop.name == "scf.while" else carried

    def _ranges(self, loop: Op) -> list[Sequence[int | None]]:
        unknown = [None] * self._whole.options.assume_trips
        if loop.name == "scf.while":
            trips = while_trips(loop, self._indices)
            return [unknown if trips is None else range(trips)]
        ranges: list[Sequence[int | None]] = []
        for counter in counters(loop):
            start, stop, step = map(self._number, (counter.start, counter.stop, counter.step))
            if start is None or stop is None or step is None or step <= 0:
                ranges.append(unknown)
            else:
                ranges.append(range(start, stop, step))
        return ranges or [unknown]

    def _call(self, call: Op) -> list[Any]:
        function = self._whole.frequencies.call_graph.callee.get(call)
        callee = self._whole.outcomes.get(function) if function else None
        if callee is None:
            if function and function.regions[0]:
                self._pending_at_recursion = max(self._pending_at_recursion, self._state[_BYTES])
            return []
        self._note_peak(callee)
        ours = dict(zip(callee.arguments, map(self._get, call.operands), strict=True))
        for position in callee.freed:
            self._free(self._get(call.operands[position]))
        leaked = callee.kept
        for result in callee.results:
            if isinstance(result, _Allocation) and result not in ours:
                ours[result] = self._allocate(result.location, result.size)
                leaked -= result.size
        if leaked > 0:
            self._allocate(call.location, leaked)
        return [ours.get(result, result) for result in callee.results]

    def _allocate(self, location: Location, size: int) -> _Allocation:
        allocation = _Allocation(location, size)
        self._record(allocation, True)
        self._note_peak(None)
        return allocation

    def _free(self, allocation: Any) -> None:
        if isinstance(allocation, _Allocation) and self._state.get(allocation):
            self._record(allocation, False)

    def _record(self, allocation: _Allocation, made: bool) -> None:
        self._set(allocation, made)
        self._set(_BYTES, self._state[_BYTES] + (allocation.size if made else -allocation.size))
        self._set(_HISTORY, (allocation, made, self._state[_HISTORY]))

    def _note_peak(self, callee: _Outcome | None) -> None:
        outcome, live = self.outcome, self._state[_BYTES] + (callee.peak if callee else 0)
        if live > outcome.peak:
            outcome.peak, outcome.at_peak = live, self._state[_HISTORY]
            outcome.callee_at_peak = callee

    def _is_eventful(self, op: Op) -> bool:
        if op not in self._eventful:
            inner = (x for region in op.regions for block in region for x in block.ops)
            self._eventful[op] = any(ops.is_buffer(v) or v.type == I1 for v in op.results) or any(
                x.name in _EVENTS or (x.regions and self._is_eventful(x)) for x in inner
            )
        return self._eventful[op]

    def _get(self, value: Value) -> Any:
        return self._truth(value) if value.type == I1 else self._state.get(value)

    def _truth(self, value: Value) -> bool | None:
        known = self._state.get(value)
        if known is None and (holds := comparison(value, self._indices)) is not None:
            known = self._number(holds)
        return None if known is None else bool(known)

    def _number(self, term: Term) -> int | None:
        term = self._indices.term(term) if isinstance(term, Value) else term
        term = self._whole.frequencies.extents.resolve(term)
        if not all(isinstance(self._state.get(value), int) for value in unknowns(term)):
            return None
        try:
            return int(evaluate(term, self._state.__getitem__))
        except ZeroDivisionError:
            return None

    def _size(self, term: Term) -> int:
        known = term if isinstance(term, int) else self._number(term)
        return round(self._whole.frequencies.once([term])) if known is None else max(known, 0)

    def _bind(self, values: Sequence[Value], given: Sequence[Any]) -> None:
        for position, value in enumerate(values):
            self._set(value, given[position] if position < len(given) else None)

    def _set(self, key: Any, value: Any) -> None:
        if (old := self._state.get(key)) is not value:
            self._trail.append((key, old))
            self._state[key] = value

    def _changes(self, mark: int) -> dict[Any, Any]:
        return {key: self._state[key] for key, _ in self._trail[mark:]}

    def _undo(self, mark: int) -> None:
        while len(self._trail) > mark:
            key, old = self._trail.pop()
            self._state[key] = old

    def _adopt(self, endings: list[tuple[int, list[Any], dict[Any, Any]]], mark: int) -> list[Any]:
        """Go on from the ending that leaves the most bytes live."""
        self._undo(mark)
        if not endings:
            return []
        _, sent, changes = max(endings, key=lambda ending: ending[0])
        for key, value in changes.items():
            self._set(key, value)
        return sent


def _point(ranges: Sequence[Sequence[int | None]], trip: int) -> list[int | None]:
    """The counters on a trip, with the last one running fastest."""
    point = []
    for values in reversed(ranges):
        trip, position = divmod(trip, len(values))
        point.append(values[position])
    return point[::-1]
