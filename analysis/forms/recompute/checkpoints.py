"""The usual heuristic: keep checkpoints at even spaces, and run each segment again as a whole."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

from insitu.analysis.forms.recompute.problem import Problem
from insitu.analysis.forms.recompute.timeline import Timeline


def checkpointed(problem: Problem, limit: int) -> Timeline:
    """With the number of segments that fits for the least work, or else is lowest."""
    return min(_timelines(problem), key=lambda each: (max(each.peak, limit), each.cost))


def _timelines(problem: Problem) -> Iterator[Timeline]:
    """For ever more segments, of equal bytes, up to the peak. The last segment is kept."""
    yield (written := Timeline(problem))
    turn = written.heights.index(written.peak)
    made = list(accumulate(problem.writing[: turn + 1]))
    count = 2
    while count <= turn and made[-1]:
        segments = [max(size - 1, 0) * count // made[-1] for size in made]
        drops = []
        for run in written.runs[:turn]:
            readers = (each.task for row in run.readers.values() for each in row)
            is_inner = all(n > turn or segments[n] == segments[run.task] for n in readers)
            if is_inner and segments[run.task] < count - 1 and problem.work[run.task] is not None:
                drops.append((run.task, turn + 1))
        yield Timeline(problem, drops)
        count += max(count // 4, 1)
