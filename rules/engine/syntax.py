"""Rules as records. A value is a number of any size, a string, or a word with its arguments."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from msgspec import Struct

from insitu.ir import Location

Signature = tuple[str, int]
Row = tuple[Hashable, ...]


class Word(NamedTuple):
    """Such as `large` or `pair(1, 2)`. A tuple is a word without a name."""

    name: str
    arguments: Row = ()

    def __str__(self) -> str:
        inner = ",".join(map(spelled, self.arguments))
        if self.name:
            return f"{self.name}({inner})" if inner else self.name
        return f"({inner},)" if len(self.arguments) == 1 else f"({inner})"


LEAST, GREATEST = Word("#inf"), Word("#sup")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """A string for clingo and Soufflé. What cannot be printed is spelled as in Python."""
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def spelled(value: Hashable) -> str:
    return quoted(value) if isinstance(value, str) else str(value)


class Variable(Struct, frozen=True, eq=False):
    """`_` stands only in a negated atom. Elsewhere each has a name that starts with `_'`."""

    name: str
    place: Location


class Constant(Struct, frozen=True, eq=False):
    value: Hashable
    place: Location


class Compound(Struct, frozen=True, eq=False):
    name: str
    terms: tuple[Term, ...]
    place: Location


class Operation(Struct, frozen=True, eq=False):
    form: str  # such as "{} + {}", or in insitu's own rules "@apart({},{},{})"
    terms: tuple[Term, ...]
    place: Location


Term = Variable | Constant | Compound | Operation


class Atom(Struct, frozen=True, eq=False):
    """Unless it is negated or a head, it holds no operation: a comparison beside it does."""

    name: str
    terms: tuple[Term, ...]
    place: Location
    is_negated: bool = False

    @property
    def signature(self) -> Signature:
        return self.name, len(self.terms)


class Comparison(Struct, frozen=True, eq=False):
    sign: str  # =, !=, <, <=, > or >=
    terms: tuple[Term, Term]


class Range(Struct, frozen=True, eq=False):
    terms: tuple[Term, Term, Term]  # a variable, and its least and greatest number


class Element(Struct, frozen=True, eq=False):
    terms: tuple[Term, ...]
    body: tuple[Literal, ...]


class Aggregate(Struct, frozen=True, eq=False):
    """It holds if its result has each of the signs to the term at the same position."""

    function: str  # #count, #sum, #sum+, #min or #max
    elements: tuple[Element, ...]
    signs: tuple[str, ...]
    terms: tuple[Term, ...]
    place: Location
    is_negated: bool = False
    shared: frozenset[str] = frozenset()  # the variables that its elements take from the rule


Literal = Atom | Comparison | Range | Aggregate
MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Rule(Struct, frozen=True, eq=False):
    head: Atom
    body: tuple[Literal, ...]
    text: str
    place: Location

    @property
    def atoms(self) -> list[Atom]:
        """Those of its body, within aggregates too."""
        return [each for each in within(self.body) if isinstance(each, Atom)]


def within(body: tuple[Literal, ...]) -> Iterator[Literal]:
    for literal in body:
        yield literal
        for element in literal.elements if isinstance(literal, Aggregate) else ():
            yield from within(element.body)


def subterms(*terms: Term) -> Iterator[Term]:
    for term in terms:
        yield term
        if isinstance(term, Compound | Operation):
            yield from subterms(*term.terms)


def variables(*terms: Term) -> set[str]:
    return {term.name for term in subterms(*terms) if isinstance(term, Variable)} - {"_"}
