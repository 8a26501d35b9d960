"""A local search for little work within a limit.

While the timeline is too high, it drops the value that takes the most excess off for its work,
of those that are held across the highest run. Then it takes back each rerun in turn, drops other
values instead, and keeps what is cheaper.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator
from itertools import islice
from math import inf

from insitu.analysis.budget import Steps
from insitu.analysis.forms.recompute.checkpoints import checkpointed
from insitu.analysis.forms.recompute.evictions import Eviction, Evictions
from insitu.analysis.forms.recompute.problem import Problem
from insitu.analysis.forms.recompute.timeline import Drop, Run, Timeline

_MOST_TRIED = 4  # evictions that are measured for one step, once one of them gains
_MOST_FAILURES = 24  # that are measured in vain
_MOST_RUNS = 4  # times the tasks. Beyond that the plan would be too slow to find, and to run
_OVERDRAFT = 1.25  # times the work that is allowed, which exchanges may yet win back
_BATCH = 3  # several evictions at once take off at most one part in so many of the peak's excess
_NEGLIGIBLE = 256  # a value below one part in so many of that excess waits
_IMPROVING = 4  # once the timeline fits, one part in so many of the steps goes to saving work


class Descent:
    def __init__(self, problem: Problem, limit: int, steps: Steps) -> None:
        self._problem, self._limit, self._steps = problem, limit, steps
        self._for_improving = steps.share(_IMPROVING)
        self._lowest = Timeline(problem)

    def least_work(self) -> Timeline:
        """If it finds none within the limit, the lowest that it found."""
        limit, usual = self._limit, checkpointed(self._problem, self._limit)
        best = self._lowered(self._lowest)
        if best is None:
            self._lowest = min(self._lowest, usual, key=lambda each: each.peak)
            best = self._lowered(usual)
        while best is None:
            # The excess over a limit that is out of reach says little about the peak.
            self._limit = self._lowest.peak - 1
            if not self._lowered(self._lowest) or self._lowest.peak <= limit:
                best, self._limit = self._lowest, max(self._lowest.peak, limit)
        best = self._improved(best, 0)
        is_better = usual.peak <= self._limit and usual.work < best.work
        return self._improved(usual, 0) if is_better else best

    def any_within(self, most_work: float) -> Timeline | None:
        """The first that it finds within the limit and this much work."""
        found = self._lowered(self._lowest, most=most_work * _OVERDRAFT)
        if found is None and most_work and self._steps.are_spent():
            usual = checkpointed(self._problem, self._limit)
            found = usual if usual.peak <= self._limit else None
        if found and found.work > most_work:
            found = self._improved(found, most_work)
        return found if found and found.work <= most_work else None

    def _timeline(self, drops: Collection[Drop]) -> Timeline:
        found = Timeline(self._problem, drops)
        self._steps.spend(len(found.runs))
        return found

    def _excess(self, timeline: Timeline) -> int:
        limit = self._limit
        return sum(height - limit for height in timeline.heights if height > limit)

    def _lowered(
        self, timeline: Timeline, kept: int | None = None, most: float = inf
    ) -> Timeline | None:
        """Within the limit, without dropping what the task `kept` makes, or passing `most` work."""
        while timeline.peak > self._limit:
            is_long = len(timeline.runs) > _MOST_RUNS * len(self._problem.reads)
            if is_long or self._steps.are_spent() or timeline.work > most:
                return None
            if (lower := self._step(timeline, kept)) is None:
                return None
            timeline = lower
            if timeline.peak < self._lowest.peak:
                self._lowest = timeline
        return timeline

    def _step(self, timeline: Timeline, kept: int | None) -> Timeline | None:
        """A timeline with less excess."""
        self._steps.spend(len(timeline.runs))
        evictions, over = Evictions(timeline, self._limit, kept), timeline.peak - self._limit
        for size in dict.fromkeys([over // _NEGLIGIBLE, 0]):
            row = sorted(evictions.of_at_least(size), key=lambda each: -each.worth)
            if found := self._best(timeline, _with_a_batch(row, over // _BATCH)):
                return found
        # The reruns at the peak may be what makes it high.
        top, excess = timeline.runs[timeline.heights.index(timeline.peak)], self._excess(timeline)
        for run in islice((r for r in timeline.reruns if r.place == top.place), _MOST_FAILURES):
            found = self._timeline(timeline.drops.difference(run.drops))
            if self._excess(found) < excess:
                return found
        return None

    def _best(self, timeline: Timeline, evictions: Iterator[Eviction]) -> Timeline | None:
        excess, best, worth = self._excess(timeline), None, 0.0
        for tried, each in enumerate(islice(evictions, _MOST_FAILURES)):
            if best and (each.worth <= worth or tried >= _MOST_TRIED):
                break
            found = self._timeline(timeline.drops | each.drops)
            measured = (excess - self._excess(found)) / max(found.work - timeline.work, 1)
            if measured > worth:
                best, worth = found, measured
            if measured >= each.worth / 2 > 0:
                break
        return best

    def _improved(self, timeline: Timeline, enough: float) -> Timeline:
        self._steps = self._for_improving
        timeline = self._trimmed(timeline)
        while timeline.work > enough and (better := self._exchanged(timeline)) is not timeline:
            timeline = better
        return timeline

    def _by_work(self, timeline: Timeline) -> list[Run]:
        return sorted(timeline.reruns, key=lambda run: -(self._problem.work[run.task] or 0))

    def _trimmed(self, timeline: Timeline) -> Timeline:
        """Without the reruns that the limit does not need."""
        runs = {drop: run for run in timeline.reruns for drop in run.drops}
        for drop in [run.drops[0] for run in self._by_work(timeline)]:
            if self._steps.are_spent():
                break
            if drop in runs and _may_fit_without(timeline, runs[drop], self._limit, self._steps):
                found = self._timeline(timeline.drops.difference(runs[drop].drops))
                if found.peak <= self._limit and found.cost < timeline.cost:
                    timeline = found
                    runs = {drop: run for run in timeline.reruns for drop in run.drops}
        return timeline

    def _exchanged(self, timeline: Timeline) -> Timeline:
        """Takes back a rerun alone, then with the others at its place, then with all the rest."""
        for reach in (-1, 0, inf):
            start = timeline
            for run in self._by_work(timeline):
                if self._steps.are_spent() or not self._problem.work[run.task]:
                    break
                if timeline.drops.isdisjoint(run.drops):
                    continue
                near = (r for r in timeline.reruns if abs(r.place - run.place) <= reach)
                gone = [drop for each in (run, *near) for drop in each.drops]
                without = self._timeline(timeline.drops.difference(gone))
                found = self._lowered(without, run.task, timeline.work * _OVERDRAFT)
                if found and (found := self._trimmed(found)).work < timeline.work:
                    timeline = found
            if timeline is not start:
                break
        return timeline


def _with_a_batch(evictions: list[Eviction], room: int) -> Iterator[Eviction]:
    """Far above the limit many values have to go, and a step for each would take too long."""
    batch: list[Eviction] = []
    taken: set[Drop] = set()
    for each in evictions:
        if not taken.isdisjoint(each.drops):
            continue
        if (room := room - each.size) < 0 or each.gain <= 0:
            break
        batch.append(each)
        taken.update(each.drops)
    if len(batch) > 1:
        gain, work = sum(each.gain for each in batch), sum(each.work for each in batch)
        yield Eviction(frozenset(taken), gain, work, sum(each.size for each in batch))
    yield from evictions


def _may_fit_without(timeline: Timeline, rerun: Run, limit: int, steps: Steps) -> bool:
    """A quick test: its results would be held instead, and at best its operands would go."""
    sizes, reads = timeline.problem.sizes, timeline.problem.reads
    rise, group, pending = sum(sizes[value] for value in rerun.readers), {rerun}, [rerun]
    for run in pending:
        for value, source in zip(reads[run.task], run.sources, strict=True):
            if source is None or source.place < run.place:
                is_last = source is None or source.readers[value][0].place == run.place
                rise -= sizes[value] if is_last else 0
            elif source not in group:
                group.add(source)
                pending.append(source)
    steps.spend(len(group))
    dropped = max(place for _, place in rerun.drops)
    start = bisect_left(timeline.runs, dropped, key=lambda run: run.place)
    stop = min(run.step for run in group)
    return start >= stop or max(timeline.heights[start:stop]) + rise <= limit
