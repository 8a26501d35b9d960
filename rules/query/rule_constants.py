"""Finds the constants in users' rules that stand for nothing.

The `limit` of `B > limit` is a word, which is above every number, so the rule would never hold.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from insitu.ir import InputError
from insitu.rules.engine.syntax import (
    GREATEST,
    LEAST,
    Aggregate,
    Atom,
    Comparison,
    Constant,
    Literal,
    Operation,
    Range,
    Rule,
    Signature,
    Term,
    Variable,
    Word,
    subterms,
    within,
)
from insitu.rules.query.relations import RELATIONS, Sort

# What a term may stand for: each word apart, and these.
Sorts = set[str]
_NUMBER, _TEXT, _COMPOUND, _ANY = "a number", "a string", "a compound term", "any term"
_NO_WORDS = {_NUMBER, _TEXT, _COMPOUND, _ANY}


def is_word(term: Term) -> bool:
    """True for a constant such as `large`."""
    if not isinstance(term, Constant) or not isinstance(term.value, Word):
        return False
    return not term.value.arguments and term.value not in (LEAST, GREATEST, Word(""))


def check_constants(rules: Sequence[Rule]) -> None:
    """Raises InputError where a word meets only what it can never equal or be ordered with."""
    columns = _columns(rules)
    for rule in rules:
        known = _variables(rule, columns)
        for literal in within(rule.body):
            for term, others in _meetings(literal, known, columns):
                _check_meeting(term, _sorts(term, known), others)
        terms = (term for literal in (rule.head, *within(rule.body)) for term in literal.terms)
        for part in subterms(*terms):
            for operand in part.terms if isinstance(part, Operation) else ():
                _check_meeting(operand, _sorts(operand, known), {_NUMBER})


def _meetings(
    literal: Literal, known: dict[str, Sorts], columns: dict[tuple[Signature, int], Sorts]
) -> list[tuple[Term, Sorts]]:
    if isinstance(literal, Atom):
        words = (each for each in enumerate(literal.terms) if is_word(each[1]))
        return [(term, columns[literal.signature, at]) for at, term in words]
    if isinstance(literal, Range):
        return [(term, {_NUMBER}) for term in literal.terms[1:]]
    if isinstance(literal, Aggregate):
        return [(term, _results(literal, known)) for term in literal.terms]
    left, right = literal.terms
    found = [(left, _sorts(right, known)), (right, _sorts(left, known))]
    is_equality = literal.sign in ("=", "!=")
    return [each for each in found if is_equality or each[1] <= _NO_WORDS]  # words have an order


def _check_meeting(term: Term, sorts: Sorts, others: Sorts) -> None:
    if not sorts or sorts & _NO_WORDS or not others or _ANY in others or sorts & others:
        return
    word = min(sorts)
    if others == {_NUMBER}:
        hint = f"write its number, or state one in a fact such as {word}(250)"
    elif others == {_TEXT}:
        hint = f'a string goes here, such as "{word}"'
    elif is_word(term):
        hint = f"only {', '.join(sorted(others))} can stand here"
    else:
        return  # the word that is missing is the other side's
    raise InputError(term.place, f"'{word}' is an undefined constant: {hint}")


def _columns(rules: Sequence[Rule]) -> dict[tuple[Signature, int], Sorts]:
    columns: defaultdict[tuple[Signature, int], Sorts] = defaultdict(set)
    own = {rule.head.signature for rule in rules}
    for name, public in RELATIONS.items():
        for at, column in enumerate(public) if (name, len(public)) not in own else ():
            columns[(name, len(public)), at] = {_TEXT if column.sort is Sort.TEXT else _NUMBER}
    pending = list(rules)
    while pending:
        before = sum(map(len, columns.values()))
        for rule in pending:
            known = _variables(rule, columns)
            for at, term in enumerate(rule.head.terms):
                columns[rule.head.signature, at] |= _sorts(term, known)
        has_grown = sum(map(len, columns.values())) > before
        pending = [rule for rule in pending if has_grown and rule.body]
    return columns


def _variables(rule: Rule, columns: dict[tuple[Signature, int], Sorts]) -> dict[str, Sorts]:
    """Of those that are a whole argument of an atom, or are given a value."""
    known: dict[str, Sorts] = {}
    for atom in rule.atoms:
        for at, term in enumerate(atom.terms):
            if isinstance(term, Variable) and not atom.is_negated:
                known.setdefault(term.name, set()).update(columns[atom.signature, at])
    for literal in within(rule.body):
        if isinstance(literal, Range) and isinstance(number := literal.terms[0], Variable):
            known.setdefault(number.name, {_NUMBER})
    for literal in within(rule.body):
        if isinstance(literal, Comparison) and literal.sign == "=":
            for term, other in literal.terms, literal.terms[::-1]:
                if isinstance(term, Variable):
                    known.setdefault(term.name, _sorts(other, known))
        elif isinstance(literal, Aggregate):
            for sign, term in zip(literal.signs, literal.terms, strict=True):
                if sign == "=" and isinstance(term, Variable):
                    known.setdefault(term.name, _results(literal, known))
    return known


def _results(aggregate: Aggregate, known: dict[str, Sorts]) -> Sorts:
    if aggregate.function not in ("#min", "#max"):
        return {_NUMBER}
    firsts = (term for element in aggregate.elements for term in element.terms[:1])
    return {sort for term in firsts for sort in _sorts(term, known)}


def _sorts(term: Term, known: dict[str, Sorts]) -> Sorts:
    if isinstance(term, Variable):
        return known.get(term.name, {_ANY})
    if isinstance(term, Operation):
        return {_NUMBER}
    if not isinstance(term, Constant):
        return {_COMPOUND}
    if is_word(term):
        return {str(term.value)}
    if isinstance(term.value, Word):
        return {_COMPOUND}
    return {_TEXT if isinstance(term.value, str) else _NUMBER}
