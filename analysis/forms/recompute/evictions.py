"""The ways to take a value off the highest run of a timeline, with what each may gain.

The excess is the sum, over all runs, of the bytes above the limit.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from msgspec import Struct

from insitu.analysis.forms.recompute.timeline import Drop, Run, Timeline

_MOST_RERUNS = 48  # that one eviction may add


class Eviction(Struct, frozen=True):
    drops: frozenset[Drop]
    gain: int  # of excess, as estimated
    work: int
    size: int  # of the values that it drops

    @property
    def worth(self) -> float:
        return self.gain / max(self.work, 1)


class Evictions:
    """The estimates need no new timeline. What the task `kept` makes is never dropped."""

    def __init__(self, timeline: Timeline, limit: int, kept: int | None) -> None:
        self._timeline, self._problem, self._kept = timeline, timeline.problem, kept
        self._over = [height - limit for height in timeline.heights]
        self._top = timeline.runs[timeline.heights.index(timeline.peak)]
        self._sums: dict[int, list[int]] = {}
        self._runs: defaultdict[int | None, list[Run]] = defaultdict(list)  # by task
        for run in timeline.runs:
            self._runs[run.task].append(run)
        self._dropped: dict[int, list[int]] = {}  # by task, the places of its drops
        for task, place in timeline.drops:
            self._dropped.setdefault(task, []).append(place)
        # The reads of what is there from the start.
        self._ends = {
            value: run.step
            for run in timeline.runs
            for value, source in zip(self._problem.reads[run.task], run.sources, strict=True)
            if source is None
        }

    def of_at_least(self, size: int) -> Iterator[Eviction]:
        top, problem = self._top, self._problem
        # Values that are made again from one that then has to be held only gain together.
        sharing: defaultdict[frozenset[int], list[tuple[Eviction, int]]] = defaultdict(list)
        for run in self._timeline.runs[: top.step]:
            if problem.work[run.task] is None or run.task == self._kept:
                continue
            for value, readers in run.readers.items():
                if readers[0].step <= top.step or problem.sizes[value] < size:
                    continue
                steps = [each.step for each in readers]
                following = [each for each in readers if each.step > top.step][-1]
                if top.step in steps or following.place == top.place:
                    continue
                since = max((step for step in steps if step < top.step), default=run.step)
                for each, held, loss in self._closures(run.task, value, since, following):
                    yield each
                    if loss:
                        sharing[held].append((each, loss))
        for row in (row for row in sharing.values() if len(row) > 1):
            losses = [loss for _, loss in row]
            yield Eviction(
                frozenset(drop for each, _ in row for drop in each.drops),
                sum(each.gain for each, _ in row) + sum(losses) - max(losses),
                sum(each.work for each, _ in row),
                sum(each.size for each, _ in row),
            )

    def _closures(
        self, task: int, value: int, since: int, reader: Run
    ) -> Iterator[tuple[Eviction, frozenset[int], int]]:
        """Runs ever more producers again, in place of holding their results for longer."""
        problem, place = self._problem, self._top.place + 1
        size = problem.sizes[value]
        gain = -self._change(-size, since + 1, reader.step)
        is_moved = since == self._runs[task][0].step  # its first run has no other reader
        work = 0 if is_moved else problem.work[task] or 0
        again: list[int] = []
        losses: dict[int, int] = {}  # the excess from holding each operand for longer
        while len(again) < _MOST_RERUNS:
            again.append(task)
            for operand in problem.reads[task]:
                if problem.makers[operand] not in again and operand not in losses:
                    losses[operand] = self._loss(operand, reader)
            loss = sum(losses.values())
            if loss < 2 * gain:
                drops = frozenset((each, place) for each in again)
                held = frozenset(operand for operand, lost in losses.items() if 2 * lost >= gain)
                yield Eviction(drops, gain - loss, work, size), held, loss if held else 0
            open_ = (
                v for v in losses if losses[v] and problem.remaker(v) not in (None, self._kept)
            )
            worst = max(open_, key=losses.__getitem__, default=None)
            if worst is None or (maker := problem.remaker(worst)) is None:
                return
            task, work = maker, work + (problem.work[maker] or 0)
            for made in problem.makes[maker]:
                losses.pop(made, None)

    def _loss(self, value: int, reader: Run) -> int:
        """The excess that is added if a value has to be there for a rerun before the reader."""
        maker, size = self._problem.makers[value], self._problem.sizes[value]
        if maker is None:
            return self._change(size, self._ends.get(value, 0) + 1, reader.step)
        earlier = [run for run in self._runs[maker] if run.step < reader.step]
        since = earlier[-1].place if earlier else -1
        if any(since < place <= reader.place for place in self._dropped.get(maker, ())):
            # Its own rerun would come sooner.
            later = (run.step for run in self._runs[maker] if run.step > reader.step)
            return self._change(size, reader.step, next(later, reader.step))
        if not earlier:
            return 0
        run = earlier[-1]
        end = run.readers[value][0].step if value in run.readers else run.step
        return self._change(size, end + 1, reader.step)

    def _change(self, size: int, start: int, stop: int) -> int:
        """What adding so many bytes to some runs adds to the excess."""
        if start >= stop:
            return 0
        if size not in self._sums:
            changes = (max(over + size, 0) - max(over, 0) for over in self._over)
            self._sums[size] = list(accumulate(changes, initial=0))
        return self._sums[size][stop] - self._sums[size][start]
