"""Reads a question such as `alias(%a, X)`. Its text never reaches the Datalog engine."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from insitu.rules.query.source import Named, Term

_TERM = r'\s*("(?:[^"\\]|\\.)*"|[^\s,()"]+)\s*'
_GOAL = re.compile(rf"\s*([a-z_][\w']*)\s*(?:\((\s*|{_TERM}(?:,{_TERM})*)\))?\s*\.?\s*")
_VALUE = re.compile(r"(%[^:]+)(?::(\d{1,9}))?")


class QueryError(ValueError):
    """The question is at fault, and not the program."""


@dataclass(frozen=True, slots=True)
class Variable:
    name: str


@dataclass(frozen=True, slots=True)
class Spelled:
    """An SSA name, and the line of its definition if that is given."""

    name: str
    line: int | None

    def names(self, value: Term) -> bool:
        is_named = isinstance(value, Named) and value.name == self.name
        return is_named and isinstance(value, Named) and self.line in (None, value.line)

    def __str__(self) -> str:
        return self.name if self.line is None else f"{self.name}:{self.line}"


Pattern = Variable | Spelled | int | str


@dataclass(frozen=True, slots=True)
class Goal:
    relation: str
    terms: tuple[Pattern, ...]  # those that are left out at the end are free

    @staticmethod
    def parse(text: str) -> Goal:
        found = _GOAL.fullmatch(text)
        if not found:
            raise QueryError(f"cannot read {text!r}: write a relation, or 'alias(%a, X)', say")
        return Goal(found[1], tuple(map(_pattern, re.findall(_TERM, found[2] or ""))))

    def matches(self, row: Sequence[Term]) -> bool:
        bound: dict[str, Term] = {}
        for pattern, term in zip(self.terms, row, strict=False):
            if isinstance(pattern, Variable):
                is_met = pattern.name == "_" or bound.setdefault(pattern.name, term) == term
            else:
                is_met = pattern.names(term) if isinstance(pattern, Spelled) else pattern == term
            if not is_met:
                return False
        return True


def _pattern(text: str) -> Pattern:
    if text.startswith('"'):
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    if value := _VALUE.fullmatch(text):
        return Spelled(value[1], int(value[2]) if value[2] else None)
    if re.fullmatch(r"-?\d{1,30}", text):
        return int(text)
    return Variable(text) if text[0].isupper() or text[0] == "_" else text


def unknown(kind: str, name: str, known: Iterable[str]) -> QueryError:
    listed = list(dict.fromkeys(known))
    near = get_close_matches(name, listed, n=5, cutoff=0.5)
    if near:
        return QueryError(f"unknown {kind} '{name}': did you mean {', '.join(near)}?")
    more = ", ..." * (len(listed) > 40)
    return QueryError(f"unknown {kind} '{name}': choose from {', '.join(listed[:40])}{more}")
