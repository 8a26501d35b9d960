"""The derivation of a row of a user's rules, from the public relations, which are given."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from insitu.ir import Location
from insitu.rules.engine.syntax import Aggregate, Atom, Literal, Row, Signature, spelled
from insitu.rules.engine.terms import Binding, pattern_of
from insitu.rules.query.derivation import Step
from insitu.rules.query.relations import OF_VALUES, Sort
from insitu.rules.query.vocabulary import Vocabulary

Fact = tuple[Signature, Row]


def own_derivation(vocabulary: Vocabulary, relation: Signature, row: Row) -> tuple[Step, ...]:
    """Each step comes after its premises, and the last is the fact itself."""
    numbers: dict[Fact, int] = {}
    steps: list[Step] = []
    pending = [(relation, row)]
    while pending:
        fact = pending[-1]
        rule, binding = vocabulary.evaluator.reasons.get(fact, (None, {}))
        grounds = dict(_grounds(vocabulary, rule.body, binding, rule.place)) if rule else {}
        premises = [each for each, is_negated in grounds.items() if not is_negated]
        if missing := [each for each in premises if each not in numbers]:
            pending += reversed(missing)
        elif pending.pop() not in numbers:
            place = next((at for _, at in _words(vocabulary, *fact) if at), None)
            step = Step(own_fact(vocabulary, *fact), place)
            if rule:
                where = f"{rule.place.file}:{rule.place.line}"
                absent = tuple(own_fact(vocabulary, *each) for each in grounds if grounds[each])
                earlier = tuple(numbers[each] for each in premises)
                step = Step(step.fact, place, rule.text, where, earlier, absent)
            steps.append(step)
            numbers[fact] = len(steps)
    return tuple(steps)


def _grounds(
    vocabulary: Vocabulary, body: Sequence[Literal], binding: Binding, place: Location
) -> Iterator[tuple[Fact, bool]]:
    """The atoms of a match and of its aggregates' elements, each with whether it is negated."""
    joins = vocabulary.evaluator.joins
    for literal in body:
        if isinstance(literal, Atom):
            row = tuple([pattern_of(term, binding) for term in literal.terms])
            yield (literal.signature, row), literal.is_negated
        for element in literal.elements if isinstance(literal, Aggregate) else ():
            for each, _ in joins.matches(joins.agenda(element.body, binding), binding, place):
                yield from _grounds(vocabulary, element.body, each, place)


def own_fact(vocabulary: Vocabulary, relation: Signature, row: Sequence[Hashable]) -> str:
    terms = ", ".join(text for text, _ in _words(vocabulary, relation, row))
    return f"{relation[0]}({terms})" if terms else relation[0]


def _words(
    vocabulary: Vocabulary, relation: Signature, row: Sequence[Hashable]
) -> Iterator[tuple[str, Location | None]]:
    source = vocabulary.source
    for term, (_, sort) in zip(row, vocabulary.columns[relation], strict=True):
        if not isinstance(term, int):
            yield spelled(term), None
        elif sort in OF_VALUES and (term in source.by_number or source.node(term)):
            yield source.value_words(term)
        else:
            yield source.step_words(term) if sort is Sort.STEP else (str(term), None)
