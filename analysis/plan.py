"""The one way from a tensor program to its buffer program, and the one loop over its forms.

for each family of forms: the program as written, and as moves rewrite its loops
    bound all its orders, on the relaxation                          memory/relax, memory/order
    for each form that may yet win, the most promising first         forms/
        describe it, offer the moves, ground the rules, price        solve/pose
        choose the moves, check, rewrite, schedule, measure          settle
where memory is short, likewise for forms that trade work for it     forms/fitting
hold the best plan against the bounds of all                         conclusion
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from insitu.analysis.bounds import Bounds
from insitu.analysis.budget import Budget, Work
from insitu.analysis.conclusion import Planned, concluded
from insitu.analysis.forms.family import Family
from insitu.analysis.forms.form import Form
from insitu.analysis.forms.poser import Poser
from insitu.analysis.forms.rewritten import rewritten
from insitu.analysis.settle import Settled, carried_out, settle
from insitu.analysis.solve.assignment import Decide
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.search import Outcome, Progress
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError

if TYPE_CHECKING:
    from insitu.analysis.forms.fitting import Fitting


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
    chosen = Form(poser.written)
    errors: list[InputError] = []  # that of the program as it is written comes first
    for source in _sources(families, poser, strategy, budget):
        while form := source.next_form(best, clock):
            try:
                problem = poser.pose(form.program, clock)
                found = settle(
                    problem,
                    strategy,
                    budget,
                    clock,
                    floors=form.floors if form.is_guided else None,
                    work=Work.MEMORY_TRADED if form.trades else Work.MEMORY,
                    decide=decide,
                    progress=progress,
                )
            except InputError as error:
                source.note_failure(form, error)
                errors.insert(0 if form.program is poser.written else len(errors), error)
                continue
            except KeyboardInterrupt:
                if best is None:
                    raise
                budget.interrupt()
                source.note_untried(form)
                continue
            source.note(form, found)
            if best is None or (found.rank, form.changes) < (best.rank, chosen.changes):
                best, chosen = found, form
    if budget.was_interrupted and progress is None:
        raise KeyboardInterrupt
    if best is None:
        raise errors[0]
    bounds = Bounds.of_all((family.bounds() for family in families), best.names)
    forcing = min(filter(None, (each.forcing for each in families)), default=None)
    hints = [] if best.fits else _hints(poser, best, budget)
    planned = concluded(best, strategy, bounds, budget, clock, trades=chosen.trades, hints=hints)
    return replace(planned, reordered=chosen.moved, forcing=None if chosen.trades else forcing)


def _hints(poser: Poser, best: Settled, budget: Budget) -> list[str]:
    from insitu.analysis.forms.remedies import remedies  # few runs need it

    return list(remedies(poser, best.finished.cost.peak, budget))


def _sources(
    families: list[Family], poser: Poser, strategy: str, budget: Budget
) -> Sequence[Family | Fitting]:
    """Under a limit, trades are the last resort. Otherwise they are likely to win, and go first."""
    if not poser.options.trades:
        return families
    from insitu.analysis.forms.fitting import Fitting  # most runs never need it

    fitting = Fitting(families[-1], poser, strategy, budget)
    return [fitting, *families] if poser.options.memory_limit is None else [*families, fitting]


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
    return concluded(
        found, strategy, found.bounds if is_alone else of_all_forms or Bounds(), budget, clock
    )
