"""Answers a question: one relation with some of its terms, or a conjunction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import count, product

from msgspec import Struct
from msgspec.structs import replace

from insitu.ir import Location
from insitu.rules.engine.conditions import Conditions
from insitu.rules.engine.evaluator import MATCHES_PER_TENSOR, MOST_MATCHES
from insitu.rules.engine.joins import Joins, TooManyMatches
from insitu.rules.engine.ordering import unbound
from insitu.rules.engine.syntax import (
    Atom,
    Comparison,
    Constant,
    Literal,
    Row,
    Rule,
    Signature,
    Term,
    Variable,
)
from insitu.rules.engine.tables import Entry, Key, Table
from insitu.rules.engine.terms import Binding, value_of
from insitu.rules.query.derivation import Reason, Step
from insitu.rules.query.goal import Goal, Pattern, QueryError, Spelled, Test, Unknown, unknown
from insitu.rules.query.meaning import check_goal, check_test, values_named
from insitu.rules.query.relations import OF_THE_SOURCE, WIDE, Column, Columns, Sort, columns_of
from insitu.rules.query.source import Named
from insitu.rules.query.spoken import CONFLICT, Spoken
from insitu.rules.query.vocabulary import Vocabulary
from insitu.rules.query.why import derivations
from insitu.rules.query.why_not import reasons

_HERE = Location("<question>")
_AS_SPOKEN = {Sort.TENSOR: Sort.VALUE, Sort.STEP: Sort.LINE}


class Found(Struct, frozen=True):
    terms: Row
    why: tuple[Step, ...] = ()


class Question:
    """Raises QueryError for one that has no meaning, as soon as that shows."""

    def __init__(
        self, parts: Sequence[Goal | Test], rules: Sequence[Rule], conflicts: Collection[str]
    ) -> None:
        """`conflicts` are the names of insitu's own."""
        self._columns = {
            k: v for k, v in columns_of(rules).items() if k[0] != "conflict" or k == CONFLICT
        }
        self._own = {rule.head.signature for rule in rules}
        stated = (rule.head.terms[0] for rule in rules if rule.head.name == "conflict")
        self._conflicts = [*conflicts, *(str(value_of(name, {})) for name in stated)]
        self._goals = [(part, self._relation(part)) for part in parts if isinstance(part, Goal)]
        self._tests = [part for part in parts if isinstance(part, Test)]
        self._sorts = self._sorts_of_unknowns()
        first, relation = self._goals[0]
        self.is_single = len(parts) == 1 and not first.is_negated
        self.relation = first.relation if self.is_single else "conjunction"
        named = tuple(Column(name, sort) for name, sort in self._sorts.items())
        self.columns: Columns = named or (Column("holds", Sort.TEXT),)
        if self.is_single:
            self.columns = tuple(map(_as_spoken, self._columns[relation]))

    @property
    def needs_plan(self) -> bool:
        return any(each in self._own or each[0] not in OF_THE_SOURCE for _, each in self._goals)

    def _relation(self, goal: Goal) -> Signature:
        """A user's relation goes before a public one of its name."""
        named = [each for each in self._columns if each[0] == goal.relation]
        named.sort(key=lambda each: each not in self._own)
        if not named:
            raise unknown("relation", goal.relation, (name for name, _ in self._columns))
        fitting = [each for each in named if each[1] >= len(goal.terms)]
        if not fitting:
            names = ", ".join(_as_spoken(column).name for column in self._columns[named[0]])
            raise QueryError(f"too many terms: the relation is {goal.relation}({names})")
        return next((each for each in fitting if each[1] == len(goal.terms)), fitting[0])

    def _sorts_of_unknowns(self) -> dict[str, Sort]:
        sorts: dict[str, Sort] = {}
        for goal, relation in self._goals:
            for term, column in zip(goal.terms, self._columns[relation], strict=False):
                if isinstance(term, Unknown) and term.name != "_":
                    old, new = sorts.get(term.name, Sort.ANY), _as_spoken(column).sort
                    if (
                        Sort.ANY not in (old, new)
                        and old != new
                        and {old, new} != {Sort.LINE, Sort.NUMBER}
                    ):
                        raise QueryError(f"{term} cannot be both {old.value} and {new.value}")
                    sorts[term.name] = new if old is Sort.ANY else old
        return sorts

    def _check(self, vocabulary: Vocabulary) -> None:
        for goal, relation in self._goals:
            columns = self._columns[relation]
            check_goal(goal, columns, vocabulary, self._conflicts, is_own=relation in self._own)
        for test in self._tests:
            check_test(test, self._sorts, vocabulary.source)

    def answers(self, vocabulary: Vocabulary, *, why: bool) -> list[Found]:
        self._check(vocabulary)
        spoken, body = Spoken(vocabulary), _Body(vocabulary)
        atoms = [body.atom(goal, relation) for goal, relation in self._goals]
        tests = [
            Comparison(t.sign, (body.term(t.terms[0]), body.term(t.terms[1]))) for t in self._tests
        ]
        literals: tuple[Literal, ...] = (*body.choices, *atoms, *tests)
        shown: Sequence[Term] = [Variable(name, _HERE) for name in self._sorts]
        shown = atoms[0].terms if self.is_single else shown or [Constant("yes", _HERE)]
        if free := unbound(tuple(shown), literals, set()):
            raise QueryError(f"{free.name} is bound by no relation that is not negated")

        def lookup(relation: Signature, key: Key) -> Sequence[Entry]:
            return (
                body.named[relation[0]].rows(key)
                if relation[0] in body.named
                else spoken.rows(relation, key)
            )

        most = MOST_MATCHES + MATCHES_PER_TENSOR * len(vocabulary.source.graph.nodes)
        joins, found = Joins(lookup, Conditions(), most, WIDE), dict[Row, Binding]()
        try:
            for binding, _ in joins.matches(joins.agenda(literals, {}), {}, _HERE):
                found.setdefault(tuple([value_of(term, binding) for term in shown]), binding)
        except TooManyMatches as error:
            if error.location != _HERE:
                raise
            raise QueryError(
                f"the question matches more than {most:,} times: bind a term"
            ) from None
        if not why:
            return list(map(Found, found))
        held = [atom for atom in atoms if not atom.is_negated]
        steps = _derivations(vocabulary, spoken, held, list(found.values()))
        return list(map(Found, found, steps))

    def reasons(self, vocabulary: Vocabulary) -> list[Reason]:
        """Why it has no row."""
        if not self.is_single:
            raise QueryError("--why-not takes one fact, such as 'alias(%a, %b)'")
        if self.answers(vocabulary, why=False):
            raise QueryError("that fact holds: ask --why")
        ((goal, relation),) = self._goals
        given = [term for term in goal.terms[:2] if not isinstance(term, Unknown)]
        is_derived = relation not in self._own and (relation[0] in WIDE or relation == CONFLICT)
        if is_derived and len(given) < 2:
            raise QueryError(f"--why-not needs the first two terms of '{goal.relation}'")
        choices: list[Sequence[Hashable]] = [[None]] * relation[1]
        for at, term in enumerate(goal.terms):
            if isinstance(term, Spelled):
                choices[at] = values_named(term, vocabulary.source)
            elif not isinstance(term, Unknown):
                choices[at] = [term]
        spoken = Spoken(vocabulary)
        keys = (key for key in product(*choices) if len({*_functions(key)}) <= 1)
        return list({r: None for key in keys for r in reasons(vocabulary, spoken, relation, key)})


