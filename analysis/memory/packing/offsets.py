"""What a packing is: an offset for each span, such that spans which meet in time do not overlap."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from heapq import heappop, heappush

from insitu.analysis.memory.profile import Interval
from insitu.ir.errors import InternalError


def height(spans: Sequence[Interval], offsets: Sequence[int]) -> int:
    return max(offset + size for offset, (_, _, size) in zip(offsets, spans, strict=True))


def validate(spans: Sequence[Interval], offsets: Sequence[int]) -> None:
    """Raises InternalError unless it is a packing."""
    live: list[tuple[int, int]] = []  # ranges of bytes, in order
    ends: list[tuple[int, int]] = []  # the last step and the offset of each
    for (first, last, size), offset in sorted(zip(spans, offsets, strict=True)):
        while ends and ends[0][0] < first:
            del live[bisect_left(live, (heappop(ends)[1],))]
        if not size:
            continue
        at = bisect_left(live, (offset,))
        below = live[at - 1][1] if at else 0
        if offset < below or (at < len(live) and live[at][0] < offset + size):
            raise InternalError(f"the packing overlaps at byte {offset} in step {first}")
        live.insert(at, (offset, offset + size))
        heappush(ends, (last, offset))
