"""What no order of a program's ops keeps its peak below."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import Prices
from insitu.analysis.cost.reach import Reach
from insitu.analysis.memory.order.forcing import Forcing
from insitu.analysis.memory.order.relaxation import Relaxation
from insitu.analysis.memory.order.search import Lowest, lowest_order
from insitu.analysis.memory.relax.problems import Precedences, SureProblems
from insitu.ir import Op
from insitu.ir.program import is_public
from insitu.rules.model.graph import Graph, Node


class Searched(Struct, frozen=True):
    problem: Relaxation
    lowest: Lowest

    @property
    def bound(self) -> int:
        return max(self.lowest.bound - self.problem.spare, 0)

    def peak(self, ranks: dict[Op, int]) -> int:
        return max(self.problem.peak(self.problem.ordered_by(ranks)) - self.problem.spare, 0)


class Bounding:
    """The peaks of public functions add up. Any other block that surely runs counts by itself."""

    def __init__(self, graph: Graph, prices: Prices, blocks: Precedences, budget: Budget) -> None:
        self._budget, self._allocates = budget, not graph.options.static
        problems = SureProblems(graph, prices, blocks)
        bodies = [f.body for f in graph.signatures if is_public(f) and f.regions[0]]
        self.entries = [self._searched(problems.of(graph.scopes[body]), 0) for body in bodies]
        self._inner: list[Searched] = []
        others = [frame for frame in problems.frames if frame.block not in bodies]
        reach = Reach(graph, prices.frequencies) if others else None
        for frame in others:
            if reach and reach.runs(frame):
                self._inner += self._searched(problems.of(frame), int(self.floors["peak"]))

    def _searched(self, problems: list[Relaxation], known: int) -> list[Searched]:
        """Those that could raise a known bound."""
        found: list[Searched] = []
        for problem in problems:
            if problem.peak(range(len(problem.tasks))) - problem.spare > known:
                lowest = lowest_order(problem, self._budget, enough=known + problem.spare)
                found.append(Searched(problem, lowest))
                known = max(known, found[-1].bound)
        return found

    @property
    def floors(self) -> dict[str, float]:
        entries = sum(max((each.bound for each in row), default=0) for row in self.entries)
        inner = max((each.bound for each in self._inner), default=0)
        return {"peak": max(entries, inner), "allocated": entries if self._allocates else 0}

    def floors_in(self, ranks: dict[Op, int]) -> dict[str, float]:
        """For the plans in one order."""
        entries = sum(max((each.peak(ranks) for each in row), default=0) for row in self.entries)
        inner = max((each.peak(ranks) for each in self._inner), default=0)
        return {"peak": max(entries, inner), "allocated": entries if self._allocates else 0}

    @property
    def forcing(self) -> Forcing | None:
        """In the block that needs the most."""
        every = [*(each for row in self.entries for each in row), *self._inner]
        highest = max(every, key=lambda each: each.bound, default=None)
        if highest is None or not highest.bound or (cut := highest.lowest.cut) is None:
            return None
        problem, live = highest.problem, Counter[Node]()
        for held in cut.live:
            live[held.node] += held.size
        op, own = problem.tasks[cut.moment.task].op, problem.own_bytes(cut.moment)
        return Forcing(highest.bound, op, tuple(live.most_common()), own, problem.spare)
