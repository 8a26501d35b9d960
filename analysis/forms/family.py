"""One program in all the orders that are allowed: which to try, and what holds for the rest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from insitu.analysis.bounds import Bounds, as_reported, ranked_by
from insitu.analysis.budget import Budget
from insitu.analysis.forms.form import Form
from insitu.analysis.forms.poser import Poser
from insitu.analysis.memory.order.forcing import Forcing
from insitu.analysis.settle import Settled
from insitu.analysis.solve.strategies import NoPlanFound
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError, Program
from insitu.rules.model.graph import Need
from insitu.rules.options import SCHEDULED

if TYPE_CHECKING:
    from insitu.analysis.forms.reorder import Reordering


class Family:
    def __init__(self, program: Program, poser: Poser, strategy: str, budget: Budget) -> None:
        self._program, self._poser, self._strategy, self._budget = program, poser, strategy, budget
        self._options = poser.options
        self._names = ranked_by(poser.options, has_own_cost=poser.has_own_cost)
        self._forms: Iterator[Form] | None = None
        self._variants: list[Form] = []
        self._reordering: Reordering | None = None
        self._known = Bounds()  # of all its forms
        self._accounts: list[Bounds] = []  # of each form that may have a legal plan
        self._is_fixed_known = False

    @property
    def forcing(self) -> Forcing | None:
        return self._reordering.forcing if self._reordering else None

    def next_form(self, best: Settled | None, clock: Stopwatch) -> Form | None:
        """The next that may beat the best plan so far."""
        forms = self._started(clock)
        if self._options.trades and self._is_over_limit(self._known):
            return None
        while True:
            with clock.phase("order"):
                form = self._variants.pop() if self._variants else next(forms, None)
            if form is None:
                return None
            form = replace(form, floors=self._known.raised(form.floors).floors)
            if best is None or (self._may_win(form, best) and not self._budget.is_over()):
                return form
            self.note_untried(form)

    def bases(self, clock: Stopwatch) -> list[Program]:
        """For the liberties that trade work for memory."""
        self._started(clock)
        if self._reordering is None:
            return [self._program]
        return [self._program, self._reordering.lowest(is_greedy=self._strategy != "optimal")]

    def base_for_reruns(self, clock: Stopwatch) -> Program:
        """Reruns move the peak to where it was low, so there the order matters too."""
        self._started(clock)
        if self._reordering is None:
            return self._program
        return self._reordering.lowest_throughout(is_greedy=self._strategy != "optimal")

    def _is_over_limit(self, bounds: Bounds) -> bool:
        limit = self._options.memory_limit
        return limit is not None and bounds.floor("peak") > limit

    def _started(self, clock: Stopwatch) -> Iterator[Form]:
        self._forms = self._forms or self._start(clock)
        return self._forms

    def _start(self, clock: Stopwatch) -> Iterator[Form]:
        if "reorder" not in self._options.allow:
            return iter([Form(self._program)])
        from insitu.analysis.forms.reorder import Reordering  # most runs never need it

        graph = self._poser.graph(self._program, clock)
        with clock.phase("order"):
            self._reordering = Reordering(graph, self._budget)
            self._known = self._known.raised(self._reordering.floors)
        return self._reordering.forms(is_greedy=self._strategy != "optimal")

    def _may_win(self, form: Form, best: Settled) -> bool:
        bounds = Bounds(form.floors)
        if not best.fits:
            return bounds.floor("peak") < best.finished.cost.peak
        if self._is_over_limit(bounds) or bounds.least(self._names) > best.costs:
            return False
        aims = self._names if form.aims is None else form.aims
        costs = dict(zip(self._names, best.costs, strict=True))
        return any(costs[name] > bounds.floor(name) for name in aims if name in costs)

    def note(self, form: Form, found: Settled) -> None:
        self._accounts.append(found.bounds.raised(form.floors))
        if not self._is_fixed_known:
            self._is_fixed_known = True
            self._known = self._known.raised(as_reported(found.finished.least))
            if self._reordering and self._strategy == "optimal":
                self._known = self._known.raised(self._reordering.data_floors(found.finished))
        if found.finished.problem.graph.extensions:
            self._variants.append(_literal(form, found))
        if self._may_be_unlucky(form, found):
            self._variants.append(replace(form, is_guided=False))

    def _may_be_unlucky(self, form: Form, found: Settled) -> bool:
        """Floors change which plans are tried, and the liberty to reorder should do no harm."""
        is_written = form.program is self._program and form.is_guided
        if not (self._reordering and is_written and self._strategy == "optimal"):
            return False
        least = found.bounds.raised(form.floors).least(self._names)
        return self._options.criteria[0] in SCHEDULED and least[:2] < found.costs[:2]

    def note_untried(self, form: Form) -> None:
        self._accounts.append(Bounds(form.floors))

    def note_failure(self, form: Form, error: InputError) -> None:
        if isinstance(error, NoPlanFound):
            self.note_untried(form)

    def bounds(self) -> Bounds:
        if self._reordering and not self._reordering.has_listed_every_order:
            return self._known
        fitting = [each for each in self._accounts if not self._is_over_limit(each)]
        found = Bounds.of_all(fitting or self._accounts, self._names)
        return found.raised(self._known.floors)


def _literal(form: Form, found: Settled) -> Form:
    """To extend a concat is no choice within `place`, so a plan that does not may be better.

    There, the parts of each prefix are wanted in two places, so they are at least written again.
    """
    problem = found.finished.problem
    graph, prices = problem.graph, problem.prices
    read = {use.node for use in graph.uses if use.need is Need.CONTENTS and not use.feeds}
    again = 0.0
    for each in () if graph.registry.moves else graph.extensions:
        is_sure = each.prefix.is_static and all(part.is_defined for part in each.parts)
        if is_sure and each.prefix in read and each.whole.is_needed:
            is_copied = not any(part.refill for part in each.parts)
            again += prices.of(each.prefix).bytes * (2 if is_copied else 1)
    floors = {name: int(found.finished.least[name] + again) for name in ("moved", "traffic")}
    program = replace(form.program, is_literal=True)
    return Form(program, Bounds(form.floors).raised(floors).floors, None, form.moved)
