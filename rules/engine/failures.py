"""Why a fact does not hold: the premises that fail in the rules that could derive it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from insitu.rules.engine.evaluator import head_binding
from insitu.rules.engine.joins import Joins
from insitu.rules.engine.ordering import Agenda
from insitu.rules.engine.syntax import Atom, Literal, Rule, Signature, Variable, variables
from insitu.rules.engine.tables import Key
from insitu.rules.engine.terms import Binding, NoResult

_MOST_TRIES = 10_000  # partial matches of one rule, of which the longest is told


class Failure(Struct, frozen=True):
    rule: Rule
    premise: Literal
    binding: Binding  # under which the premises before it hold


def failures(
    relation: Signature,
    key: Key,
    rules: Mapping[Signature, Sequence[Rule]],
    joins: Joins,
    *,
    levels: int,
    only_closest: bool = False,
) -> list[Failure]:
    """Level by level. With `only_closest`, of a relation's rules only those that get furthest."""
    found: list[Failure] = []
    level, seen = [(relation, key)], {(relation, key)}
    for _ in range(levels):
        start = len(found)
        for signature, wanted in level:
            attempts = [
                _attempt(rule, binding, joins)
                for rule in rules.get(signature, ())
                if (binding := head_binding(rule, wanted)) is not None
            ]
            furthest = max((met for met, _ in attempts), default=0) if only_closest else 0
            found += (each for met, failed in attempts if met >= furthest for each in failed)
        level = []
        for failure in found[start:]:
            if isinstance(atom := failure.premise, Atom) and not atom.is_negated:
                asked = atom.signature, joins.key(atom, failure.binding)
                if asked not in seen and not joins.lookup(*asked):
                    seen.add(asked)
                    level.append(asked)
    return found


def _attempt(rule: Rule, binding: Binding, joins: Joins) -> tuple[int, list[Failure]]:
    """How many atoms can be matched, and the premises that fail then."""
    pending = [(0, Agenda(rule.body, binding.keys()), binding)]
    closest: tuple[int, Agenda, Binding] | None = None
    for _ in range(_MOST_TRIES):
        if not pending:
            break
        met, agenda, binding = state = pending.pop()
        for literal, rest in agenda.options[:1]:
            with suppress(NoResult):
                matches = joins.of(literal, binding, rule.place)
                now = met + isinstance(literal, Atom)
                pending += ((now, rest, each) for each, _ in reversed(matches))
                if not matches and (not closest or met > closest[0]):
                    closest = state
    if not closest:
        return 0, []
    met, agenda, binding = closest
    return met, [Failure(rule, each, binding) for each in _failing(rule, agenda, binding, joins)]


def _failing(rule: Rule, agenda: Agenda, binding: Binding, joins: Joins) -> Iterator[Literal]:
    """The next premise, and each later one that fails whatever that would have bound."""
    first, rest = agenda.options[0]
    yield first
    for literal in rest.literals:
        named = {name for name in variables(*literal.terms) if not name.startswith("_'")}
        is_ready = Agenda((literal,), binding.keys()).options and named <= binding.keys()
        is_vague = all(isinstance(t, Variable) and t.name not in named for t in literal.terms)
        with suppress(NoResult):
            if is_ready and not is_vague and not joins.of(literal, binding, rule.place):
                yield literal
