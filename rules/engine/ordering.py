"""In which order the literals of a body can be matched: tests first, then the narrowest join."""

from __future__ import annotations

from collections.abc import Iterator, Set
from functools import cached_property

from insitu.rules.engine.syntax import (
    MIRRORED,
    Aggregate,
    Atom,
    Comparison,
    Literal,
    Operation,
    Range,
    Term,
    Variable,
    subterms,
    variables,
)
from insitu.rules.engine.terms import can_match


class Agenda:
    """The literals that are left, and the variables that have values by then."""

    def __init__(
        self, literals: tuple[Literal, ...], bound: Set[str], wide: Set[str] = frozenset()
    ) -> None:
        """A relation is `wide` if it has too many rows to begin with where another would do."""
        self.literals, self.bound, self._wide = literals, frozenset(bound), wide

    @cached_property
    def options(self) -> list[tuple[Literal, Agenda]]:
        """What may come next, with what is left after it. Nothing, if a variable is unbound."""
        return [(literal, self.without(literal)) for literal in self._ready()]

    def without(self, literal: Literal) -> Agenda:
        rest = tuple([each for each in self.literals if each is not literal])
        return Agenda(rest, self.bound | variables(*literal.terms), self._wide)

    @cached_property
    def safe_part(self) -> Agenda:
        """The literals that compute nothing, and can be matched without those that do."""
        plain = tuple([each for each in self.literals if not computes(each)])
        stuck = Agenda(plain, self.bound).end.literals
        return Agenda(tuple([each for each in plain if each not in stuck]), self.bound, self._wide)

    @property
    def end(self) -> Agenda:
        agenda = self
        while agenda.options:
            agenda = agenda.options[0][1]
        return agenda

    def _ready(self) -> list[Literal]:
        if direct := [each for each in self.literals if self._needs_no_search(each)]:
            return [min(direct, key=lambda each: (computes(each), isinstance(each, Atom)))]
        atoms = [each for each in self.literals if isinstance(each, Atom) and not each.is_negated]
        if keyed := [atom for atom in atoms if any(map(self._is_known, atom.terms))]:
            return [*keyed]
        if atoms:
            return [min(atoms, key=lambda atom: atom.name in self._wide)]
        ranges = [each for each in self.literals if isinstance(each, Range)]
        ranges += self._implied_ranges()
        limited = [each for each in ranges if variables(*each.terms[1:]) <= self.bound]
        return [*limited[:1]]

    def _is_known(self, term: Term) -> bool:
        return variables(term) <= self.bound

    def _needs_no_search(self, literal: Literal) -> bool:
        unknown = [term for term in literal.terms if not self._is_known(term)]
        if isinstance(literal, Aggregate):
            if not literal.shared <= self.bound:
                return False
            may_assign = not literal.is_negated and all(
                sign == "=" or term not in unknown
                for sign, term in zip(literal.signs, literal.terms, strict=True)
            )
        else:
            may_assign = isinstance(literal, Comparison) and literal.sign == "="
        return not unknown or (
            may_assign and len(unknown) == 1 and can_match(unknown[0], self.bound)
        )

    def _implied_ranges(self) -> Iterator[Range]:
        """As in clingo, `0 < X, X < 9` gives X each number between."""
        orders = []
        for each in self.literals:
            if isinstance(each, Comparison) and each.sign not in ("=", "!="):
                left, right = each.terms
                orders += [(left, each.sign, right), (right, MIRRORED[each.sign], left)]

        def limit(name: str, direction: str, seen: frozenset[str]) -> Term | None:
            for left, sign, right in orders:
                if isinstance(left, Variable) and left.name == name and sign[0] == direction:
                    if self._is_known(right):
                        return right
                    if not isinstance(right, Variable) or right.name in seen:
                        continue
                    if found := limit(right.name, direction, seen | {name}):
                        return found
            return None

        for left, _, _ in orders:
            if isinstance(left, Variable) and not self._is_known(left):
                low, high = (limit(left.name, direction, frozenset()) for direction in "><")
                if low and high:
                    yield Range((left, low, high))


def computes(literal: Literal) -> bool:
    terms = subterms(*literal.terms)
    return isinstance(literal, Aggregate) or any(isinstance(term, Operation) for term in terms)


def unbound(terms: tuple[Term, ...], body: tuple[Literal, ...], given: Set[str]) -> Variable | None:
    """A variable of a body, or of the terms that it is to give values, that it leaves without."""
    end = Agenda(body, given).end
    for term in subterms(*terms, *(term for each in end.literals for term in each.terms)):
        if isinstance(term, Variable) and variables(term) - end.bound:
            return term
    for literal in body:
        for element in literal.elements if isinstance(literal, Aggregate) else ():
            if found := unbound(element.terms, element.body, end.bound):
                return found
    return None
