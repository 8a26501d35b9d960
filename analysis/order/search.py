"""Which orders get a plan: a few that schedulers suggest, and all of them where they are few."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, islice, pairwise, product
from math import prod
from typing import Protocol

from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.memory.donors import donated_parameters
from insitu.analysis.order.dependences import Dependences, Order, Segment, is_tensor
from insitu.analysis.order.hazards import Hazards, feasible, reads_first, targets_first
from insitu.analysis.order.pressure import Estimate, Pressure
from insitu.ir import Op, Program, Value
from insitu.ir.disjoint_sets import DisjointSets
from insitu.rules.model.graph import Graph
from insitu.rules.moves.rearranging import rearrangement

Orders = tuple[Order, ...]  # one for each segment
Rank = tuple[float, ...]

_MOST_ORDERS = 120
_FEWEST_ORDERS = 40  # that make it worth trying to move single ops back
_PLANNED_OPS = 6_000  # orders that get a plan, times the ops in each, apart from the suggested ones
_SCHEDULED_STEPS = 150_000  # orders whose peak is estimated, times the steps in each
_SCHEDULED = ("peak", "allocated", "allocs")


class Judge(Protocol):
    def rank(self, program: Program) -> Rank | None:
        """Of the program's best plan, the lower the better. None if it has none, or time is up."""

    def payers(self, program: Program) -> Collection[Op] | None:
        """The ops at which that plan pays in the first criterion, if its prices can tell."""


