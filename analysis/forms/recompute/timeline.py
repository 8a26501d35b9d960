"""The runs that follow from dropping values, and the bytes that are live during each."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct, field

from insitu.analysis.forms.recompute.problem import Problem

# A task and a place. Nothing that it made before that place is read from there on.
Drop = tuple[int, int]


class Run(Struct, eq=False):
    """One execution of a task. A rerun's place is the later task that it goes before."""

    task: int
    place: int
    sources: list[Run | None]  # for each value that it reads, the run that made it
    drops: list[Drop]  # those that call for it
    step: int = 0
    readers: dict[int, list[Run]] = field(default_factory=dict)  # by value, the last first


class Timeline:
    """Drops compose: a value is made again where it is first needed after one."""

    def __init__(self, problem: Problem, drops: Iterable[Drop] = ()) -> None:
        self.problem = problem
        self.runs: list[Run] = []
        self.heights: list[int] = []  # for each run
        self.work = 0  # beyond the source's
        self._measure(_runs(problem, drops))
        self.reruns = [run for run in self.runs if run.place != run.task]
        self.drops = frozenset(drop for run in self.reruns for drop in run.drops)
        self.peak = max(self.heights, default=0)

    @property
    def cost(self) -> tuple[int, int]:
        """Of two with the same work, the one with fewer reruns moves fewer bytes."""
        return self.work, len(self.reruns)

    def _measure(self, runs: list[Run]) -> None:
        """Goes backwards, so that the first read that it meets of a value is the last."""
        problem, sizes = self.problem, self.problem.sizes
        given: dict[int, list[Run]] = {}  # the readers of what is there from the start
        live = 0
        for run in reversed(runs):
            task = run.task
            work = problem.work[task]
            if work is not None and not run.readers:
                self.work -= work if run.place == task else 0
                continue
            self.work += work if work and run.place != task else 0
            for value in run.readers:
                live -= sizes[value]
            later, dying = live, []
            for value, source in zip(problem.reads[task], run.sources, strict=True):
                readers = source.readers if source else given
                if value in readers:
                    readers[value].append(run)
                else:
                    readers[value] = [run]
                    dying.append(value)
                    live += sizes[value]
            self.runs.append(run)
            self.heights.append(problem.height(task, later, dying))
        self.runs.reverse()
        self.heights.reverse()
        for step, run in enumerate(self.runs):
            run.step = step


def _runs(problem: Problem, drops: Iterable[Drop]) -> list[Run]:
    """Some may go unread."""
    makers, reads = problem.makers, problem.reads
    by_place: dict[int, list[Drop]] = {}
    for drop in sorted(drops):
        by_place.setdefault(drop[1], []).append(drop)
    dropped: dict[int | None, list[Drop]] = {}  # the tasks whose latest run may not be read
    latest: dict[int | None, Run | None] = {None: None}
    runs = []
    for place in range(len(reads)):
        for drop in by_place.get(place, ()):
            dropped.setdefault(drop[0], []).append(drop)
        needed: list[tuple[int, list[Drop]]] = [(place, [])]
        for task, _ in needed:
            for value in reads[task]:
                if (maker := makers[value]) in dropped and maker is not None:
                    needed.append((maker, dropped.pop(maker)))
        for task, causes in sorted(needed):
            sources = [latest[makers[value]] for value in reads[task]]
            latest[task] = run = Run(task, place, sources, causes)
            runs.append(run)
    return runs
