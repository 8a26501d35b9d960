"""Bounds on the integers and the shapes of a function, for each way in which it is called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

from msgspec import Struct, field

from insitu.analysis.buffers import ops
from insitu.analysis.cost.limit import ranges
from insitu.analysis.cost.trips import while_trips
from insitu.ir.call_graph import CallGraph
from insitu.ir.dominance import ControlFlow
from insitu.ir.indices import Indices, counters, width
from insitu.ir.intervals import TOO_MANY, Interval
from insitu.ir.layouts import dropped_dimensions
from insitu.ir.program import Block, Index, Op, Region, Value
from insitu.ir.types import INDEX, MemRefType

# The range of an integer, or of each size of a memref. Nothing for any other value.
Bounds = tuple[Interval, ...]
ANY_COUNT: Interval = (0, TOO_MANY)

_DEEPEST_CALL = 24  # beyond this, a callee learns nothing of its arguments
_MOST_CALLS = 256  # ways to call one function, beyond which it learns nothing either
_MOST_STEPS = 200_000  # to spend on following sizes that grow, trip by trip
_SAME_SHAPE = ("assume_alignment", "cast", "clone", "memory_space_cast")


class Activation(Struct, eq=False):
    """One way to call a function. An op that is not listed cannot run."""

    function: Op
    shapes: dict[Value, Bounds] = field(default_factory=dict)  # of the buffers that it obtains
    trips: dict[Op, Interval] = field(default_factory=dict)
    arms: dict[Op, list[Region]] = field(default_factory=dict)  # of each branch, that may run
    callees: dict[Op, Activation | None] = field(default_factory=dict)  # None if not followed
    results: list[Bounds] | None = None


class Activations:
    def __init__(self, calls: CallGraph, indices: Indices) -> None:
        self.calls, self.indices = calls, indices
        self.steps = 0
        self._known: dict[tuple[Op, tuple[Bounds, ...]], Activation | None] = {}
        self._counts: Counter[Op] = Counter()
        self._depth = 0

    def of(self, function: Op, arguments: Sequence[Bounds] | None = None) -> Activation | None:
        """None within a recursion that the arguments do not end. Ask for callees first."""
        is_deep = self._depth >= _DEEPEST_CALL
        if arguments is None or is_deep or self._counts[function] >= _MOST_CALLS:
            arguments = [anything(value) for value in function.body.arguments]
        key = function, tuple(arguments)
        if key not in self._known and not is_deep:
            self._known[key] = None
            self._counts[function] += 1
            self._depth += 1
            self._known[key] = _Walk(self, function).run(arguments)
            self._depth -= 1
        return self._known.get(key)


def anything(value: Value) -> Bounds:
    type_ = value.type
    if isinstance(type_, MemRefType):
        return tuple([ANY_COUNT if size is None else (size, size) for size in type_.shape or ()])
    return (ranges.whole_range(type_),) if width(type_) else ()


def _joined(rows: Sequence[Sequence[Bounds]]) -> list[Bounds]:
    first, *others = rows
    for other in others:
        first = [tuple(map(ranges.hull, *pair)) for pair in zip(first, other, strict=True)]
    return list(first)


class _Walk:
    """A loop's body is walked last with what holds on all trips, so the last finding stands."""

    def __init__(self, whole: Activations, function: Op) -> None:
        self._whole, self._found = whole, Activation(function)
        self._values: dict[Value, Bounds] = {}
        self._narrowed: list[tuple[Value, Bounds]] = []  # with what was known before

    def run(self, arguments: Sequence[Bounds]) -> Activation:
        self._found.results = self._region(self._found.function.regions[0], arguments)
        return self._found

    def _of(self, value: Value) -> Bounds:
        return self._values.get(value) or anything(value)

    def _range(self, index: Index) -> Interval:
        return (index, index) if isinstance(index, int) else self._of(index)[0]

    def _region(self, region: Region, given: Sequence[Bounds]) -> list[Bounds] | None:
        """What it yields, unless it has no exit."""
        if len(region) == 1:
            return self._block(region[0], given)
        control, changes = ControlFlow(region), Counter[Block]()
        arrivals, pending = {region[0]: list(given)}, True
        exits: list[list[Bounds]] = []
        asserted = _asserted_before(region, control)
        while pending:
            pending, exits = False, []
            for position in control.order:
                block = region[position]
                with self._for_now():
                    for condition in asserted[position]:
                        self._assume(condition, True)
                    sent = self._block(block, arrivals[block])
                if not block.terminator.successors:
                    exits += [sent] if block.terminator.name in ops.EXITS else []
                rows = ops.successor_rows(block.terminator, region)
                for successor, (target, row) in zip(block.terminator.successors, rows, strict=True):
                    pairs = zip(row, target.arguments, strict=True)
                    new = [anything(to) if v is ops.FOREIGN else self._of(v) for v, to in pairs]
                    old = arrivals.get(target, new)
                    new = _joined([old, new])
                    if new != old and control.is_back_edge(position, successor):
                        changes[target] += 1
                        pending = True
                        if changes[target] > 2:
                            new = _widened(target.arguments, old, new)
                    arrivals[target] = new
        return _joined(exits) if exits else None

    def _block(self, block: Block, given: Sequence[Bounds]) -> list[Bounds]:
        self._values.update(zip(block.arguments, given, strict=False))
        self._whole.steps += len(block.ops)
        with self._for_now():
            for op in block.ops:
                found = self._op(op)
                self._values.update(
                    zip(op.results, found or map(anything, op.results), strict=True)
                )
                if op.name in ops.ALLOCATIONS or op.name == "func.call":
                    self._found.shapes.update({value: self._of(value) for value in op.results})
            return [self._of(value) for value in block.terminator.operands] if block.ops else []

    @contextmanager
    def _for_now(self) -> Iterator[None]:
        """What a condition tells within this is forgotten afterwards."""
        before = len(self._narrowed)
        yield
        while len(self._narrowed) > before:
            value, self._values[value] = self._narrowed.pop()

    def _assume(self, condition: Value, holds: bool) -> None:
        test = self._whole.indices.definitions.get(condition)
        if test and test.name == ("arith.andi" if holds else "arith.ori"):
            for operand in test.operands:
                self._assume(operand, holds)
        elif test and test.name == "arith.cmpi":
            sides = ranges.narrowed(test, holds, *map(self._range, test.operands))
            for value, (low, high) in zip(test.operands, sides, strict=True):
                if low <= high:
                    self._narrow(value, 0, (low, high))

    def _narrow(self, value: Value, position: int, known: Interval) -> None:
        old = self._of(value)
        self._narrowed.append((value, old))
        self._values[value] = (*old[:position], known, *old[position + 1 :])
        op = self._whole.indices.definitions.get(value)
        if op and op.name == "memref.dim":
            first, last = self._range(op.operands[1])
            if first == last and 0 <= first < len(self._of(op.operands[0])):
                self._narrow(op.operands[0], first, known)

    def _op(self, op: Op) -> Sequence[Bounds] | None:
        if op.name == "cf.assert":
            self._assume(op.operands[0], True)
        elif op.name == "func.call":
            return self._call(op)
        elif op.name in ops.BRANCHES:
            return self._branch(op)
        elif op.name in ops.LOOPS:
            return self._loop(op)
        elif op.regions:
            self._found.trips[op], given = self._counters(op)
            for region in filter(None, op.regions):
                self._region(region, [*given, *map(anything, region[0].arguments[len(given) :])])
        elif len(op.results) == 1 and width(op.result.type):
            return [(self._integer(op),)]
        elif len(op.results) == 1 and ops.is_buffer(op.result):
            declared, shape = anything(op.result), self._shape(op)
            if shape is not None and len(shape) == len(declared):
                sizes = [(max(low, 0), min(high, TOO_MANY)) for low, high in shape]
                # A size that is not a count, and any at odds with the type, may be anything.
                rows = zip(declared, sizes, strict=True)
                return [tuple([b if a == ANY_COUNT and b[0] <= b[1] else a for a, b in rows])]
        return None

    def _integer(self, op: Op) -> Interval:
        if op.name == "memref.dim":
            first, last = self._range(op.operands[1])
            sizes = self._of(op.operands[0])[max(first, 0) : max(last + 1, 0)] or [ANY_COUNT]
            return min(low for low, _ in sizes), max(high for _, high in sizes)
        if all(width(value.type) for value in op.operands):
            return ranges.result_range(op, [self._range(value) for value in op.operands])
        return ranges.whole_range(op.result.type)

    def _shape(self, op: Op) -> Sequence[Interval] | None:
        assert isinstance(op.result.type, MemRefType)
        declared, name = op.result.type.shape or (), op.name.partition(".")[2]
        if op.name == "arith.select":
            return _joined([[self._of(value)] for value in op.operands[1:]])[0]
        if op.dialect != "memref" and op.name != "bufferization.clone":
            return None
        if name in _SAME_SHAPE:
            return self._of(op.operands[0])
        if name in ("alloc", "alloca", "view"):
            given = iter(op.operands[2:] if name == "view" else op.operands)
            return [self._range(next(given) if size is None else size) for size in declared]
        if name in ("subview", "reinterpret_cast"):
            sizes = op.mixed("static_sizes", op.segments()[2])
            static = tuple([size if isinstance(size, int) else None for size in sizes])
            dropped = dropped_dimensions(static, declared)
            return [self._range(size) for d, size in enumerate(sizes) if d not in dropped]
        if name == "expand_shape":
            return [self._range(size) for size in op.mixed("static_output_shape", op.operands[1:])]
        if name == "collapse_shape":
            wide = self._of(op.operands[0])
            return [_product([wide[d] for d in group]) for group in op.get("reassociation")]
        if name == "transpose":
            return [self._of(op.operands[0])[d] for d in op.get("permutation").projection]
        return None

    def _call(self, call: Op) -> Sequence[Bounds] | None:
        callee, found = self._whole.calls.callee.get(call), None
        if callee and callee.regions[0]:
            found = self._whole.of(callee, [self._of(value) for value in call.operands])
        self._found.callees[call] = found
        return found.results if found else None

    def _branch(self, op: Op) -> Sequence[Bounds] | None:
        arms, rows = list(op.regions), []
        if op.name == "scf.if":
            least, most = self._range(op.operands[0])
            arms = [op.regions[not holds] for holds in (True, False) if least <= holds <= most]
        elif op.name == "scf.index_switch":
            (least, most), cases = self._range(op.operands[0]), op.get("cases")
            arms = [arm for n, arm in zip(cases, arms[1:], strict=True) if least <= n <= most]
            if len(arms) <= most - least:
                arms.append(op.regions[0])
        self._found.arms[op] = arms
        for arm in filter(None, arms):
            with self._for_now():
                if op.name == "scf.if":
                    self._assume(op.operands[0], arm is op.regions[0])
                if (row := self._region(arm, [])) is not None:
                    rows.append(row)
        return _joined(rows) if rows else None

    def _loop(self, loop: Op) -> Sequence[Bounds] | None:
        trips, given = self._counters(loop)
        self._found.trips[loop] = trips
        arguments = loop.body.arguments[len(given) :]
        carried = [self._of(v) for v in loop.operands[len(loop.operands) - len(arguments) :]]
        if self._whole.steps > 25 * _MOST_STEPS:  # or a deep nest would take exponential time
            carried = [anything(value) for value in arguments]
        is_while, trip = loop.name == "scf.while", 0
        while True:
            sent = results = self._block(loop.body, [*given, *carried])
            if is_while:
                results = sent[1:]
                sent = self._block(loop.regions[1][0], results)
            trip += 1
            new = _joined([carried, sent])
            if new == carried or trip >= trips[1] + is_while:
                return results if is_while else new
            may_follow = trips[1] < _MOST_STEPS and self._whole.steps < _MOST_STEPS
            widened = _widened(arguments, carried, new)
            for position, value in enumerate(arguments):
                is_size = ops.is_buffer(value) or value.type == INDEX
                carried[position] = (new if is_size and (may_follow or trip < 2) else widened)[
                    position
                ]

    def _counters(self, op: Op) -> tuple[Interval, list[Bounds]]:
        """How often an op runs its regions, and the range of each counter."""
        if op.name == "scf.while":
            known = while_trips(op, self._whole.indices)
            return ANY_COUNT if known is None else (known, known), []
        rows = [tuple(map(self._range, (c.start, c.stop, c.step))) for c in counters(op)]
        if op.name == "affine.for":
            lower, upper = ([self._range(v) for v in part] for part in op.segments()[:2])
            start = ranges.extreme("max", ranges.map_ranges(op.get("lowerBoundMap"), lower))
            stop = ranges.extreme("min", ranges.map_ranges(op.get("upperBoundMap"), upper))
            rows = [(start, stop, self._range(op.get("step")))]
        if not rows:
            return ANY_COUNT, [anything(op.body.arguments[0])] if op.name == "scf.for" else []
        counts, found = [], list[Bounds]()
        for start, stop, step in rows:
            short, long = max(step[0], 1), max(step[1], 1)
            most = max(-((start[0] - stop[1]) // short), 0)
            counts.append((max(-((start[1] - stop[0]) // long), 0), most))
            last = min(stop[1] - 1, start[1] + (most - 1) * long)
            found.append(((start[0], max(start[0], last)),))
        return _product(counts), found


def _asserted_before(region: Region, control: ControlFlow) -> dict[int, list[Value]]:
    """For each block, the conditions that those which dominate it assert."""
    before, after = {0: list[Value]()}, dict[int, list[Value]]()
    for position in control.order:
        if position:
            before[position] = after[control.dominator[position]]
        own = [op.operands[0] for op in region[position].ops if op.name == "cf.assert"]
        after[position] = [*before[position], *own] if own else before[position]
    return before


def _product(factors: Sequence[Interval]) -> Interval:
    low, high = (min(prod(ends), TOO_MANY) for ends in zip(*factors, strict=True))
    return low, high


def _widened(values: Sequence[Value], old: Sequence[Bounds], new: Sequence[Bounds]) -> list[Bounds]:
    """Whatever has changed may be anything."""
    return [
        tuple(
            [a if a == b else widest for a, b, widest in zip(*rows, anything(value), strict=True)]
        )
        for value, *rows in zip(values, old, new, strict=True)
    ]
