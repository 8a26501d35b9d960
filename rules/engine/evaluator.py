"""Derives the rows of stratified rules, and only those that are asked for where it can."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set

from insitu.ir.call_graph import strong_components
from insitu.rules.engine.conditions import Body, Conditions
from insitu.rules.engine.joins import Joins, Match, matching
from insitu.rules.engine.ordering import Agenda
from insitu.rules.engine.syntax import Atom, Constant, Row, Rule, Signature, Variable
from insitu.rules.engine.tables import Entry, Key, Lookup, Table, fits
from insitu.rules.engine.terms import Binding, match, value_of

MOST_MATCHES, MATCHES_PER_TENSOR = 1_000_000, 100
_MOST_KEYS = 64  # for which a relation is derived one by one. After that it is derived whole


def recursive_groups(rules: Sequence[Rule]) -> dict[Signature, list[Signature]]:
    """For each relation that depends on itself, those that it is derived together with."""
    needs: defaultdict[Signature, list[Signature]] = defaultdict(list)
    for rule in rules:
        needs[rule.head.signature] += (atom.signature for atom in rule.atoms)
    groups = strong_components(list(needs), lambda each: needs.get(each, ()))
    cycles = (group for group in groups if len(group) > 1 or group[0] in needs.get(group[0], ()))
    return {each: group for group in cycles for each in group}


class Evaluator:
    """A relation that the rules define takes the place of a given one."""

    def __init__(
        self,
        rules: Sequence[Rule],
        given: Lookup,
        conditions: Conditions,
        tensors: int,
        wide: Set[str] = frozenset(),
    ) -> None:
        self._given, self._conditions = given, conditions
        self.joins = Joins(self.rows, conditions, MOST_MATCHES + MATCHES_PER_TENSOR * tensors, wide)
        self.rules: dict[Signature, list[Rule]] = {}
        for rule in rules:
            self.rules.setdefault(rule.head.signature, []).append(rule)
        self._groups = recursive_groups(rules)
        self._whole: dict[Signature, Table] = {}
        self._keyed: dict[tuple[Signature, Key], list[Entry]] = {}
        self._keys: Counter[Signature] = Counter()
        self.reasons: dict[tuple[Signature, Row], tuple[Rule, Binding]] = {}  # the first of each

    def rows(self, relation: Signature, key: Key) -> Sequence[Entry]:
        if relation not in self.rules:
            return self._given(relation, key)
        if relation in self._whole:
            return self._whole[relation].rows(key)
        if (relation, key) in self._keyed:
            return self._keyed[relation, key]
        self._keys[relation] += 1
        if relation in self._groups:
            self._derive_together(self._groups[relation])
        elif self._keys[relation] > _MOST_KEYS or all(value is None for value in key):
            self._whole[relation] = Table(self._derive(relation, (None,) * len(key)))
        else:
            found = self._keyed[relation, key] = self._derive(relation, key)
            return found
        return self._whole[relation].rows(key)

    def _derive(self, relation: Signature, key: Key) -> list[Entry]:
        ways: defaultdict[Row, list[Body]] = defaultdict(list)
        for rule in self.rules[relation]:
            if (binding := head_binding(rule, key)) is not None:
                agenda = self.joins.agenda(rule.body, binding)
                for row, body in self._heads(rule, self.joins.matches(agenda, binding, rule.place)):
                    if fits(row, key):
                        ways[row].append(body)
        return [(row, self._conditions.any_of(bodies)) for row, bodies in ways.items()]

    def _heads(self, rule: Rule, matches: Iterator[Match]) -> Iterator[tuple[Row, Body]]:
        relation = rule.head.signature
        for binding, body in matches:
            row = tuple([value_of(term, binding) for term in rule.head.terms])
            self.reasons.setdefault((relation, row), (rule, binding))
            yield row, body

    def _derive_together(self, group: list[Signature]) -> None:
        """Each round joins only the rows that the last one found, so derivations are shortest."""
        self._whole |= {relation: Table() for relation in group}
        rules = [rule for relation in group for rule in self.rules[relation]]
        steps = [
            (rule, atom, Agenda(rule.body, frozenset()).without(atom))
            for rule in rules
            for atom in rule.body
            if isinstance(atom, Atom) and atom.signature in group
        ]
        atoms: dict[tuple[Signature, Row], str | None] = {}
        found = [
            (rule.head.signature, *each)
            for rule in rules
            for each in self._heads(
                rule, self.joins.matches(Agenda(rule.body, set()), {}, rule.place)
            )
        ]
        while found:
            news: defaultdict[Signature, list[Entry]] = defaultdict(list)
            for relation, row, body in found:
                if (relation, row) not in atoms:
                    atoms[relation, row] = self._conditions.new() if body else None
                    news[relation].append((row, atoms[relation, row]))
                    self._whole[relation].add(news[relation][-1])
                if condition := atoms[relation, row]:
                    self._conditions.define(condition, body)
            found = []
            for rule, atom, rest in steps:
                self.joins.spend(len(news[atom.signature]), rule.place)
                for binding, first in matching(atom, news[atom.signature], {}):
                    matches = self.joins.matches(rest, binding, rule.place, is_join=True)
                    for row, body in self._heads(rule, matches):
                        found.append((rule.head.signature, row, first + body))


def head_binding(rule: Rule, key: Key) -> Binding | None:
    """What a key says of a rule's variables, or None if its head cannot give such a row."""
    binding: Binding = {}
    for term, value in zip(rule.head.terms, key, strict=True):
        is_plain = isinstance(term, Variable | Constant)
        if value is not None and is_plain and not match(term, value, binding):
            return None
    return binding
