"""Finds the matches of a body."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from insitu.ir import InputError, Location
from insitu.rules.engine import aggregates
from insitu.rules.engine.conditions import NEVER, Body, Condition, Conditions
from insitu.rules.engine.ordering import Agenda
from insitu.rules.engine.syntax import (
    Aggregate,
    Atom,
    Comparison,
    Constant,
    Literal,
    Range,
    Row,
    Term,
    Variable,
    spelled,
)
from insitu.rules.engine.tables import Entry, Key, Lookup
from insitu.rules.engine.terms import Binding, Functions, NoResult, compares, match, value_of

Match = tuple[Binding, Body]  # with the conditions under which it is one


class TooManyMatches(InputError):
    """The joins have passed their limit."""


class Joins:
    """Each method takes the `place` of the rule, to blame it for too many matches."""

    def __init__(
        self,
        lookup: Lookup,
        conditions: Conditions,
        most_matches: int,
        wide: Set[str] = frozenset(),
        functions: Functions | None = None,
    ) -> None:
        self.lookup, self._conditions, self._functions = lookup, conditions, functions
        self._most_matches, self._matches, self._wide = most_matches, 0, wide
        self._agendas: dict[tuple[int, frozenset[str]], Agenda] = {}

    def agenda(self, body: tuple[Literal, ...], binding: Binding) -> Agenda:
        key = id(body), frozenset(binding)  # the agenda keeps the body alive
        if key not in self._agendas:
            self._agendas[key] = Agenda(body, key[1], self._wide)
        return self._agendas[key]

    def spend(self, matches: int, place: Location, advice: str = "") -> None:
        self._matches += matches
        if self._matches > self._most_matches:
            cause = f"the rules match more than {self._most_matches:,} times, the limit here"
            raise TooManyMatches(
                place, f"{cause}: {advice or 'join fewer relations, or narrow them'}"
            )

    def matches(
        self, agenda: Agenda, binding: Binding, place: Location, *, is_join: bool = False
    ) -> Iterator[Match]:
        """The first search of a body is free, and each further one counts towards the limit."""
        options = agenda.options
        if not options:
            yield binding, ()
            return
        literal, rest = options[0]
        if len(options) > 1:
            literal, rest = min(options, key=lambda option: self._size(option[0], binding))
        try:
            found = self.of(literal, binding, place)
        except NoResult:  # which is no mistake if the rest of the body rules the case out
            others = Agenda(rest.literals, agenda.bound).safe_part
            if any(self.matches(others, binding, place, is_join=True)):
                raise
            return
        if len(found) > 1 and is_join:
            self.spend(len(found), place)
        for each, conditions in found:
            for final, more in self.matches(rest, each, place, is_join=is_join or len(found) > 1):
                yield final, conditions + more

    def _size(self, literal: Literal, binding: Binding) -> int:
        assert isinstance(literal, Atom)
        return len(self.lookup(literal.signature, self.key(literal, binding)))

    def key(self, atom: Atom, binding: Binding) -> Key:
        key = []
        for term in atom.terms:
            if isinstance(term, Variable):
                key.append(binding.get(term.name))
            elif isinstance(term, Constant) or _is_ground(term, binding):
                key.append(value_of(term, binding))
            else:
                key.append(None)
        return tuple(key)

    def of(self, literal: Literal, binding: Binding, place: Location) -> list[Match]:
        """The matches of one literal that is ready."""
        if isinstance(literal, Atom):
            entries = self.lookup(literal.signature, self.key(literal, binding))
            found = matching(literal, entries, binding)
            if not literal.is_negated:
                return found
            holds = self._conditions.any_of(conditions for _, conditions in found)
            return _under(binding, self._conditions.negated(holds))
        if isinstance(literal, Comparison):
            return self._compared(literal, binding)
        if isinstance(literal, Range):
            return self._numbers(literal, binding, place)
        return self._aggregated(literal, binding, place)

    def _compared(self, comparison: Comparison, binding: Binding) -> list[Match]:
        left, right = comparison.terms
        for pattern, known in ((left, right), (right, left)) if comparison.sign == "=" else ():
            if not _is_ground(pattern, binding):
                value, extended = value_of(known, binding, self._functions), dict(binding)
                return (
                    [(extended, ())]
                    if value is not None and match(pattern, value, extended)
                    else []
                )
        values = [value_of(term, binding, self._functions) for term in comparison.terms]
        return [(binding, ())] if compares(values[0], comparison.sign, values[1]) else []

    def _numbers(self, interval: Range, binding: Binding, place: Location) -> list[Match]:
        number, *ends = interval.terms
        assert isinstance(number, Variable)
        low, high = (value_of(end, binding) for end in ends)
        if not (isinstance(low, int) and isinstance(high, int)):
            raise NoResult(number.place, f"{spelled(low)}..{spelled(high)} needs numbers")
        if number.name in binding:
            value = binding[number.name]
            return [(binding, ())] if isinstance(value, int) and low <= value <= high else []
        self.spend(max(high - low + 1, 0), place)
        return [(binding | {number.name: each}, ()) for each in range(low, high + 1)]

    def _aggregated(self, aggregate: Aggregate, binding: Binding, place: Location) -> list[Match]:
        conditions, ways = self._conditions, defaultdict[Row, list[Body]](list)
        shared = {name: binding[name] for name in aggregate.shared}
        for element in aggregate.elements:
            agenda = self.agenda(element.body, shared)
            for each, body in self.matches(agenda, shared, place, is_join=bool(shared)):
                ways[tuple([value_of(term, each) for term in element.terms])].append(body)
        elements = {row: conditions.any_of(bodies) for row, bodies in ways.items()}
        tests, result = [], None
        for sign, term in zip(aggregate.signs, aggregate.terms, strict=True):
            if _is_ground(term, binding):
                limit = value_of(term, binding)
                tests.append(aggregates.meets(aggregate, elements, sign, limit, conditions))
            else:
                result = term
        holds = conditions.any_of([tests])
        if result is None:
            return _under(binding, conditions.negated(holds) if aggregate.is_negated else holds)

        def spend(matches: int) -> None:
            advice = (
                f"compare the aggregate where it stands, as in '{aggregate.function} {{ ... }} > 9'"
            )
            self.spend(matches, aggregate.place, advice)

        found = []
        for value, condition in aggregates.results(aggregate, elements, conditions, spend).items():
            if match(result, value, extended := dict(binding)):
                found += _under(extended, conditions.any_of([(holds, condition)]))
        return found


def matching(atom: Atom, entries: Sequence[Entry], binding: Binding) -> list[Match]:
    found: list[Match] = []
    for row, condition in entries:
        extended = dict(binding)
        for term, value in zip(atom.terms, row, strict=True):
            if not match(term, value, extended):
                break
        else:
            found.append((extended, (condition,) if condition else ()))
    return found


def _under(binding: Binding, condition: Condition) -> list[Match]:
    return [] if condition == NEVER else [(binding, (condition,) if condition else ())]


def _is_ground(term: Term, binding: Binding) -> bool:
    if isinstance(term, Variable):
        return term.name in binding
    return isinstance(term, Constant) or all(_is_ground(each, binding) for each in term.terms)
