"""Forms that trade work for memory: to fit a limit, or for the lowest peak.

The liberties choose by estimates that err on the low side. So each choice gets a plan, and where
that needs more than was thought, the estimate is corrected and the choice is made again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf

from msgspec import Struct

from insitu.analysis.budget import Budget, Work
from insitu.analysis.cost.measure import Measurement
from insitu.analysis.forms.family import Family
from insitu.analysis.forms.form import Form
from insitu.analysis.forms.lean import Lean
from insitu.analysis.forms.poser import Poser
from insitu.analysis.forms.recompute import Recomputer
from insitu.analysis.forms.split.choice import Choice, Splitter
from insitu.analysis.memory.bounds.models import occupancy_of
from insitu.analysis.settle import Settled
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError, Program

_MOST_CAREFUL_ROUNDS = 24  # that correct only the place of the peak
_HASTY_ROUNDS = 5  # that then correct every place above the aim, or lower the aim itself
_ROUNDS_TO_MIX = 4  # that must be affordable before splits may stand in for reruns that fit
_CLOSE_ENOUGH = 1.02  # times the estimate of the lowest peak


class _Candidate(Struct, frozen=True):
    base: Lean  # before it is split
    splitter: Splitter
    choice: Choice
    lack: int  # that a plan of the base may need beyond its estimate

    @property
    def peak(self) -> int:
        if self.choice.splits or not self.base.trades:
            return self.choice.peak
        return max(self.choice.peak, self.base.peak + self.lack)

    @property
    def work(self) -> int:
        return self.base.work + self.choice.work

    @property
    def trades(self) -> int:
        return len(self.base.trades) + len(self.choice.splits)


class Fitting:
    """The `family` gives the programs to start from, each in an order that may be used."""

    def __init__(self, family: Family, poser: Poser, strategy: str, budget: Budget) -> None:
        self._family, self._poser, self._budget = family, poser, budget
        self._options, self._is_greedy = poser.options, strategy != "optimal"
        self._splitters: dict[Program, Splitter] = {}
        self._recomputing: Recomputer | None = None
        self._lack = 0  # the most by which a plan has exceeded the recomputer's estimate
        self._forms: Iterator[Form] | None = None
        self._found: Settled | None = None  # for the latest form

    def next_form(self, best: Settled | None, clock: Stopwatch) -> Form | None:
        if self._options.memory_limit is not None and best and best.fits:
            return None
        if best and self._budget.is_over():
            return None
        self._forms = self._forms or self._corrected_forms(best)
        with clock.phase("fit"):
            return next(self._forms, None)

    def note(self, form: Form, found: Settled) -> None:
        self._found = found

    def note_untried(self, form: Form) -> None:
        self._found = None

    def note_failure(self, form: Form, error: InputError) -> None:
        self._found = None

    def _corrected_forms(self, best: Settled | None) -> Iterator[Form]:
        limit = aim = self._options.memory_limit
        bases = [best.finished.problem.graph.program] if best else []
        bases = list(dict.fromkeys([*bases, *self._family.bases(Stopwatch())]))
        careful = min(self._plans(bases[0]), _MOST_CAREFUL_ROUNDS)
        seen = set[object]()
        for round_ in range(careful + _HASTY_ROUNDS):
            chosen = self.choose(bases, aim)
            key = chosen.base.program, *((each.way, each.width) for each in chosen.choice.splits)
            if key not in seen:
                seen.add(key)
                lean = chosen.splitter.apply(chosen.choice)
                trades = *chosen.base.trades, *lean.trades
                if not trades and (best or limit is None):
                    self._found = best
                else:
                    guide = {"peak": chosen.peak} if limit is None else {}
                    yield Form(lean.program, guide, trades=trades, extra_work=chosen.work)
            if self._found is None:
                return
            peak = self._found.finished.cost.peak
            is_unproved = self._found.bounds.floor("peak") < peak  # so it refutes no estimate
            if limit is None and (peak <= chosen.peak * _CLOSE_ENOUGH or is_unproved):
                return
            allowed = chosen.peak if limit is None else limit
            if not self._correct(chosen, self._found, allowed, is_careful=round_ < careful):
                if aim is None or chosen.peak > aim:
                    return
                # No one place is at fault, as with the padding of an arena.
                aim = min(aim, chosen.peak) * allowed // peak

    def _plans(self, program: Program) -> int:
        """How many of this size the budget affords."""
        return self._budget.steps(Work.FORMS).left // len(program.ops)

    def _correct(self, chosen: _Candidate, found: Settled, most: int, *, is_careful: bool) -> bool:
        """Below its peak, a plan had no reason to save memory, so little can be learnt there."""
        problem = found.finished.problem
        live = occupancy_of("peak", problem).profile(found.outcome.moves).by_op()
        least = max([most + 1, *live.values()]) if is_careful else most + 1
        too_high = {op: size for op, size in live.items() if size >= least}
        is_learnt = chosen.splitter.correct(too_high, is_careful=is_careful)
        if self._recomputing and not chosen.choice.splits:
            estimate = chosen.base.peak if chosen.base.trades else self._recomputing.written_peak
            if (lack := found.finished.cost.peak - estimate) > self._lack:
                self._lack, is_learnt = lack, True
        return is_learnt

    def choose(self, bases: Sequence[Program], aim: int | None) -> _Candidate:
        """The least work that meets the aim, or else the lowest peak."""
        most_work = inf
        if aim is None:
            written = Measurement(self._poser.written, self._options).work
            most_work = self._options.extra_work * written
        found = []
        for base in bases:
            found.append(self._split(Lean(base, 0, 0, ()), aim, most_work))
            if aim is not None and found[-1].peak <= aim and not found[-1].work:
                break
        else:
            if "recompute" in self._options.allow:
                found += self._with_reruns(aim, most_work, any(each.work for each in found))
        return min(found, key=lambda x: (max(x.peak, aim or 0), x.work, x.trades))

    def _with_reruns(
        self, aim: int | None, most_work: float, do_splits_cost: bool
    ) -> list[_Candidate]:
        """Reruns take off what is held for long, and splits what is needed for a moment."""
        recomputer = self._recomputing = self._recomputing or self._recomputer_for(aim)
        if aim is None:
            # Reruns take all the work that they may, and could leave none for the splits.
            shares = (1, 0.5) if do_splits_cost else (1,)
            leans = dict.fromkeys(recomputer.lowest(most_work * share) for share in shares)
            return [self._split(lean, None, most_work) for lean in leans if lean.trades]
        first = recomputer.within(aim - self._lack)
        if not first.trades:
            return []
        found = [self._split(first, aim, most_work)]
        may_mix = "split" in self._options.allow and self._plans(first.program) >= _ROUNDS_TO_MIX
        if may_mix and first.work and found[0].peak <= aim:
            # What splits take off for free need not be run again. Their estimates are less sure.
            splitter = found[0].splitter
            free = splitter.whole().peak - splitter.lowest(0).peak
            for relief in (free, free // 2) if free else ():
                second = recomputer.within(aim - self._lack + relief)
                if second.trades and second.work < first.work:
                    found.append(self._split(second, aim, most_work))
                    if found[-1].peak <= aim:
                        break
        return found

    def _recomputer_for(self, aim: int | None) -> Recomputer:
        """In the lowest order, or in its hastened form if that needs less work."""
        bases = [self._family.base_for_reruns(Stopwatch())]
        if aim is not None and "reorder" in self._options.allow:
            bases.insert(0, self._family.bases(Stopwatch())[-1])
        graphs = (self._poser.graph(base, Stopwatch()) for base in dict.fromkeys(bases))
        found = [Recomputer(graph, self._budget, is_greedy=self._is_greedy) for graph in graphs]
        if aim is None:
            return found[0]
        return min(found, key=lambda x: (max(x.within(aim).peak, aim), x.within(aim).work))

    def _split(self, base: Lean, aim: int | None, most_work: float) -> _Candidate:
        if base.program not in self._splitters:
            graph = self._poser.graph(base.program, Stopwatch())
            self._splitters[base.program] = Splitter(graph, is_greedy=self._is_greedy)
        splitter = self._splitters[base.program]
        if "split" not in self._options.allow:
            return _Candidate(base, splitter, splitter.whole(), self._lack)
        choice = None if aim is None else splitter.within(aim)
        choice = choice or splitter.lowest(most_work - base.work)
        return _Candidate(base, splitter, choice, self._lack)
