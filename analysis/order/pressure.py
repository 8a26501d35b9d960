"""Orders that keep few bytes live, by an estimate that is made on tensors.

A view or a fill takes no bytes, and waits for its first user. Any other op takes bytes for its
results, unless it can write them over a tensor that it is the last to use.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from insitu.analysis.order.dependences import Edge, Order, Segment, is_tensor
from insitu.analysis.order.hazards import VIEWS, destinations
from insitu.ir import Op, Value

_FILLS = ("linalg.fill", "tensor.splat")
_BLANKS = (*_FILLS, "tensor.empty", "arith.constant")
_RESTARTS = 8


@dataclass(frozen=True, slots=True)
class _Step:
    before: list[int]  # the steps that it must follow
    reads: list[int]  # buffers
    results: list[tuple[int, list[int]]]  # each buffer, with those that it could be written over


@dataclass(frozen=True, slots=True)
class Estimate:
    peak: int
    area: int  # the sum of the squares of the live bytes, which tells apart orders of one peak
    order: list[int]  # of the steps
    crest: int  # the position of the peak in it


class Pressure:
    def __init__(
        self,
        segment: Segment,
        edges: Collection[Edge],
        size: Callable[[Value], int],
        is_view: Callable[[Op], bool],
        donated: Collection[Value],
    ) -> None:
        self._segment, self._edges = segment, edges
        self._sizes: list[int] = []  # of the buffers
        self._buffers: dict[Value, int] = {}
        self._steps: dict[int, _Step] = {}  # by position: the ops that take or free bytes
        for value in dict.fromkeys(v for row in segment.uses for v in row if v in donated):
            self._new_buffer(value, size(value))
        self._start = sum(self._sizes)
        earlier = [list(row) for row in segment.before]
        for first, second in edges:
            earlier[second].append(first)
        behind: dict[int, list[int]] = {}  # the steps that following each op means following
        for position in segment.sorted(edges):
            before = sorted({step for each in earlier[position] for step in behind[each]})
            behind[position] = [position] if self._add(position, before, size, is_view) else before
        self._readers: list[list[int]] = [[] for _ in self._sizes]
        self._after: dict[int, list[int]] = {position: [] for position in self._steps}
        for position, step in self._steps.items():
            for buffer in step.reads:
                self._readers[buffer].append(position)
            for each in step.before:
                self._after[each].append(position)
        self._lasting = {self._buffers[v] for v in segment.lasting if v in self._buffers}
        self.steps = len(self._steps)

    def _new_buffer(self, value: Value, size: int) -> int:
        self._buffers[value] = len(self._sizes)
        self._sizes.append(size)
        return self._buffers[value]

    def _add(
        self,
        position: int,
        before: list[int],
        size: Callable[[Value], int],
        is_view: Callable[[Op], bool],
    ) -> bool:
        op, buffers = self._segment.ops[position], self._buffers
        tensors = list(filter(is_tensor, self._segment.uses[position]))
        if op.name in VIEWS or is_view(op):
            if op.operands[0] in buffers:
                buffers[op.result] = buffers[op.operands[0]]
            return False
        if (
            op.name in _BLANKS
            or op.name == "tensor.dim"
            or not (tensors or any(map(is_tensor, op.results)))
        ):
            return False
        into, results = destinations(op), []
        for result in filter(is_tensor, op.results):
            own = into.get(result)
            if own is not None and own not in self._segment.defined and own not in buffers:
                continue  # it is written in a buffer from outside
            over = [own] if own in buffers else _in_step(op, result)
            hosts = [buffers[value] for value in over if value in buffers]
            results.append((self._new_buffer(result, size(result)), hosts))
        reads = list(dict.fromkeys(buffers[value] for value in tensors if value in buffers))
        self._steps[position] = _Step(before, reads, results)
        return True

    def as_written(self) -> Estimate:
        return self._run(list(self._steps), eagerly=False)

    def listed(self) -> Estimate:
        """The order as written, but an op that adds no bytes runs as soon as it is ready."""
        return self._run(list(self._steps), eagerly=True)

    def lowest(self, tries: int) -> Estimate:
        """Depth-first orders from random starts, and then local search around the peak."""
        dice, steps = random.Random(0), list(self._steps)
        last = [step for step in steps if not self._after[step]]
        starts = [last + steps, last + steps[::-1], last[::-1] + steps]
        starts += [
            dice.sample(last, len(last)) + dice.sample(steps, len(steps)) for _ in range(_RESTARTS)
        ]
        best = min(
            [self.listed(), *(self._run(start, eagerly=True) for start in starts)], key=_height
        )
        for _ in range(tries if steps else 0):
            best = min(self._run(self._mutated(best, dice), eagerly=True), best, key=_height)
        return self._tidied(best, tries)

    def _mutated(self, best: Estimate, dice: random.Random) -> list[int]:
        """A buffer that is live at the peak is made later, or its readers run earlier."""
        rank = {step: n for n, step in enumerate(best.order)}
        live = [
            (step, buffer)
            for step in best.order[: best.crest + 1]
            for buffer, _ in self._steps[step].results
            if buffer in self._lasting or any(rank[r] >= best.crest for r in self._readers[buffer])
        ]
        if not live:
            return best.order
        ((maker, buffer),) = dice.choices(live, [self._sizes[each] + 1 for _, each in live])
        if dice.random() < 0.5:
            early = {maker}
            for step in reversed(best.order[: rank[maker]]):  # with what only it needs so soon
                later = [each for each in self._after[step] if rank[each] <= best.crest]
                if later and early.issuperset(later):
                    early.add(step)
            return [step for step in best.order if step not in early] + sorted(
                early, key=rank.__getitem__
            )
        at = dice.randint(min(rank[maker] + 1, best.crest), best.crest)
        return best.order[:at] + self._readers[buffer] + best.order[at:]

    def _tidied(self, best: Estimate, tries: int) -> Estimate:
        """Ever shorter stretches go back to their first order, where that keeps the peak."""
        rank, length = {step: n for n, step in enumerate(self._steps)}, 2 * len(best.order)
        while (length := length // 2) > 1:
            for start in range(0, len(best.order), max(length // 2, 1)):
                stretch = best.order[start : start + length]
                if tries > 0 and stretch != (tidy := sorted(stretch, key=rank.__getitem__)):
                    order, tries = (
                        [*best.order[:start], *tidy, *best.order[start + length :]],
                        tries - 1,
                    )
                    found = self._run(order, eagerly=False)
                    best = found if found.peak <= best.peak else best
        return best

    def _run(self, wishes: Sequence[int], *, eagerly: bool) -> Estimate:
        """Each step that is wished for runs in turn, after those that it has to follow."""
        steps, sizes, readers = self._steps, self._sizes, self._readers
        rank = {step: n for n, step in reversed(list(enumerate(wishes)))}
        unread = [len(row) + (buffer in self._lasting) for buffer, row in enumerate(readers)]
        waiting = {position: len(step.before) for position, step in steps.items()}
        live, peak, area, crest, order = self._start, 0, 0, 0, list[int]()
        pending = [(step, True) for step in reversed(wishes)]
        while pending:
            position, is_wished = pending.pop()
            step = steps[position]
            if waiting[position] > 0 and is_wished:
                earlier = sorted((s for s in step.before if waiting[s] >= 0), key=rank.__getitem__)
                pending += [(each, True) for each in (position, *reversed(earlier))]
            if waiting[position]:
                continue
            taken = during = 0
            for buffer, hosts in step.results:
                taken += sizes[buffer] * bool(unread[buffer])
                if not any(unread[host] == 1 for host in hosts):
                    during += sizes[buffer]
            freed = sum(sizes[buffer] for buffer in step.reads if unread[buffer] == 1)
            if not is_wished and (taken > freed or (during and live + during > peak)):
                continue
            if live + during > peak:
                peak, crest = live + during, len(order)
            area += (live + during) ** 2
            live, waiting[position] = live + taken - freed, -1
            order.append(position)
            for later in self._after[position]:
                waiting[later] -= 1
            for buffer in step.reads:
                unread[buffer] -= 1
            if eagerly:
                last = (r for buffer in step.reads if unread[buffer] == 1 for r in readers[buffer])
                pending += [(s, False) for s in (*self._after[position], *last) if not waiting[s]]
        return Estimate(peak, area, order, crest)

    def order(self, estimate: Estimate) -> Order:
        """The segment's ops. A fill waits for the step before its first user."""
        segment, edges = self._segment, [*self._edges, *pairwise(estimate.order)]
        rank = {step: n for n, step in enumerate(estimate.order)}
        needed_by, after = dict[int, int](), segment.after()
        for first, second in self._edges:
            after[first].append(second)
        for position in reversed(segment.sorted(self._edges)):
            first = min((needed_by[later] for later in after[position]), default=len(rank))
            needed_by[position] = rank.get(position, first)
            if segment.ops[position].name in _FILLS and first:
                edges.append((estimate.order[first - 1], position))
        return segment.sorted(edges)


def _height(estimate: Estimate) -> tuple[int, int]:
    return estimate.peak, estimate.area


def _in_step(op: Op, result: Value) -> Iterable[Value]:
    """The inputs that an elementwise op may write its result over."""
    if op.indexing_maps is None:
        return [v for v in op.operands if v.type == result.type and op.dialect in ("arith", "math")]
    maps = op.indexing_maps.value
    own = maps[len(op.operands) - len(op.results) + op.results.index(result)]
    pairs = zip(op.operands, maps, strict=False)
    is_whole = len(own.results) == own.dims
    return [
        value for value, map_ in pairs if is_whole and map_ == own and value.type == result.type
    ]
