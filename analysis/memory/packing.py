"""Offsets in an arena, such that buffers which are live together never overlap."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Sequence
from heapq import heappop, heappush

from insitu.analysis.budget import Budget, Work
from insitu.analysis.memory.profile import Interval, Profile
from insitu.analysis.smt import Z3, Engine

_TOLERANCE = 1.02  # times the most bytes live at once, which no packing can beat
_MOST_WORK = 2_000_000  # pairs of buffers that the greedy orders may look at, in all
_MOST_ROUNDS = 60
_MOST_PAIRS_FOR_Z3 = 5_000


def pack(spans: Sequence[Interval], *, quickly: bool = False) -> list[int]:
    """An offset for each span. Each is a sum of sizes, so it keeps their common alignment."""
    goal = int(Profile(max(last for _, last, _ in spans) + 1, spans).peak * _TOLERANCE)
    best = _in_order_of_time(spans)
    if height(spans, best) <= goal or quickly or (rivals := _rivals(spans)) is None:
        return best
    pairs = sum(map(len, rivals)) // 2
    everyone = range(len(spans))
    orders = [
        sorted(everyone, key=lambda n: (-spans[n][2], spans[n][0])),
        sorted(everyone, key=lambda n: (spans[n][0] - spans[n][1] - 1) * spans[n][2]),
        sorted(everyone, key=lambda n: (spans[n][0] - spans[n][1], -spans[n][2])),
    ]
    for round_ in range(max(1, min(_MOST_ROUNDS, _MOST_WORK // (pairs + len(spans))))):
        order = orders[round_ % len(orders)]
        offsets = _lowest_first(spans, rivals, order)
        best = min(best, offsets, key=lambda found: height(spans, found))
        if height(spans, best) <= goal:
            return best
        order.sort(key=lambda n: offsets[n] + spans[n][2] <= goal)  # what stuck out goes first
    solved = _solve(spans, rivals, goal) if pairs <= _MOST_PAIRS_FOR_Z3 else None
    return best if solved is None else _lowest_first(spans, rivals, solved)


def height(spans: Sequence[Interval], offsets: Sequence[int]) -> int:
    return max(offset + size for offset, (_, _, size) in zip(offsets, spans, strict=True))


def _in_order_of_time(spans: Sequence[Interval]) -> list[int]:
    """Best fit, as an allocator would do at run time. This alone is quick on any input."""
    offsets, top = [0] * len(spans), 0
    gaps: list[tuple[int, int]] = []  # sizes and offsets
    stops: dict[int, int] = {}  # of the gaps, by their starts
    starts: dict[int, int] = {}
    live: list[tuple[int, int]] = []

    def close(start: int) -> int:
        stop = stops.pop(start)
        del starts[stop], gaps[bisect_left(gaps, (stop - start, start))]
        return stop

    def open_(start: int, stop: int) -> None:
        if start < stop:
            stops[start], starts[stop] = stop, start
            insort(gaps, (stop - start, start))

    for number in sorted(range(len(spans)), key=lambda n: spans[n][0]):
        first, last, size = spans[number]
        while live and live[0][0] < first:
            dead = heappop(live)[1]
            start, stop = offsets[dead], offsets[dead] + spans[dead][2]
            if start in starts:
                close(start := starts[start])
            stop = close(stop) if stop in stops else stop
            if stop == top:
                top = start
            else:
                open_(start, stop)
        if not size:
            continue
        if (fit := bisect_left(gaps, (size, 0))) < len(gaps):
            offsets[number] = start = gaps[fit][1]
            open_(start + size, close(start))
        else:
            offsets[number], top = top, top + size
        heappush(live, (last, number))
    return offsets


def _rivals(spans: Sequence[Interval]) -> list[list[int]] | None:
    """For each span, those that it meets. None if they are too many to list."""
    rivals: list[list[int]] = [[] for _ in spans]
    live: list[int] = []
    work = 0
    for number in sorted(range(len(spans)), key=lambda n: spans[n][0]):
        live = [other for other in live if spans[other][1] >= spans[number][0]]
        if (work := work + len(live)) > _MOST_WORK:
            return None
        rivals[number] += live
        for other in live:
            rivals[other].append(number)
        live.append(number)
    return rivals


def _lowest_first(
    spans: Sequence[Interval], rivals: list[list[int]], order: list[int]
) -> list[int]:
    """Each span in turn takes the lowest offset that is free."""
    placed: dict[int, tuple[int, int]] = {}
    for number in order:
        offset, size = 0, spans[number][2]
        for start, stop in sorted(placed[other] for other in rivals[number] if other in placed):
            if offset + size <= start:
                break
            offset = max(offset, stop)
        placed[number] = offset, offset + size
    return [placed[number][0] for number in range(len(spans))]


def _solve(spans: Sequence[Interval], rivals: list[list[int]], goal: int) -> list[int] | None:
    """The spans from the bottom up, in a packing no higher than the goal."""
    lines = []
    for n, (_, _, size) in enumerate(spans):
        lines.append(f"(declare-const o{n} Int) (assert (<= 0 o{n} {goal - size}))")
        lines += [
            f"(assert (or (>= (- o{m} o{n}) {size}) (>= (- o{n} o{m}) {spans[m][2]})))"
            for m in rivals[n]
            if m < n
        ]
    model = Z3().ask("\n".join(lines), Engine.INTEGERS, Budget().steps(Work.PACKING)).model
    if model is None:
        return None
    return sorted(range(len(spans)), key=lambda n: int(model.get(f"o{n}", 0)))
