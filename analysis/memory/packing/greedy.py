"""Quick packings, which most programs need no more than."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from insitu.analysis.memory.profile import Interval

_MOST_WORK = 2_000_000  # pairs of buffers that the greedy orders may look at, in all
_MOST_ROUNDS = 60


def in_greedy_orders(spans: Sequence[Interval], goal: int) -> Iterator[list[int]]:
    """One packing after another. What ends above the goal in one goes first in a later one."""
    if (rivals := _rivals(spans)) is None:
        return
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
        yield offsets
        order.sort(key=lambda n: offsets[n] + spans[n][2] <= goal)


def in_order_of_time(spans: Sequence[Interval]) -> list[int]:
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
