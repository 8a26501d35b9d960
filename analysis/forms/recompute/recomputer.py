"""Fits each block of a program in the room that the blocks around it leave."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from insitu.analysis.budget import Budget
from insitu.analysis.forms.dependences import Dependences
from insitu.analysis.forms.lean import Lean, Trade
from insitu.analysis.forms.lent import lent_tensors
from insitu.analysis.forms.recompute.checkpoints import checkpointed
from insitu.analysis.forms.recompute.dataflow import Dataflow
from insitu.analysis.forms.recompute.emit import with_reruns
from insitu.analysis.forms.recompute.problem import Problem
from insitu.analysis.forms.recompute.search import any_within, least_work
from insitu.analysis.forms.recompute.timeline import Run, Timeline
from insitu.analysis.memory.relax.problems import Estimates
from insitu.analysis.memory.relax.sharing import unlikely_views
from insitu.analysis.solve.pose import prices_of
from insitu.ir import Block, Op
from insitu.rules.model.graph import Graph

Timelines = dict[Block, Timeline]

_PRECISION = 100  # the lowest peak is found to within one part in so many


class Recomputer:
    """It keeps the order of the graph's ops."""

    def __init__(self, graph: Graph, budget: Budget, *, is_greedy: bool) -> None:
        self._program, self._budget, self._is_greedy = graph.program, budget, is_greedy
        prices = prices_of(graph)
        self._frequencies = prices.frequencies
        dependences = Dependences(graph.program, graph.indices)
        estimates = Estimates(graph, prices.size, unlikely_views(graph))
        lent = lent_tensors(self._frequencies.call_graph, dependences, estimates.elements)
        self._flows: dict[Block, Dataflow] = {}  # each after those within it, and those it calls
        self._inner: dict[Block, dict[int, list[Block]]] = {}  # by task
        for block in self._blocks_inside_out():
            if block in dependences.blocks and block in graph.scopes:
                flow = Dataflow(block, dependences, estimates, lent)
                rows = ((task, self._blocks_of(op)) for task, op in enumerate(flow.tasks))
                self._inner[block] = {task: row for task, row in rows if row}
                self._flows[block] = flow
        self._searched: dict[object, Timeline] = {}
        self._leans: dict[object, Lean] = {}
        self._written = self._measured({})

    @property
    def written_peak(self) -> int:
        return self._peak(self._written)

    def within(self, peak: int) -> Lean:
        """The least extra work that it finds for this estimated peak, or else the lowest peak."""
        return self._lean(self._best(peak, None))

    def lowest(self, most_work: float) -> Lean:
        """The lowest peak that it finds for so much extra work, by bisection."""
        best, low = self._written, 0
        while (high := self._peak(best)) - low > high // _PRECISION:
            aim = (low + high) // 2
            found = self._best(aim, most_work)
            if self._peak(found) < high and self._work(found) <= most_work:
                best = found
            if self._peak(best) > aim:
                low = aim + 1
        if self._work(best):
            least = self._best(self._peak(best), None)
            if self._peak(least) <= self._peak(best) and self._work(least) < self._work(best):
                best = least
        return self._lean(best)

    def _best(self, peak: int, most_work: float | None) -> Timelines:
        choices = [self._fitted(peak, self._written, most_work)]
        if any(self._inner.values()) and self.written_peak > peak:
            choices.append(self._fitted(peak, self._lowest_inner(), most_work))
        return min(choices, key=lambda each: (max(self._peak(each), peak), self._work(each)))

    def _lean(self, timelines: Timelines) -> Lean:
        """Equal choices give one program, so that a caller need not plan it twice."""
        key = tuple(tuple((r.task, r.place) for r in each.reruns) for each in timelines.values())
        if key not in self._leans:
            trades = [each for block in timelines for each in self._trades(block, timelines[block])]
            program = self._program
            if trades:
                program = replace(program, module=self._rebuilt(program.module, timelines))
            peak, work = self._peak(timelines), self._work(timelines)
            self._leans[key] = Lean(program, peak, work, tuple(trades))
        return self._leans[key]

    def _blocks_inside_out(self) -> Iterator[Block]:
        """Those that some call reaches, and that are the only ones of their regions."""
        for group in self._frequencies.call_graph.groups:
            for op in (op for function in group for op in reversed(list(function.walk()))):
                if op.indexing_maps is None:
                    blocks = (region[0] for region in op.regions if len(region) == 1)
                    yield from filter(self._frequencies.total, blocks)

    def _blocks_of(self, op: Op) -> list[Block]:
        owner = self._frequencies.call_graph.callee.get(op, op)
        return [block for region in owner.regions for block in region if block in self._flows]

    def _problem(self, block: Block, timelines: Timelines) -> Problem:
        """With its inner blocks as they are in these timelines."""
        inner = {
            task: max(self._own_peak(each, timelines) for each in row)
            for task, row in self._inner[block].items()
        }
        return self._flows[block].problem.with_inner(inner)

    def _own_peak(self, block: Block, timelines: Timelines) -> int:
        return max(timelines[block].peak - self._flows[block].given, 0)

    def _peak(self, timelines: Timelines) -> int:
        return max((self._own_peak(block, timelines) for block in timelines), default=0)

    def _work(self, timelines: Timelines) -> int:
        total = self._frequencies.total
        return round(sum(each.work * total(block) for block, each in timelines.items()))

    def _measured(self, chosen: Timelines) -> Timelines:
        """The same drops, with each block's height counted in the blocks around it."""
        found: Timelines = {}
        for block in self._flows:
            drops = chosen[block].drops if block in chosen else ()
            found[block] = Timeline(self._problem(block, found), drops)
        return found

    def _lowest_inner(self) -> Timelines:
        inner = {each for rows in self._inner.values() for row in rows.values() for each in row}
        found: Timelines = {}
        for block in self._flows:
            if block in inner:
                found[block] = self._search(block, self._problem(block, found), 0)
        return found

    def _fitted(self, peak: int, assumed: Timelines, most_work: float | None) -> Timelines:
        """From the outside in. Each block assumes that those within it get as low as `assumed`."""
        rooms = dict.fromkeys(self._flows, peak)
        chosen: Timelines = {}
        for block, flow in reversed(self._flows.items()):
            limit = rooms[block] + flow.given
            problem = self._problem(block, assumed)
            timeline = chosen[block] = self._search(block, problem, limit, most_work)
            for run, height in zip(timeline.runs, timeline.heights, strict=True):
                row = self._inner[block].get(run.task, [])
                highest = max((self._own_peak(each, assumed) for each in row), default=0)
                for each in row:
                    rooms[each] = min(rooms[each], highest + max(limit, timeline.peak) - height)
        return self._measured(chosen)

    def _search(
        self, block: Block, problem: Problem, limit: int, most_work: float | None = None
    ) -> Timeline:
        limit = max(limit, problem.floor())
        key = block, tuple(problem.starting), limit, most_work
        if key not in self._searched:
            found = Timeline(problem)
            if found.peak > limit and self._is_greedy:
                found = checkpointed(problem, limit)
            elif found.peak > limit and most_work is None:
                found = least_work(problem, limit, self._budget)
            elif found.peak > limit and most_work is not None:
                most = most_work / self._frequencies.total(block)
                found = any_within(problem, limit, most, self._budget) or found
            self._searched[key] = found
        return self._searched[key]

    def _rebuilt(self, op: Op, timelines: Timelines) -> Op:
        def block_of(block: Block) -> Block:
            inner = {each: self._rebuilt(each, timelines) for each in block.ops if each.regions}
            if block in timelines and timelines[block].reruns:
                ops = tuple(with_reruns(self._flows[block], timelines[block], inner))
            else:
                ops = tuple([inner.get(each, each) for each in block.ops])
            return block if ops == block.ops else Block(block.arguments, ops)

        if op.indexing_maps is not None:
            return op
        regions = tuple(tuple(map(block_of, region)) for region in op.regions)
        return op if regions == op.regions else replace(op, regions=regions)

    def _trades(self, block: Block, timeline: Timeline) -> Iterator[Trade]:
        """One for the reruns at each place."""
        tasks, problem = self._flows[block].tasks, timeline.problem
        ends = {value: task for task, row in enumerate(problem.reads) for value in row}
        paid = {run.task for run in timeline.runs if run.task == run.place}
        places: defaultdict[int, list[Run]] = defaultdict(list)
        for run in timeline.reruns:
            places[run.place].append(run)
        for runs in places.values():
            # Where the first run is left out, the second only takes its place.
            work = sum(problem.work[run.task] or 0 for run in runs if run.task in paid)
            paid.update(run.task for run in runs)
            yield Trade(
                liberty="recompute",
                location=tasks[runs[-1].task].location,
                op_names=tuple(tasks[run.task].name for run in runs),
                slices=0,
                saved=_saved(problem, runs, ends),
                work=round(work * self._frequencies.total(block)),
            )


def _saved(problem: Problem, runs: list[Run], ends: Mapping[int, int]) -> int:
    """What the source holds up to these reruns and they make, less what only they still read."""
    place = runs[0].place
    made = {value for run in runs for value in problem.makes[run.task]}
    read = {value for run in runs for value in problem.reads[run.task]} - made
    freed = sum(problem.sizes[value] for value in made if ends[value] >= place)
    return max(freed - sum(problem.sizes[value] for value in read if ends[value] < place), 0)
