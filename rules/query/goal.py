"""Reads a question such as `live(A, L), alias(A, %b)`. Its text never reaches clingo."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from msgspec import Struct

from insitu.rules.query.source import Named

_WORD = r'"(?:[^"\\]|\\.)*"|[^\s,()"<>=!]+'
_TERM = rf"\s*({_WORD})\s*"
_ATOM = re.compile(
    rf"\s*(not\s+)?([a-z_][\w']*)\s*(?:\((\s*|{_TERM}(?:,{_TERM})*)\))?\s*(,|\.?\s*$)"
)
_TEST = re.compile(rf"{_TERM}(<=|>=|!=|=|<|>){_TERM}(,|$)")
_VALUE = re.compile(r"(%[^:]+)(?::(\d{1,9}))?")
_MOST_PARTS = 100


class QueryError(ValueError):
    """The question is at fault, and not the program."""


class Unknown(Struct, frozen=True):
    name: str

    def __str__(self) -> str:
        return self.name


class Spelled(Struct, frozen=True):
    """An SSA name, and the line of its definition if that is given."""

    name: str
    line: int | None

    def names(self, value: Named) -> bool:
        return value.name == self.name and self.line in (None, value.line)

    def __str__(self) -> str:
        return self.name if self.line is None else f"{self.name}:{self.line}"


Pattern = Unknown | Spelled | int | str


class Goal(Struct, frozen=True):
    relation: str
    terms: tuple[Pattern, ...]  # those that are left out at the end are free
    is_negated: bool = False


class Test(Struct, frozen=True):
    sign: str
    terms: tuple[Pattern, Pattern]


def parse_question(text: str) -> list[Goal | Test]:
    parts = list(_parts(text))
    if len(parts) > _MOST_PARTS:
        raise QueryError(f"a question may have at most {_MOST_PARTS} parts")
    if not any(isinstance(part, Goal) for part in parts):
        raise QueryError(f"{text!r} asks of no relation")
    return parts


def _parts(text: str) -> Iterator[Goal | Test]:
    start, separator = 0, ","
    while separator == ",":
        if found := _ATOM.match(text, start):
            terms = tuple(map(_pattern, re.findall(_TERM, found[3] or "")))
            yield Goal(found[2], terms, bool(found[1]))
        elif found := _TEST.match(text.rstrip().removesuffix("."), start):
            yield Test(found[2], (_pattern(found[1]), _pattern(found[3])))
        else:
            raise QueryError(f"cannot read {text!r}: write a relation, or 'alias(%a, X)', say")
        start, separator = found.end(), found.groups()[-1]


def _pattern(text: str) -> Pattern:
    if text.startswith('"'):
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    if value := _VALUE.fullmatch(text):
        return Spelled(value[1], int(value[2]) if value[2] else None)
    if re.fullmatch(r"-?\d{1,80}", text):
        return int(text)
    return Unknown(text) if text[0].isupper() or text[0] == "_" else text


def unknown(kind: str, name: str, known: Iterable[str]) -> QueryError:
    listed = list(dict.fromkeys(known))
    near = get_close_matches(name, listed, n=5, cutoff=0.5)
    if near:
        return QueryError(f"unknown {kind} '{name}': did you mean {', '.join(near)}?")
    more = ", ..." * (len(listed) > 60)
    return QueryError(f"unknown {kind} '{name}': choose from {', '.join(listed[:60])}{more}")
