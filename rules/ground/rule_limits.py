"""What users' rules call as they are ground: exact arithmetic, and a count of the work.

clingo lets a number wrap round, drops a rule that divides by zero, and grounds until memory ends.
`rule_guards` puts in the calls.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from clingo import Function, Number, String, Symbol, SymbolType

from insitu.ir import InputError, Location

LARGEST = (1 << 31) - 1  # that clingo and Soufflé can hold
FAULT = "__fault"  # with its cause, it stands for a result that does not exist
MOST_MATCHES, MATCHES_PER_TENSOR = 1_000_000, 100
_TRUE = Number(1)


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _power(a: int, b: int) -> int:
    if b < 0:
        return 0 // a  # as clingo has it
    return int(a ** (b if abs(a) < 2 else min(b, 32)))  # 32 factors are too many already


_OPERATIONS: dict[str, Callable[..., int]] = {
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


def exact(form: Symbol, *operands: Symbol) -> Symbol:
    """The result of an operation such as "{} + {}", or the first fault on the way to it."""
    for operand in operands:
        if operand.type != SymbolType.Number:
            return operand if operand.match(FAULT, 1) else _fault(form, operands, "needs numbers")
    try:
        result = _OPERATIONS[form.string](*(operand.number for operand in operands))
    except ZeroDivisionError:
        return _fault(form, operands, "divides by zero")
    if not -LARGEST - 1 <= result <= LARGEST:
        return _fault(form, operands, "leaves the 32 bits that a rule's numbers have")
    return Number(result)


def _fault(form: Symbol, operands: tuple[Symbol, ...], cause: str) -> Symbol:
    return Function(FAULT, [String(f"{form.string.format(*operands)} {cause}")])


class RuleLimits:
    """For one grounding. A `place` is a tuple of a file, a line and a column."""

    exact = staticmethod(exact)

    def __init__(self, tensors: int) -> None:
        self._matches, self._most_matches = 0, MOST_MATCHES + MATCHES_PER_TENSOR * tensors

    def count_match(self, place: Symbol, *_: Symbol) -> Symbol:
        self._matches += 1
        if self._matches > self._most_matches:
            cause = f"the rules match more than {self._most_matches:,} times, the limit here"
            self.refuse(place, String(f"{cause}: join fewer relations, or narrow them"))
        return _TRUE

    def refuse(self, place: Symbol, cause: Symbol) -> NoReturn:
        file, line, column = place.arguments
        raise _Refusal(InputError(Location(file.string, line.number, column.number), cause.string))


class _Refusal(InputError):
    """clingo passes an exception on by calling its class with it, as the only argument."""

    def __init__(self, error: InputError) -> None:
        super().__init__(error.location, error.cause)

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args
