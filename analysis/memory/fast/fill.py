"""Fills the fast space: choose by an estimate, schedule the choice, and check that it fits."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.budget import Budget, Work
from insitu.analysis.cost.limit import check_memory_limit
from insitu.analysis.cost.limit.paths import ENDLESS
from insitu.analysis.memory.fast import knapsack
from insitu.analysis.memory.fast.candidates import Candidates
from insitu.analysis.memory.fast.holding import most_held, too_full
from insitu.analysis.memory.fast.knapsack import Item
from insitu.analysis.memory.fast.space import is_in
from insitu.analysis.memory.finish import Finished, finish
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError
from insitu.rewrite.program import Draft, rewrite
from insitu.rewrite.spaces import in_space
from insitu.rules.fast_memory import FastMemory

_SHRINKINGS = 8  # of the estimate's room, before the search starts again from nothing
_OVERHEAD = 200  # of a schedule, in ops


class _Trial(Struct, frozen=True):
    items: Sequence[Item]
    finished: Finished
    held: int


def with_fast_memory(
    plain: Finished, budget: Budget, clock: Stopwatch
) -> tuple[Finished, FastMemory]:
    """Raises InputError if what the program itself puts in the space does not fit."""
    with clock.phase("memory"):
        filler = _Filler(plain, budget)
        best = filler.topped_up(filler.first_fit())
        return best.finished, filler.candidates.described(best.items, best.held)


class _Filler:
    def __init__(self, plain: Finished, budget: Budget) -> None:
        graph = plain.problem.graph
        self._plain, self._options = plain, graph.options
        self._draft = rewrite(graph, plain.checked.plan)
        self.candidates = Candidates(self._draft, graph.program, graph.options)
        self._space, self._capacity = self.candidates.space, self.candidates.capacity
        self._steps = budget.steps(Work.FAST_MEMORY)
        self._ops = sum(1 for _ in self._draft.program.module.walk())
        self._shares = True
        own = most_held(plain.program, graph.options, self._space)
        if own.bytes > self._capacity:
            raise too_full(own, self._space, self._capacity)
        self._nothing = _Trial((), plain, own.bytes)
        self._trials = {frozenset[Item](): self._nothing}

    def first_fit(self) -> _Trial:
        """Where the schedule takes more than the estimate, choose for a smaller space."""
        room = self.candidates.room
        for round_ in range(_SHRINKINGS):
            items = knapsack.most_valuable(self.candidates.items, room)
            trial = self._tried(items)
            if trial.held <= self._capacity:
                return trial
            ratio = max(self._capacity / trial.held, 0.5) - 0.01 * round_**2
            room = min(int(knapsack.peak(items) * ratio), room - 1)
        return self._nothing

    def topped_up(self, best: _Trial) -> _Trial:
        """Add what the estimate has room for, and halve each batch that does not fit."""
        taken = set(best.items)
        others = [item for item in self.candidates.items if item not in taken]
        others.sort(key=lambda item: -item.value)
        most = len(others)
        while others and not self._steps.are_spent():
            batch = knapsack.also_fitting(best.items, others, self.candidates.room)[:most]
            if not batch:
                break
            trial = self._tried([*best.items, *batch])
            if trial.held <= self._capacity:
                best, most = trial, 2 * len(batch)
            elif len(batch) > 1:
                most = len(batch) // 2
                continue
            settled = set(batch)
            others = [item for item in others if item not in settled]
        return best

    def _tried(self, items: Sequence[Item]) -> _Trial:
        key = frozenset(items)
        if key not in self._trials:
            self._trials[key] = self._scheduled(items)
        return self._trials[key]

    def _scheduled(self, items: Sequence[Item]) -> _Trial:
        plain, options = self._plain, self._options
        self._steps.spend(self._ops + _OVERHEAD)
        draft = in_space(self._draft, self.candidates.values(items), self._space)
        if not self._shares:
            draft = _unshared(draft, self._space)
        try:
            finished = finish(plain.problem, plain.checked, Stopwatch(), plain.cost.peak, draft)
            check_memory_limit(finished.program, options)
        except InputError:  # two spaces share no storage, so the peak may pass the memory limit
            return _Trial(items, plain, ENDLESS)
        if options.memory_limit is not None and finished.cost.peak > options.memory_limit:
            return _Trial(items, plain, ENDLESS)
        held = most_held(finished.program, options, self._space).bytes
        is_pooled = options.arena or options.static
        if held > self._capacity and self._shares and options.dealloc and not is_pooled:
            self._shares = False
            return self._scheduled(items)
        return _Trial(items, finished, held)


def _unshared(draft: Draft, space: str) -> Draft:
    """Its buffers in the space, but for those in loops and branches, are freed once they are dead.

    Reuse holds storage for longer wherever the peak of all spaces together allows.
    """
    functions = (op for op in draft.program.module.walk() if op.name == "func.func")
    outermost = (op for f in functions for block in f.regions[0][:1] for op in block.ops)
    apart = {op for op in outermost if op.name == "memref.alloc" and is_in(op.result, space)}
    return replace(draft, allocations=[op for op in draft.allocations if op not in apart])
