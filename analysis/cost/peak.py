"""The most bytes live at once, found by running a program's allocations and nothing else.

The run follows buffers, flags and loop counters. What a region does is kept for each state in which
it is entered, and a loop skips ahead once its state repeats, so neither depth nor trips cost much.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from heapq import heappop, heappush
from math import prod
from typing import Any

from insitu.analysis.buffers import ops
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.runs import Allocation, Heap, Run, state
from insitu.analysis.cost.slicing import SAME_ALLOCATION, Slice
from insitu.analysis.cost.trips import comparison, while_trips
from insitu.ir.errors import NOWHERE
from insitu.ir.indices import Indices, Term, counters, evaluate, unknowns
from insitu.ir.program import Block, Op, Region, Value, is_public
from insitu.ir.types import I1
from insitu.rules.options import Options

_STEPS = 20_000  # ops to run in one function, before loops whose counters matter are sampled
_MOST_RUNS = 64  # of one function, to try its conditions both ways
_DEEPEST_CALL = 8  # beyond this, a callee learns nothing of its scalar arguments
_VISITS = 3  # of each block in a cycle
_LOGIC = {"arith.andi": operator.and_, "arith.ori": operator.or_, "arith.xori": operator.xor}


class Peak:
    """`run` is one call of each public function, none of which frees what another holds."""

    def __init__(
        self,
        frequencies: Frequencies,
        indices: Indices,
        options: Options,
        watched: Collection[Op] = (),
    ) -> None:
        self._frequencies, self._indices, self._options = frequencies, indices, options
        self._slice = Slice(frequencies, indices, watched)
        self._known: dict[Hashable, Run] = {}
        self._done: set[Op] = set()
        self._assumed: dict[Hashable, bool] = {}
        self._steps = self._depth = 0
        self.run = Run((), {})
        for function in (f for group in frequencies.call_graph.groups for f in group):
            if function.regions[0]:
                self._slice.add(function)
                self._steps = 0
                run = self._function(function, [None] * len(function.body.arguments))
                self._done.add(function)
                if is_public(function):
                    self.run.inner.append((run, self.run.peak.bytes))
                    self.run.peak = self.run.peak.plus(run.peak)

    def is_steered(self, function: Op) -> bool:
        """True if what a call of it does may depend on a scalar argument."""
        return any(v in self._slice.needed for v in function.body.arguments if not ops.is_buffer(v))

    def _function(self, function: Op, scalars: Sequence[Any]) -> Run:
        """The worst of the runs in which each condition keeps one value throughout."""
        key = function, *scalars
        if key not in self._known:
            pairs = zip(function.body.arguments, scalars, strict=True)
            given = [Allocation(NOWHERE, 0) if ops.is_buffer(v) else known for v, known in pairs]
            outer, runs, pending = self._assumed, [], [dict[Hashable, bool]()]
            most = min(max(_STEPS // self._slice.sizes[function], 2), _MOST_RUNS)
            while pending:
                self._assumed, run = pending.pop(), Run(given, {})
                run.results = self._blocks(function.regions[0], given, run)
                if run.undecided and 2 << len(self._assumed) <= most:
                    pending += [self._assumed | {run.undecided: b} for b in (False, True)]
                    continue
                if run.recurs_at:
                    run.peak = run.peak.plus(run.recurs_at, max(self._options.assume_trips - 1, 0))
                run.recurs_at = run.undecided = None
                runs.append(run)
            self._assumed, whole = outer, Run(given, {})
            whole.results = whole.follow(runs, given)
            self._known[key] = whole
        return self._known[key]

    def _enter(self, op: Op, arms: Sequence[Region], given: Sequence[Any], outer: Run) -> list[Any]:
        captured = self._slice.captured[op]
        inputs = [*map(outer.values.get, captured), *given]
        situation, runs = (state(inputs), *self._assumed.items()), []
        for region in arms:
            if (region, situation) not in self._known:
                run = Run(inputs, dict(zip(captured, inputs, strict=False)))
                run.results = self._blocks(region, given, run) if region else ()
                self._known[region, situation] = run
            runs.append(self._known[region, situation])
        return outer.follow(runs, inputs)

    def _blocks(self, region: Region, given: Sequence[Any], run: Run) -> list[Any]:
        """Where paths meet, the one that holds the most bytes goes on."""
        if len(region) == 1:
            return self._block(region[0], given, run)
        control, visits = self._slice.control[region[0]], Counter[int]()
        arrivals, pending, endings = {0: (run.heap, given)}, [0], []
        while pending:
            rank = heappop(pending)
            block, (run.heap, given) = region[control.order[rank]], arrivals.pop(rank)
            sent, end = self._block(block, given, run), block.terminator
            visits[rank] += 1
            if not end.successors:
                endings.append((run.heap, sent))
            holds = run.values.get(end.operands[0]) if end.name == "cf.cond_br" else None
            for position, (_, row) in enumerate(ops.successor_rows(end, region)):
                target = control.rank[end.successors[position]]
                if holds in (None, not position) and (target > rank or visits[target] < _VISITS):
                    if target not in arrivals:
                        heappush(pending, target)
                    elif arrivals[target][0].bytes >= run.heap.bytes:
                        continue
                    arrivals[target] = run.heap, [run.values.get(value) for value in row]
        run.heap, sent = max(endings, key=lambda pair: pair[0].bytes, default=(run.heap, []))
        return sent

    def _block(self, block: Block, given: Sequence[Any], run: Run) -> list[Any]:
        self._bind(block.arguments, given, run)
        for op in self._slice.ops[block]:
            before = run.heap.bytes
            self._bind(op.results, self._op(op, run), run)
            run.trace.append((op, before, run.heap.bytes))
        if not block.ops:
            return []
        run.trace.append((block.terminator, run.heap.bytes, run.heap.bytes))
        return list(map(run.values.get, block.terminator.operands))

    def _bind(self, values: Sequence[Value], given: Sequence[Any], run: Run) -> None:
        for position, value in enumerate(values):
            known = given[position] if position < len(given) else None
            if known is None and value.type == I1 and self._slice.is_condition(value):
                condition = comparison(value, self._indices) or value
                if (known := self._assumed.get(condition)) is None:
                    run.undecided = run.undecided or condition
            run.values[value] = known

    def _op(self, op: Op, run: Run) -> Sequence[Any]:
        name, operands = op.name, list(map(run.values.get, op.operands))
        if name in ops.ALLOCATIONS:
            factors = self._frequencies.extents.byte_factors(op.result)
            allocation = Allocation(op.location, prod(self._size(f, run) for f in factors))
            run.allocate(allocation)
            return [allocation]
        if name == "memref.dealloc":
            run.free(operands[0])
        elif name in SAME_ALLOCATION:
            return operands[:1]
        elif name == "func.call":
            return self._call(op, run)
        elif name == "scf.reduce":
            for region in op.regions:
                self._enter(op, [region], [], run)
        elif op.regions:
            if name in ops.LOOPS or counters(op):
                return self._loop(op, run)
            return self._enter(op, self._arms(op, run), [], run)
        elif name == "arith.select":
            return [operands[2 if operands[0] is False else 1]]
        elif len(op.results) == 1 and op.result.type == I1:
            return [self._truth(op, operands, run)]
        return ()

    def _truth(self, op: Op, operands: Sequence[Any], run: Run) -> bool | None:
        if op.name in _LOGIC:
            return None if None in operands else bool(_LOGIC[op.name](*operands))
        if op.name == "arith.cmpi" and any(type(x) is Allocation for x in operands):
            return bool((operands[0] is operands[1]) != op.get("predicate"))
        holds = comparison(op.result, self._indices)
        known = None if holds is None else self._number(holds, run)
        return None if known is None else bool(known)

    def _arms(self, op: Op, run: Run) -> Sequence[Region]:
        if op.name == "scf.if" and (holds := run.values.get(op.operands[0])) is not None:
            return [op.regions[not holds]]
        if op.name == "scf.index_switch" and (n := self._number(op.operands[0], run)) is not None:
            cases = op.get("cases")
            return [op.regions[cases.index(n) + 1 if n in cases else 0]]
        return op.regions

    def _loop(self, loop: Op, run: Run) -> list[Any]:
        ranges, is_while = self._ranges(loop, run), loop.name == "scf.while"
        trips, trip = prod(map(_length, ranges)), 0
        is_counted = not is_while and any(
            counter in self._slice.needed for counter in loop.body.arguments[: len(ranges)]
        )
        count = len(loop.operands if is_while else loop.results)
        carried = list(map(run.values.get, loop.operands[len(loop.operands) - count :]))
        outside = list(map(run.values.get, self._slice.captured[loop]))
        seen: dict[Hashable, tuple[int, Heap]] = {}
        while trip < trips:
            follows = is_counted and self._steps < 4 * _STEPS
            now = None if follows else state([*outside, *carried])
            if now in seen and not (follows and (self._steps < _STEPS or trip < 3)):
                earlier, then = seen[now]  # the rounds up to the last are taken to be like this one
                rounds = (trips - trip - 1) // (trip - earlier)
                run.heap = run.heap.plus(run.heap.plus(then, -1), rounds)
                trip += rounds * (trip - earlier)
            seen[now] = trip, run.heap
            self._steps += is_counted * self._slice.sizes[loop]
            if is_while:
                carried = self._enter(loop, loop.regions[:1], carried, run)[1:]
            else:
                point = _point(ranges, trip) if follows else [None] * len(ranges)
                carried = [*point, *carried]
            carried = self._enter(loop, loop.regions[-1:], carried, run)
            trip += 1
        return self._enter(loop, loop.regions[:1], carried, run)[1:] if is_while else carried

    def _ranges(self, loop: Op, run: Run) -> list[range | int]:
        """The values of each counter, or only how many they are."""
        assumed = self._options.assume_trips
        if loop.name == "scf.while":
            trips = while_trips(loop, self._indices)
            return [assumed if trips is None else trips]
        ranges: list[range | int] = []
        for counter in counters(loop):
            bounds = (counter.start, counter.stop, counter.step)
            start, stop, step = (self._number(bound, run) for bound in bounds)
            if start is None or stop is None or step is None or step <= 0:
                ranges.append(assumed)
            else:
                ranges.append(range(start, stop, step))
        return ranges or [assumed]

    def _call(self, call: Op, run: Run) -> list[Any]:
        callee = self._frequencies.call_graph.callee.get(call)
        if callee not in self._done:
            if callee and callee.regions[0]:
                run.recur(run.heap)
            return []
        scalars = [
            self._scalar(value, run) if parameter in self._slice.needed else None
            for value, parameter in zip(call.operands, callee.body.arguments, strict=True)
        ]
        self._depth += 1
        inner = self._function(callee, scalars)
        self._depth -= 1
        run.trace.append((call, run.heap.bytes + inner.peak.bytes, 0))
        return run.follow([inner], list(map(run.values.get, call.operands)))

    def _scalar(self, value: Value, run: Run) -> int | None:
        if ops.is_buffer(value) or self._depth >= _DEEPEST_CALL:
            return None
        return run.values.get(value) if value.type == I1 else self._number(value, run)

    def _number(self, term: Term, run: Run) -> int | None:
        term = self._slice.formula(term)
        if not all(isinstance(run.values.get(value), int) for value in unknowns(term)):
            return None
        try:
            return int(evaluate(term, run.values.__getitem__))
        except ZeroDivisionError:
            return None

    def _size(self, term: Term, run: Run) -> int:
        known = term if isinstance(term, int) else self._number(term, run)
        return round(self._frequencies.once([term])) if known is None else max(known, 0)


def _length(values: range | int) -> int:
    """Unlike `len`, this is not limited to 63 bits."""
    if isinstance(values, int):
        return values
    return max(0, -((values.start - values.stop) // values.step))


def _point(ranges: Sequence[range | int], trip: int) -> list[int | None]:
    """The counters on a trip, with the last one running fastest."""
    point = []
    for values in reversed(ranges):
        trip, position = divmod(trip, _length(values))
        point.append(None if isinstance(values, int) else values[position])
    return point[::-1]
