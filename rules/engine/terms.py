"""What terms come to: exact arithmetic, clingo's order of values, and matching."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping, Set
from contextlib import suppress
from typing import Any

from insitu.ir import InputError
from insitu.rules.engine.syntax import (
    GREATEST,
    LEAST,
    Compound,
    Constant,
    Operation,
    Term,
    Variable,
    Word,
    spelled,
    variables,
)

Binding = dict[str, Hashable]
Functions = Mapping[str, Callable[..., Hashable]]  # by form. One that has no result gives None
MOST_BITS = 256


class NoResult(InputError):
    """Arithmetic that has none."""


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _power(a: int, b: int) -> int:
    if b < 0:
        return 0 // a  # as clingo has it
    return int(a ** (b if abs(a) < 2 else min(b, MOST_BITS)))  # that many factors are too many


OPERATIONS: dict[str, Callable[..., int]] = {
    "-{}": operator.neg,
    "~{}": operator.invert,
    "|{}|": abs,
    "{} ^ {}": operator.xor,
    "{} ? {}": operator.or_,
    "{} & {}": operator.and_,
    "{} + {}": operator.add,
    "{} - {}": operator.sub,
    "{} * {}": operator.mul,
    "{} / {}": _quotient,
    "{} \\ {}": lambda a, b: a - b * _quotient(a, b),
    "{} ** {}": _power,
}
_SOLVABLE = ("-{}", "{} + {}", "{} - {}", "{} * {}")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def value_of(term: Term, binding: Binding, functions: Functions | None = None) -> Hashable:
    """Raises NoResult."""
    if isinstance(term, Variable):
        return binding[term.name]
    if isinstance(term, Constant):
        return term.value
    operands = tuple([value_of(each, binding, functions) for each in term.terms])
    if isinstance(term, Compound):
        return Word(term.name, operands)
    if functions and term.form in functions:
        return functions[term.form](*operands)
    cause = "needs numbers"
    if all(isinstance(each, int) for each in operands):
        try:
            result = OPERATIONS[term.form](*operands)
            if result.bit_length() <= MOST_BITS:
                return result
            cause = f"leaves the {MOST_BITS} bits that a rule's numbers have"
        except ZeroDivisionError:
            cause = "divides by zero"
    raise NoResult(term.place, f"{term.form.format(*map(spelled, operands))} {cause}")


def rank(value: Hashable) -> tuple[Any, ...]:
    """Sorts values as clingo does: numbers, plain words, strings, and words with arguments."""
    if isinstance(value, int):
        return 1, value
    if not isinstance(value, Word):
        return (3, value) if isinstance(value, str) else (5, value)
    if value in (LEAST, GREATEST):
        return (0,) if value == LEAST else (6,)
    if not value.arguments:
        return 2, value.name
    return 4, len(value.arguments), value.name, tuple(map(rank, value.arguments))


def compares(left: Hashable, sign: str, right: Hashable) -> bool:
    if sign in ("=", "!="):
        return (left == right) == (sign == "=")
    return bool(_ORDERS[sign](rank(left), rank(right)))


def can_match(term: Term, bound: Set[str]) -> bool:
    """True if a value for the term gives one to each of its variables, as it does in `S + 1`."""
    if isinstance(term, Compound):
        return all(can_match(each, bound) for each in term.terms)
    if not isinstance(term, Operation) or variables(term) <= bound:
        return True
    unknown = [each for each in term.terms if not variables(each) <= bound]
    factors = (each for each in term.terms if each not in unknown and term.form == "{} * {}")
    is_linear = all(isinstance(each, Constant) and each.value != 0 for each in factors)
    if term.form not in _SOLVABLE or len(unknown) > 1 or not is_linear:
        return False
    return can_match(unknown[0], bound)


def match(term: Term, value: Hashable, binding: Binding) -> bool:
    """Adds to the binding, even where it fails."""
    if isinstance(term, Variable):
        return term.name == "_" or binding.setdefault(term.name, value) == value
    if isinstance(term, Compound):
        if not isinstance(value, Word) or value.name != term.name:
            return False
        pairs = zip(term.terms, value.arguments, strict=True)
        return len(term.terms) == len(value.arguments) and all(match(*p, binding) for p in pairs)
    if isinstance(term, Constant) or variables(term) <= binding.keys():
        return value_of(term, binding) == value
    return isinstance(value, int) and _solve(term, value, binding)


def _solve(term: Operation, result: int, binding: Binding) -> bool:
    if term.form == "-{}":
        return match(term.terms[0], -result, binding)
    left, right = term.terms
    known, unknown = (left, right) if variables(left) <= binding.keys() else (right, left)
    number = value_of(known, binding)
    if not isinstance(number, int):
        return False
    if term.form == "{} * {}":
        return result % number == 0 and match(unknown, result // number, binding)
    if term.form == "{} + {}":
        return match(unknown, result - number, binding)
    return match(unknown, number - result if known is left else result + number, binding)


def pattern_of(term: Term, binding: Binding) -> Hashable:
    """The value of a term, with a word for each variable or operation that has none yet."""
    if isinstance(term, Variable):
        return binding.get(term.name, Word("_" if term.name.startswith("_'") else term.name))
    if isinstance(term, Constant):
        return term.value
    parts = tuple([pattern_of(each, binding) for each in term.terms])
    if isinstance(term, Compound):
        return Word(term.name, parts)
    if term.form in OPERATIONS:
        if variables(term) <= binding.keys():
            with suppress(NoResult):
                return value_of(term, binding)
        return Word(term.form.format(*map(spelled, parts)))
    return Word(term.form.partition("(")[0], parts)
