"""The public relations: what queries, rule files, plans and exports see of a program and a plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from insitu.rules.engine.syntax import Atom, Rule, Signature, Variable, within

VERSION = 2  # a later one may add relations, and keeps the meaning of these
KINDS = (
    "inplace",
    "place",
    "overwrite",
    "fresh",
    "prefill",
    "preslice",
    "rowwise",
    "rejoin",
    "retype",
    "deliver",
)


class Sort(Enum):
    """A tensor that is an SSA value has the same number as either."""

    TENSOR = "a tensor"
    VALUE = "a value"
    STEP = "a step"
    LINE = "a line"
    NUMBER = "a number"
    TEXT = "a text"
    ANY = "any term"


class Column(NamedTuple):
    name: str
    sort: Sort


Columns = tuple[Column, ...]
OF_VALUES = Sort.TENSOR, Sort.VALUE
_TENSOR, _OTHER = Column("tensor", Sort.TENSOR), Column("other", Sort.TENSOR)
_VALUE, _OTHER_VALUE = Column("value", Sort.VALUE), Column("other", Sort.VALUE)
_STEP, _NEXT = Column("step", Sort.STEP), Column("next_step", Sort.STEP)
_TEXT, _KIND, _RULE, _OP = (Column(name, Sort.TEXT) for name in ("text", "kind", "rule", "op"))
_NUMBER, _LOOP, _USE, _JUMP = (Column(n, Sort.NUMBER) for n in ("number", "loop", "use", "jump"))
_LINE = Column("line", Sort.LINE)
_PLACE = Column("file", Sort.TEXT), Column("line", Sort.NUMBER), Column("column", Sort.NUMBER)

# A rule file cannot add to these. It may define any later one anew, as it could before that came.
FIRST_RELATIONS: Mapping[str, Columns] = {
    "version": (_NUMBER,),
    "tensor": (_TENSOR,),
    "name": (_TENSOR, _TEXT),
    "op": (_TENSOR, _TEXT),
    "function": (_TENSOR, _TEXT),
    "location": (_TENSOR, *_PLACE),
    "tensor_type": (_TENSOR, _TEXT),
    "bytes": (_TENSOR, _NUMBER),
    "space": (_TENSOR, _TEXT),
    "loop_depth": (_TENSOR, _NUMBER),
    "read_only": (_TENSOR,),
    "destination": (_TENSOR,),
    "base": (_TENSOR, _OTHER),
    "flows": (_TENSOR, _OTHER),
    "born": (_TENSOR, _STEP),
    "read": (_TENSOR, _STEP, _TEXT),
    "offered": (_TENSOR, _KIND),
    "move": (_TENSOR, _KIND),
    "allocated": (_TENSOR,),
    "copied": (_TENSOR, _OTHER),
    "refilled": (_TENSOR,),
    "written": (_TENSOR, _STEP),
    "stored_in": (_TENSOR, _OTHER),
    "shares": (_TENSOR, _OTHER),
}
RELATIONS: Mapping[str, Columns] = {
    "alias": (_VALUE, _OTHER_VALUE),
    "equivalent": (_VALUE, _OTHER_VALUE),
    "reads": (_VALUE, _LINE, _OP),
    "writes": (_VALUE, _LINE, _OP),
    "dominates": (_VALUE, _OTHER_VALUE),
    "live": (_VALUE, _LINE),
    "conflict": (_RULE, _VALUE, _OTHER_VALUE, _LINE, Column("other_use_line", Sort.LINE)),
    **FIRST_RELATIONS,
    "value": (_VALUE, _TEXT, _LINE),
    "immediately_dominates": (_VALUE, _OTHER_VALUE),
    "line": (_STEP, Column("source_line", Sort.LINE)),
    "entry": (_STEP,),
    "next": (_STEP, _NEXT),
    "repeats": (_STEP, _NEXT, _LOOP),
    "encloses": (_LOOP, _TENSOR),
    "parallel": (_LOOP,),
    "uses": (_USE, _STEP, _TENSOR),
    "jump": (_JUMP, _TENSOR, _OTHER),
    "lends": (_STEP, _TENSOR, _OTHER),
    "returns": (_STEP, _TENSOR, _OTHER),
    "separate": (_TENSOR, _OTHER),
    "computed": (_TENSOR,),
    "defined": (_TENSOR,),
    "needed": (_TENSOR,),
    "is_equivalent": (_TENSOR, _OTHER),
    "is_view": (_TENSOR, _OTHER),
    "stays": (_TENSOR,),
    "guarded": (_TENSOR, _RULE),
    "lent": (_TENSOR,),
}
# These need no plan, and no description of the ops' tensors beyond where they are.
OF_THE_SOURCE = frozenset({"value", "dominates", "immediately_dominates", "live"})
WIDE = frozenset({"alias", "equivalent", "dominates", "live"})  # may be quadratic in the program


def columns_of(rules: Sequence[Rule]) -> dict[Signature, Columns]:
    """Of every relation. A user's term has the sort of the one from which its rules take it."""
    found = {(name, len(columns)): columns for name, columns in RELATIONS.items()}
    own = {rule.head.signature: [Sort.ANY] * len(rule.head.terms) for rule in rules}
    sorts = {each: [column.sort for column in columns] for each, columns in found.items()} | own
    with_bodies, has_grown = [rule for rule in rules if rule.body], True
    while has_grown:
        has_grown = False
        for rule in with_bodies:
            known = {
                term.name: sort
                for atom in within(rule.body)
                if isinstance(atom, Atom)
                for term, sort in zip(atom.terms, sorts[atom.signature], strict=True)
                if isinstance(term, Variable) and sort is not Sort.ANY
            }
            head = own[rule.head.signature]
            for at, term in enumerate(rule.head.terms):
                if isinstance(term, Variable) and term.name in known and head[at] is Sort.ANY:
                    head[at], has_grown = known[term.name], True
    for signature, row in own.items():
        found[signature] = tuple(Column(f"term_{at}", sort) for at, sort in enumerate(row, 1))
    return found
