"""A local search for little work within a limit.

While the timeline is too high, it drops the value that takes the most excess off for its work,
of those that are held across the highest run. The excess is summed over all runs. Then it takes
back each rerun in turn, drops other values instead, and keeps what is cheaper.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice

from insitu.analysis.budget import Steps
from insitu.analysis.forms.recompute.problem import Problem
from insitu.analysis.forms.recompute.timeline import Drop, Run, Timeline

_MOST_TRIED = 6  # moves that are measured for one step, once one of them gains
_MOST_FAILURES = 40  # moves that are measured in vain before the search gives up
_MOST_RERUNS = 48  # that one move may add
_MOST_RUNS = 4  # times the tasks. Beyond that the plan would be too slow to find, and to run
_BATCH = 16  # a step of several moves takes off at most one part in so many of the highest excess


@dataclass(frozen=True, slots=True)
class _Move:
    drops: frozenset[Drop]
    gain: int  # of excess, as estimated
    work: int
    size: int = 0  # of the value that it drops

    @property
    def worth(self) -> float:
        return self.gain / max(self.work, 1)


class Descent:
    def __init__(self, problem: Problem, limit: int, steps: Steps) -> None:
        self._problem, self._limit, self._steps = problem, limit, steps
        self._lowest = Timeline(problem)

    def run(self) -> Timeline:
        """If it finds none within the limit, the lowest that it found."""
        best = self._lowered(self._lowest)
        if best is None:
            best, self._limit = self._lowest, self._lowest.peak
        best = self._trimmed(best)
        while (better := self._exchanged(best)) is not best:
            best = better
        return best

    def _timeline(self, drops: Collection[Drop]) -> Timeline:
        found = Timeline(self._problem, drops)
        self._steps.spend(len(found.runs))
        return found

    def _excess(self, timeline: Timeline) -> int:
        limit = self._limit
        return sum(height - limit for height in timeline.heights if height > limit)

    def _lowered(
        self, timeline: Timeline, kept: int | None = None, most: int | None = None
    ) -> Timeline | None:
        """Within the limit, without dropping what the task `kept` makes, or passing `most` work."""
        while timeline.peak > self._limit:
            is_long = len(timeline.runs) > _MOST_RUNS * len(self._problem.reads)
            if is_long or self._steps.are_spent() or (most is not None and timeline.work > most):
                return None
            if (lower := self._step(timeline, kept)) is None:
                return None
            timeline = lower
            if timeline.peak < self._lowest.peak:
                self._lowest = timeline
        return timeline

    def _step(self, timeline: Timeline, kept: int | None) -> Timeline | None:
        self._steps.spend(len(timeline.runs))
        moves = sorted(_Moves(timeline, self._limit, kept).all(), key=lambda move: -move.worth)
        excess, best, worth = self._excess(timeline), None, 0.0
        for tried, move in enumerate(islice(self._with_a_batch(timeline, moves), _MOST_FAILURES)):
            if best and (move.worth <= worth or tried >= _MOST_TRIED):
                break
            found = self._timeline(timeline.drops | move.drops)
            measured = (excess - self._excess(found)) / max(found.work - timeline.work, 1)
            if measured > worth:
                best, worth = found, measured
            if len(move.drops) and not move.size and measured >= move.worth / 2 > 0:
                return found
        return best

    def _with_a_batch(self, timeline: Timeline, moves: list[_Move]) -> Iterator[_Move]:
        """Far above the limit many values have to go, and a step for each would take too long."""
        room = (timeline.peak - self._limit) // _BATCH
        sizes = list(accumulate(move.size for move in moves))
        batch = [move for move in moves[: bisect_right(sizes, room)] if move.gain > 0]
        if len(batch) > 1:
            drops = frozenset(drop for move in batch for drop in move.drops)
            yield _Move(drops, sum(each.gain for each in batch), sum(each.work for each in batch))
        yield from moves

    def _by_work(self, timeline: Timeline) -> list[Run]:
        return sorted(timeline.reruns, key=lambda run: -(self._problem.work[run.task] or 0))

    def _trimmed(self, timeline: Timeline) -> Timeline:
        """Without the reruns that the limit does not need."""
        for run in self._by_work(timeline):
            if not timeline.drops.isdisjoint(run.drops) and not self._steps.are_spent():
                found = self._timeline(timeline.drops.difference(run.drops))
                if found.peak <= self._limit and found.cost < timeline.cost:
                    timeline = found
        return timeline

    def _exchanged(self, timeline: Timeline) -> Timeline:
        start = timeline
        for run in self._by_work(timeline):
            if self._steps.are_spent() or not self._problem.work[run.task]:
                break
            if timeline.drops.isdisjoint(run.drops):
                continue
            without = self._timeline(timeline.drops.difference(run.drops))
            found = self._lowered(without, run.task, timeline.work - 1)
            if found and found.work < timeline.work:
                timeline = found
        return timeline if timeline is start else self._trimmed(timeline)


class _Moves:
    """The ways to take a value off the highest run, with estimates that need no new timeline."""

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

    def all(self) -> Iterator[_Move]:
        top, problem = self._top, self._problem
        # Values that are made again from one that then has to be held only gain together.
        sharing: defaultdict[frozenset[int], list[tuple[_Move, int]]] = defaultdict(list)
        for run in self._timeline.runs[: top.step]:
            if problem.work[run.task] is None or run.task == self._kept:
                continue
            for value, readers in run.readers.items():
                if readers[0].step <= top.step:
                    continue
                steps = [each.step for each in readers]
                following = [each for each in readers if each.step > top.step][-1]
                if top.step in steps or following.place == top.place:
                    continue
                since = max((step for step in steps if step < top.step), default=run.step)
                for move, held, loss in self._closures(run.task, value, since, following):
                    yield move
                    if loss:
                        sharing[held].append((move, loss))
        for row in (row for row in sharing.values() if len(row) > 1):
            losses = [loss for _, loss in row]
            yield _Move(
                frozenset(drop for move, _ in row for drop in move.drops),
                sum(move.gain for move, _ in row) + sum(losses) - max(losses),
                sum(move.work for move, _ in row),
                sum(move.size for move, _ in row),
            )

    def _closures(
        self, task: int, value: int, since: int, reader: Run
    ) -> Iterator[tuple[_Move, frozenset[int], int]]:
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
                yield _Move(drops, gain - loss, work, size), held, loss if held else 0
            open_ = (v for v in losses if losses[v] and problem.remaker(v) not in (None, self._kept))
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
