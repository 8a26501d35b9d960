"""The public relations as text for clingo or Soufflé."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from insitu.rules.engine.syntax import spelled
from insitu.rules.query.relations import RELATIONS, Sort
from insitu.rules.query.vocabulary import Vocabulary

_LARGEST = (1 << 31) - 1  # that clingo and Soufflé can hold
# As facts, it would be quadratic in every program.
_DOMINATES = (
    "dominates(A, B) :- immediately_dominates(A, B).",
    "dominates(A, C) :- dominates(A, B), immediately_dominates(B, C).",
)


def exported(
    vocabulary: Vocabulary, names: Sequence[str] | None, *, for_souffle: bool
) -> Iterator[str]:
    wanted = set(RELATIONS if names is None else names)
    if "dominates" in wanted:
        wanted.add("immediately_dominates")
    for name in filter(wanted.__contains__, RELATIONS):
        columns = RELATIONS[name]
        if for_souffle:
            typed = (f"{c}: {'symbol' if sort is Sort.TEXT else 'number'}" for c, sort in columns)
            yield f".decl {name}({', '.join(typed)})"
        else:
            yield f"#defined {name}/{len(columns)}."
        if name == "dominates":
            yield from _DOMINATES
        else:
            for row in sorted(vocabulary.all_rows((name, len(columns)))):
                yield f"{name}({','.join(map(_term, row))})."


def _term(value: Hashable) -> str:
    return spelled(min(value, _LARGEST) if isinstance(value, int) else value)
