"""The best plan over all the forms of a program, with bounds that hold for all of them."""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import replace

from insitu import _bounds, _pipeline
from insitu._finish import finish
from insitu._peak import too_high
from insitu._pipeline import Solved, rank_of
from insitu._report import Stopwatch
from insitu.analysis.solve.forms import literal_form_may_win
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Progress
from insitu.ir import InputError, Op, Program
from insitu.rules.cost import Standing
from insitu.rules.moves.pad_hoisting import hoist_pads
from insitu.rules.options import Options

_FEW_TENSORS = 200


class Forms:
    """A program as it is written, and as moves and liberties may change it. Raises InputError."""

    def __init__(
        self, program: Program, options: Options, clock: Stopwatch, *, may_cut_short: bool = False
    ) -> None:
        """With `may_cut_short`, a time limit that the user gave and Ctrl-C end grounding too."""
        self.pose = _pipeline.poser(program, options, clock, may_cut_short=may_cut_short)
        self.written = self.pose(program)

    def solve(self, strategy: str, clock: Stopwatch, progress: Progress | None = None) -> Solved:
        graph = self.written.graph
        if not graph.extensions and not _pipeline.has_other_forms(graph.program, graph.options):
            return _pipeline.solve_problem(self.written, strategy, clock, progress)
        contest = _Contest(self, strategy, clock, progress)
        best, covered, moved = graph.program, len(graph.options.criteria), 0
        contest.rank(best)
        if "reorder" in graph.options.allow:
            best, covered, moved = contest.reorder()
        return replace(contest.result(best, covered), reordered=moved)


class _Contest:
    """The forms that have been solved so far."""

    def __init__(
        self, forms: Forms, strategy: str, clock: Stopwatch, progress: Progress | None
    ) -> None:
        self._forms, self._strategy, self._clock, self._progress = forms, strategy, clock, progress
        self._written, self._options = forms.written, forms.written.graph.options
        self._deadline = time.monotonic() + forms.written.time_limit
        self._best: dict[Program, Solved | None] = {}  # for each order
        # The orders of a long program get a short search each, and only the best a full one.
        self._screens = (
            "reorder" in self._options.allow and len(forms.written.graph.nodes) > _FEW_TENSORS
        )
        self._standings: list[Standing] = []
        self._least_peak = float("inf")  # that any form can have
        self._is_complete, self._was_interrupted = True, False

    def reorder(self) -> tuple[Program, int, int]:
        """The best order, the criteria in which no other is better, and the ops that it moves."""
        from insitu.analysis.order.search import OrderSearch

        search = OrderSearch(self._written.graph, self._written.prices.frequencies, self)
        covered = 0
        try:
            if self._strategy == "optimal":
                covered = search.optimal()
            else:
                search.greedy()
        except KeyboardInterrupt:
            self._was_interrupted = True
        best = self._deepened(search.best) if self._screens else search.best
        return best, covered, search.moves * (best is search.best)

    def _deepened(self, favourite: Program) -> Program:
        """A full search for the best order, and for the written one if that may yet be better."""
        written, first = self._written.graph.program, self._options.criteria[0]
        for program in dict.fromkeys([favourite, written]):
            brief, best = self._best[program], self._best[favourite]
            assert brief and best and best.finished
            if brief.bounds and brief.bounds.get(first, 0) <= best.finished.cost[first]:
                full = self._solve(brief.problem.graph.program, briefly=False)
                self._best[program] = min(full or brief, brief, key=rank_of)
        return min(written, favourite, key=lambda program: self.rank(program) or ())

    def rank(self, program: Program) -> tuple[float, ...] | None:
        if program not in self._best:
            forms = [program, *filter(None, [hoist_pads(program, self._options)])]
            found = []
            for form in forms:
                if solved := self._solve(form, briefly=self._screens):
                    found.append(solved)
                    assert solved.finished
                    if literal_form_may_win(solved.problem, solved.finished.cost):
                        forms.append(replace(form, is_literal=True))
            self._best[program] = min(found, key=rank_of, default=None)
        solved = self._best[program]
        return rank_of(solved) if solved else None

    def payers(self, program: Program) -> Collection[Op] | None:
        solved, first = self._best[program], self._options.criteria[0]
        if (
            not solved
            or first in ("peak", "allocated", "allocs")
            or self._options.memory_limit is not None
        ):
            return None
        price = solved.problem.prices.of
        paid = (c for c in solved.checked.charges if price(c.node).by_criterion(c.move)[first])
        return {charge.node.op for charge in paid}

    def _solve(self, form: Program, *, briefly: bool) -> Solved | None:
        is_written = form is self._written.graph.program
        left = self._deadline - time.monotonic()
        if (self._best or not is_written) and (left <= 0 or self._was_interrupted):
            self._is_complete = False
            self._was_interrupted |= self._options.has_time_limit
            return None
        shares = 3 if briefly else 2 if is_written or "reorder" in self._options.allow else 1
        seconds = max(left, 0) / shares  # other forms may be to come
        try:
            problem: Problem = self._written if is_written else self._forms.pose(form)
            share = problem.within(seconds)
            solved = _pipeline.solve_form(
                share, self._strategy, self._clock, self._progress, briefly=briefly
            )
            finished = solved.finished or finish(problem, solved.checked, self._clock)
        except (InputError, KeyboardInterrupt) as error:
            if is_written and not self._best:
                raise
            self._was_interrupted |= isinstance(error, KeyboardInterrupt)
            self._is_complete &= isinstance(error, InputError) and time.monotonic() < self._deadline
            return None
        solved = replace(solved, finished=finished)
        # A search that only ran out of its share of the time leaves time for the next.
        is_early = time.monotonic() < self._deadline - left + seconds
        self._was_interrupted |= solved.outcome.was_interrupted and is_early
        peak = solved.bounds.get("peak", 0)
        self._least_peak = min(self._least_peak, peak)
        if not self._exceeds(min(peak, finished.cost.peak)):
            self._standings.append(_bounds.standing_of(solved, finished.cost))
        return solved

    def _exceeds(self, peak: int) -> bool:
        return self._options.memory_limit is not None and peak > self._options.memory_limit

    def result(self, program: Program, covered: int) -> Solved:
        """`covered` is the number of criteria in which no form that is left can be better."""
        best, covered = self._best[program], covered * self._is_complete
        assert best and best.finished
        if self._exceeds(best.finished.cost.peak):
            raise too_high(best.finished, int(self._least_peak) if covered else 0)
        own = _bounds.standing_of(best, best.finished.cost)
        untried = _bounds.of_any_form(own, self._written, covered)
        is_short = best.outcome.was_interrupted or self._was_interrupted
        outcome = replace(best.outcome, was_interrupted=is_short)
        return replace(best, outcome=outcome, standing=own.against([*self._standings, untried]))