class OrderSearch:
    """`graph` describes the program as it is written."""

    def __init__(self, graph: Graph, frequencies: Frequencies, judge: Judge) -> None:
        self._graph, self._frequencies, self._judge = graph, frequencies, judge
        self._dependences = Dependences(graph.program, graph.indices)
        self._segments = self._dependences.segments
        self._best: Orders = tuple(segment.written for segment in self._segments)
        self._tried: dict[Orders, tuple[Program, Rank | None]] = {}
        ops = sum(len(segment.ops) for segment in self._segments)
        self._budget = min(_PLANNED_OPS // max(ops, 1), _MOST_ORDERS)
        self._offer(self._best)

    @property
    def best(self) -> Program:
        return self._tried[self._best][0]

    @property
    def moves(self) -> int:
        return sum(len(moved(order)) for order in self._best)

    def greedy(self) -> None:
        """A list scheduler's order, if that is better."""
        self._offer(self._scheduled(Pressure.listed, avoids_copies=True))

    def optimal(self) -> int:
        """Gives the number of criteria, from the first on, in which no order is left untried."""
        criteria = self._graph.options.criteria
        if payers := self._judge.payers(self.best):  # first with only the edges that concern those
            self._offer(self._avoiding([reads_first, targets_first], payers))
        if payers is None or payers:
            for hazards in ([reads_first], [targets_first], [reads_first, targets_first]):
                self._offer(self._avoiding(hazards, None))
        self.greedy()
        for avoids_copies in (True, False)[: 1 + (criteria[0] in _SCHEDULED)]:
            self._offer(self._scheduled(self._lowest, avoids_copies=avoids_copies))
        payers = self._judge.payers(self.best)
        covered = 0
        if payers is None or payers:
            covered = len(criteria) * self._try_all(lambda op: True, self._best)
        if payers is not None and not covered and (is_open := self._related_to(payers)):
            covered = self._try_all(is_open, self._best)
        self._move_back()
        return covered

    def _offer(self, orders: Orders) -> bool:
        if orders not in self._tried:
            program = self._dependences.reordered(orders)
            rank = self._judge.rank(program)
            self._tried[orders] = program, rank and (*rank, sum(len(moved(o)) for o in orders))
        rank, lowest = self._tried[orders][1], self._tried[self._best][1]
        if rank is not None and (lowest is None or rank < lowest):
            self._best = orders
        return rank is not None

    def _avoiding(self, hazards: Sequence[Hazards], only: Collection[Op] | None) -> Orders:
        edges = (chain(*(find(segment, only) for find in hazards)) for segment in self._segments)
        pairs = zip(self._segments, edges, strict=True)
        return tuple(segment.sorted(feasible(segment, found)) for segment, found in pairs)

    def _lowest(self, pressure: Pressure) -> Estimate:
        steps = sum(len(segment.ops) for segment in self._segments)
        return pressure.lowest(min(_SCHEDULED_STEPS // steps, 4 * pressure.steps))

    def _scheduled(
        self, schedule: Callable[[Pressure], Estimate], *, avoids_copies: bool
    ) -> Orders:
        graph, frequencies, orders = self._graph, self._frequencies, []
        parameters = donated_parameters(graph, frequencies.call_graph).values()
        donated = {node.value for row in parameters for node in row.values() if node.value}

        def size(value: Value) -> int:
            return round(frequencies.once(frequencies.extents.byte_factors(value)))

        def is_view(op: Op) -> bool:
            return "view" in graph.options.allow and rearrangement(op) is not None

        for segment in self._segments:
            wanted = chain(reads_first(segment), targets_first(segment)) if avoids_copies else ()
            edges = feasible(segment, wanted)
            pressure = Pressure(segment, edges, size, is_view, donated)
            first, found = pressure.as_written(), schedule(pressure)
            orders.append(pressure.order(found if found.peak < first.peak else first))
        return tuple(orders)

    def _try_all(self, is_open: Callable[[Op], bool], around: Orders) -> bool:
        """Every order of the open ops, if those are few enough. The others keep theirs."""
        pairs = zip(self._segments, around, strict=True)
        each = [list(islice(_orders(*pair, is_open), self._budget + 1)) for pair in pairs]
        return prod(map(len, each)) <= self._budget and all(map(self._offer, product(*each)))

    def _related_to(self, payers: Collection[Op]) -> Callable[[Op], bool] | None:
        """Ops that share nothing with the payers, through any chain of ops, cannot help them."""
        graph, sets = self._graph, DisjointSets[object]()
        functions = self._frequencies.call_graph.functions
        marks = (name for f in functions for entry in f.get("arg_attrs", ()) for name in entry)
        is_plain = len(functions) == 1 and not graph.options.results_to_out_params
        top = [segment for segment in self._segments if segment.block is functions[0].body]
        if not is_plain or len(top) != 1 or len(functions[0].regions[0]) != 1:
            return None
        if any(name != "bufferization.writable" for name in marks):
            return None
        segment, tied = top[0], set[int]()  # the ops that touch a tensor, or follow one that does
        for position, op in enumerate(segment.ops):
            tensors = [
                v for inner in op.walk() for v in (*inner.operands, *inner.results) if is_tensor(v)
            ]
            earlier = [segment.ops[each] for each in segment.before[position] if each in tied]
            if tensors or earlier:
                tied.add(position)
            for other in (*tensors, *earlier, *op.walk()):
                sets.unite(op, other)
        tensors = [v for op in payers for v in (*op.operands, *op.results) if is_tensor(v)]
        paying = {sets.find(value) for value in tensors}
        is_known = all(value in graph.given for value in tensors)
        return (lambda op: sets.find(op) in paying) if is_known else None

    def _move_back(self) -> None:
        """Each op that has moved goes back to where it was, if that costs nothing."""
        budget, before = self._budget * (self._budget >= _FEWEST_ORDERS), None
        while before != self._best:
            before = self._best
            for number, segment in enumerate(self._segments):
                for position in [None, *moved(self._best[number])]:
                    order = (
                        segment.written
                        if position is None
                        else _restored(self._best[number], position)
                    )
                    orders = (*self._best[:number], order, *self._best[number + 1 :])
                    if budget and orders not in self._tried and segment.allows(order):
                        budget -= 1
                        self._offer(orders)


def moved(order: Order) -> list[int]:
    """The fewest ops that must move to give it: those outside a longest rising subsequence."""
    tails: list[int] = []
    previous: dict[int, int | None] = {}
    for position in order:
        length = bisect_left(tails, position)
        previous[position] = tails[length - 1] if length else None
        tails[length : length + 1] = [position]
    kept, last = set[int](), tails[-1] if tails else None
    while last is not None:
        kept.add(last)
        last = previous[last]
    return [position for position in order if position not in kept]


def _restored(order: Order, position: int) -> Order:
    away = {*moved(order), position}
    rest = [each for each in order if each != position]
    places = [n + 1 for n, each in enumerate(rest) if each < position and each not in away]
    place = places[-1] if places else 0
    return (*rest[:place], position, *rest[place:])


def _orders(segment: Segment, around: Order, is_open: Callable[[Op], bool]) -> Iterator[Order]:
    """An op that makes no tensor and holds no memory loses nothing by running at once."""
    heavy = [position for position in around if _is_heavy(segment.ops[position])]
    choices = {position for position in heavy if is_open(segment.ops[position])}
    before = [set(row) for row in segment.before]
    for first, second in pairwise(position for position in heavy if position not in choices):
        before[second].add(first)
    pending: list[Sequence[int]] = [()]
    while pending:
        done, ready = dict.fromkeys(pending.pop()), []
        for position in around:
            if position not in done and before[position] <= done.keys():
                if position in choices:
                    ready.append(position)
                else:
                    done[position] = None
        if not ready:
            yield tuple(done)
        pending += [(*done, position) for position in reversed(ready)]


def _is_heavy(op: Op) -> bool:
    if op.name in ("tensor.empty", "arith.constant"):
        return False
    makes = any(is_tensor(value) for inner in op.walk() for value in inner.results)
    return makes or op.dialect not in ("arith", "math", "tensor", "vector", "affine", "index")
