"""The one way from a tensor program to its buffer program, and the one loop over its forms.

for each family of forms: the program as written, and as moves rewrite its loops
    bound all its orders, on the relaxation                          memory/relax, memory/order
    for each form that may yet win, the most promising first         forms/
        describe it, offer the moves, ground the rules, price        solve/pose
        choose the moves, check, rewrite, schedule, measure          settle
move the busiest temporaries of the best plan to a fast space         memory/fast
hold the best plan against the bounds of all                         bounds
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from insitu.analysis.bounds import Bounds
from insitu.analysis.budget import Budget
from insitu.analysis.cost.limit import check_memory_limit
from insitu.analysis.forms.family import Family
from insitu.analysis.forms.poser import Poser
from insitu.analysis.forms.rewritten import rewritten
from insitu.analysis.memory.finish import Finished
from insitu.analysis.memory.limit import too_high
from insitu.analysis.memory.order.forcing import Forcing
from insitu.analysis.settle import Settled, carried_out, settle
from insitu.analysis.solve.assignment import Decide
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome, Progress
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError
from insitu.rules.cost import Standing
from insitu.rules.fast_memory import FastMemory


@dataclass(frozen=True, slots=True)
class Planned:
    strategy: str
    finished: Finished
    outcome: Outcome
    bounds: Bounds  # on every plan of every form
    standing: Standing
    lower_bound: dict[str, float]  # of all plans, by criterion
    cut_short_by: str | None = None
    fast_memory: FastMemory | None = None
    reordered: int = 0  # the ops that have moved
    forcing: Forcing | None = None  # what keeps every order from a lower peak

    @property
    def problem(self) -> Problem:
        return self.finished.problem


def plan(
    poser: Poser,
    strategy: str,
    clock: Stopwatch,
    progress: Progress | None = None,
    budget: Budget | None = None,
    decide: Decide | None = None,
) -> Planned:
    """Raises InputError. On Ctrl-C, a caller who watches the `progress` gets the best so far."""
    budget = budget or Budget.of(poser.options)
    programs = [poser.written, *rewritten(poser.written, poser.options)]
    families = [Family(program, poser, strategy, budget) for program in programs]
    best: Settled | None = None
    reordered = 0
    for family in families:
        while form := family.next_form(best, clock):
            try:
                problem = poser.pose(form.program, clock)
                found = settle(
                    problem,
                    strategy,
                    budget,
                    clock,
                    floors=form.floors if form.is_guided else None,
                    decide=decide,
                    progress=progress,
                )
            except InputError as error:
                family.note_failure(form, error)
                continue
            except KeyboardInterrupt:
                if best is None:
                    raise
                budget.interrupt()
                family.note_untried(form)
                continue
            family.note(form, found)
            if best is None or (found.rank, form.moved) < (best.rank, reordered):
                best, reordered = found, form.moved
    if budget.was_interrupted and progress is None:
        raise KeyboardInterrupt
    if best is None:
        raise families[0].error
    bounds = Bounds.of_all((family.bounds() for family in families), best.names)
    forcing = min(filter(None, (each.forcing for each in families)), default=None)
    planned = _concluded(best, strategy, bounds, budget, clock)
    return replace(planned, reordered=reordered, forcing=forcing)


def posed(poser: Poser, clock: Stopwatch) -> tuple[Problem, Bounds | None]:
    """The problem of the form that `plan` takes, and bounds on all forms if there are others."""
    if not poser.has_one_form(clock):
        with suppress(InputError):  # those who ask may want to know why there is no plan
            planned = plan(poser, poser.options.strategy, clock)
            return planned.problem, planned.bounds
        return poser.pose(poser.written, clock), Bounds()
    return poser.pose(poser.written, clock), None


def replan(
    problem: Problem,
    of_all_forms: Bounds | None,
    strategy: str,
    clock: Stopwatch,
    *,
    decide: Decide | None = None,
    outcome: Outcome | None = None,
) -> Planned:
    """For experiments on what `posed` gives: by a strategy, a user's own, or with given moves."""
    budget = Budget.of(problem.graph.options)
    if outcome:
        found = carried_out(problem, outcome, clock)
    else:
        found = settle(problem, strategy, budget, clock, decide=decide)
    if budget.was_interrupted:
        raise KeyboardInterrupt
    # Restrictions name the sites of this form, so they leave no other.
    is_alone = of_all_forms is None or problem.restrictions
    return _concluded(
        found, strategy, found.bounds if is_alone else of_all_forms or Bounds(), budget, clock
    )


def _concluded(
    best: Settled, strategy: str, bounds: Bounds, budget: Budget, clock: Stopwatch
) -> Planned:
    options = best.finished.problem.graph.options
    check_memory_limit(best.finished.program, options, must_fit=best.fits)
    if not best.fits:
        raise too_high(best.finished, int(bounds.floor("peak")))
    fast = None
    if options.fast_memory:
        from insitu.analysis.memory.fast.fill import with_fast_memory  # few runs need it loaded

        finished, fast = with_fast_memory(best.finished, budget, clock)
        best = replace(best, finished=finished)
    standing = bounds.standing(best.names, best.costs)
    least = bounds.of_every_criterion(standing, best.finished.cost)
    return Planned(
        strategy, best.finished, best.outcome, bounds, standing, least, budget.cut_short_by, fast
    )
