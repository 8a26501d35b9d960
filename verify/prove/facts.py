"""What holds because the tensor program is defined, and what follows from that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import both, forms_of, implies, negated, subterms
from insitu.verify.prove.samples import can_hold
from insitu.verify.prove.smt import Smt
from insitu.verify.prove.terms import Expr, Term

_MOST_FACTS = 120  # in one question to Z3
_MOST_JOINED = 12  # in one diagram
_MOST_QUESTIONS = 3000
_MOST_OPEN = 1000  # cases that turn out possible, and one more for each fact. Models need under 200
_MORE_FOR_A_LOOP = 30


@dataclass(frozen=True, slots=True, eq=False)
class Fact:
    guard: Term  # the path that the tensor program was on
    claim: Term
    finished: int  # the assertions before it, and the loops whose symbols have their last values
    keys: tuple[Expr, ...]  # the claim's forms and unknowns

    @property
    def term(self) -> Term:
        return implies(self.guard, self.claim)


class Facts:
    """A fact is of no use while `running` has a loop or an assertion that must come before it."""

    def __init__(self) -> None:
        self.all: list[Fact] = []
        self._about: dict[Expr, list[Fact]] = defaultdict(list)
        self._known: set[tuple[Term, Term, int]] = set()
        self._answers: dict[tuple[Term, int], bool] = {}
        self._questions = self._open = 0

    def allow_for_loop(self) -> None:
        """To find a loop's invariant, guesses have to be refuted."""
        self._questions -= _MORE_FOR_A_LOOP
        self._open -= _MORE_FOR_A_LOOP

    @cached_property
    def smt(self) -> Smt:
        return Smt()

    def add(self, guard: Term, claim: Term, finished: int) -> None:
        if claim == 0:
            guard, claim = 1, negated(guard)
        if (guard, claim, finished) not in self._known:
            self._known.add((guard, claim, finished))
            keys = tuple(dict.fromkeys([*forms_of(claim), *_unknowns([claim], set())]))
            self.all.append(Fact(guard, claim, finished, keys))
            for key in keys:
                self._about[key].append(self.all[-1])
            self._answers.clear()

    def forget(self, kept: int) -> None:
        while len(self.all) > kept:
            fact = self.all.pop()
            self._known.remove((fact.guard, fact.claim, fact.finished))
            for key in fact.keys:
                self._about[key].pop()
            self._answers.clear()

    def rule_out(self, case: Term, running: int, given: Sequence[Term] = ()) -> bool:
        """True if the case cannot arise. False is no proof that it can."""
        if isinstance(case, int):
            return case == 0
        if given:
            return self._decide(case, running, given)
        if (case, running) not in self._answers:
            self._answers[case, running] = self._decide(case, running, ())
        return self._answers[case, running]

    def _decide(self, case: Term, running: int, given: Sequence[Term]) -> bool:
        forms, rest, joined = forms_of(case), case, 0
        for fact in dict.fromkeys(fact for form in forms for fact in self._about.get(form, ())):
            if not fact.finished & running and both(case, negated(fact.guard)) == 0:
                if both(case, fact.claim) == 0:
                    return True
                if joined < _MOST_JOINED and (rest := both(rest, fact.claim)) == 0:
                    return True
                joined += 1
        premises = [*given, *self.near([case, *given], running)]
        tested = (form for condition in (case, *premises) for form in forms_of(condition))
        if len(premises) <= _MOST_JOINED and all(form.kind == "symbol" for form in tested):
            return both(case, *premises) == 0  # no two forms are related, so this is exact
        if can_hold([case, *premises]):
            self._open += 1
            if self._open > _MOST_OPEN + len(self.all):
                raise Undecided("the proof has too many cases")
            return False
        self._questions += 1
        if self._questions > _MOST_QUESTIONS:
            raise Undecided(f"the proof needs more than {_MOST_QUESTIONS:,} questions to Z3")
        return self.smt.refutes([case, *premises])

    def near(self, terms: Sequence[Term], running: int) -> list[Term]:
        """The facts that share unknowns with the terms, or with such facts. Nearest first."""
        seen: set[Expr] = set()
        found: dict[Fact, bool] = {}
        case, wanted, kept = terms[0], _unknowns(terms, seen), list[Term]()
        for unknown in wanted:
            for fact in self._about.get(unknown, ()):
                if fact not in found:
                    found[fact] = not fact.finished & running and both(case, fact.guard) != 0
                    if found[fact]:
                        kept.append(fact.term)
                        wanted += _unknowns([fact.term], seen)
                        if len(kept) == _MOST_FACTS:
                            return kept
        return kept


def _unknowns(terms: Sequence[Term], seen: set[Expr]) -> list[Expr]:
    return [term for term in subterms(terms, seen) if term.kind in ("symbol", "apply")]