def _functions(key: Key) -> Iterator[str]:
    return (term.function for term in key if isinstance(term, Named))


def _as_spoken(column: Column) -> Column:
    name = "value" if column.name == "tensor" else column.name.replace("step", "line")
    return Column(name, _AS_SPOKEN.get(column.sort, column.sort))


class _Body:
    """Makes literals of a question's parts. A name such as `%a` is a choice among its values."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._source, self._serial = vocabulary.source, count()
        self.named: dict[str, Table] = {}
        self.choices: list[Atom] = []

    def atom(self, goal: Goal, relation: Signature) -> Atom:
        patterns = [*goal.terms, *[Unknown("_")] * (relation[1] - len(goal.terms))]
        terms = tuple(self.term(each, may_be_any=goal.is_negated) for each in patterns)
        return Atom(goal.relation, terms, _HERE, goal.is_negated)

    def term(self, pattern: Pattern, *, may_be_any: bool = False) -> Term:
        if isinstance(pattern, Unknown):
            is_nameless = pattern.name == "_" and not may_be_any
            return Variable(f"_'{next(self._serial)}" if is_nameless else pattern.name, _HERE)
        if not isinstance(pattern, Spelled):
            return Constant(pattern, _HERE)
        values, name = values_named(pattern, self._source), str(pattern)
        if len(values) == 1:
            return Constant(values[0], _HERE)
        if name not in self.named:
            self.named[name] = Table(((value,), None) for value in values)
            self.choices.append(Atom(name, (Variable(name, _HERE),), _HERE))
        return Variable(name, _HERE)


def _derivations(
    vocabulary: Vocabulary, spoken: Spoken, atoms: Sequence[Atom], bindings: Sequence[Binding]
) -> Iterator[tuple[Step, ...]]:
    """For each match, those of its atoms one after the other."""
    facts = [
        [(atom.signature, tuple([value_of(t, binding) for t in atom.terms])) for atom in atoms]
        for binding in bindings
    ]
    rows: defaultdict[Signature, dict[Row, tuple[Step, ...]]] = defaultdict(dict)
    for relation, row in (fact for match in facts for fact in match):
        rows[relation][row] = ()
    for relation, known in rows.items():
        known.update(
            zip([*known], derivations(vocabulary, spoken, relation, [*known]), strict=True)
        )
    for match in facts:
        steps: list[Step] = []
        for relation, row in match:
            start = len(steps)
            for step in rows[relation][row]:
                steps.append(replace(step, premises=tuple(start + at for at in step.premises)))
        yield tuple(steps)
