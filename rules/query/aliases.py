"""`alias` and `equivalent`. Only the pairs that a question needs are derived."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations

from clingo import Function, Number, Symbol

from insitu.rules.engine.tables import Entry
from insitu.rules.ground import specification
from insitu.rules.ground.evaluation import Evaluation
from insitu.rules.ground.grounding import rule_text
from insitu.rules.ground.oracles import IndexProofs
from insitu.rules.query.source import Source
from insitu.rules.query.storage_facts import StorageFacts

Pair = tuple[int, int]
NAMES = "alias", "equivalent"
_FEW_QUESTIONS = 8  # after which the small families are answered all at once
_SMALL_FAMILY = 100
_PAIRS_AT_ONCE = 20_000
_PREFIX = "spec_"  # keeps those relations apart from the fast rules' own


class Families:
    """Values that may share storage are of one family, and in one function."""

    def __init__(self, source: Source, facts: StorageFacts) -> None:
        oldest = {node.id: first.id for node, first in facts.oldest.items()}
        self.buffer: dict[int, int] = {}  # values that are known to be one buffer have the same
        self.values: defaultdict[int, list[int]] = defaultdict(list)
        self.kin: dict[int, list[int]] = {}  # for each buffer, those of its family
        families: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        for value, number in source.numbers.items():
            if source.has_storage(value):
                own = node.id if (node := source.graph.given.get(value)) else number
                buffer = self.buffer[number] = oldest.get(own, own)
                self.values[buffer].append(number)
                if buffer not in self.kin:
                    function = source.values[value].function
                    self.kin[buffer] = families[facts.families.find(buffer), function]
                    self.kin[buffer].append(buffer)
        self.all = list(families.values())


class Aliases:
    """Under one plan."""

    def __init__(self, source: Source, facts: StorageFacts, proofs: IndexProofs) -> None:
        self._source, self._facts, self._proofs = source, facts, proofs
        self._families = Families(source, facts)
        self._related = {name: defaultdict[int, set[int]](set) for name in NAMES}
        self._done: set[int] = set()
        self._questions = 0

    def rows(self, relation: str, value: int | None, other: int | None) -> Iterator[Entry]:
        families, related = self._families, self._related[relation]
        if value is None and other is None:
            self._relate_all(families.all)
            for each in families.buffer:
                yield from self.rows(relation, each, None)
        elif value is None:
            yield from (((b, a), None) for (a, b), _ in self.rows(relation, other, None))
        elif (buffer := families.buffer.get(value)) is not None:
            self._relate(buffer)
            if other is None:
                found = (x for each in (buffer, *related[buffer]) for x in families.values[each])
                yield from (((value, each), None) for each in found if each != value)
            elif other != value:
                theirs = families.buffer.get(other)
                if theirs == buffer or theirs in related[buffer]:
                    yield (value, other), None

    def _relate(self, buffer: int) -> None:
        kin = self._families.kin[buffer]
        if buffer in self._done or len(kin) == 1:
            return
        self._questions += 1
        if self._questions == _FEW_QUESTIONS:
            self._relate_all(each for each in self._families.all if len(each) <= _SMALL_FAMILY)
        if buffer not in self._done:
            self._derive([(buffer, other) for other in kin if other != buffer])
            self._done.add(buffer)

    def _relate_all(self, families: Iterable[list[int]]) -> None:
        pairs: list[Pair] = []
        for kin in families:
            if not self._done.issuperset(kin):
                pairs += combinations(kin, 2)
                self._done.update(kin)
            if len(pairs) >= _PAIRS_AT_ONCE:
                self._derive(pairs)
                pairs = []
        self._derive(pairs)

    def _derive(self, pairs: Collection[Pair]) -> None:
        if not pairs:
            return
        evaluation, asked = self._evaluation(pairs, in_full=False), set(pairs)
        for name, related in self._related.items():
            for fact in evaluation.rows((name, 2)):
                one, other = (term.arguments[0].number for term in fact.arguments)
                if (one, other) in asked:
                    related[one].add(other)
                    related[other].add(one)

    def _evaluation(self, pairs: Collection[Pair], *, in_full: bool) -> Evaluation:
        facts = [rule_text("demand"), *self._facts.of(pairs, in_full=in_full)]
        return Evaluation(specification.storage_rules(), facts, self._proofs)

    def evaluated(self, relation: str, pairs: Sequence[Pair]) -> list[tuple[Evaluation, Symbol]]:
        """For each pair of values, the fact, and an evaluation that has it if it holds."""
        source = self._source
        own = [(source.storage_number(one), source.storage_number(other)) for one, other in pairs]
        facts = [Function(relation, [Function("t", [Number(n)]) for n in pair]) for pair in own]
        ends = {end for pair in own for end in pair}
        found: dict[Symbol, Evaluation] = {}
        if len(self._facts.upstream(ends, in_full=True)) <= _SMALL_FAMILY:
            evaluation = self._evaluation(own, in_full=True)
            found = dict.fromkeys(evaluation.rows((relation, 2)), evaluation)
            if len(pairs) == 1 and not any(self.rows(relation, *pairs[0])):
                found[facts[0]] = evaluation
        if not found.keys() >= set(facts):
            found = dict.fromkeys(facts, self._evaluation(own, in_full=False)) | found
        return [(found[fact], fact) for fact in facts]


class OpenAliases:
    """With the moves left open. Any two values of a family may be related, if clingo finds so."""

    def __init__(self, source: Source, facts: StorageFacts) -> None:
        self._facts, self._families = facts, Families(source, facts)
        self._pairs: dict[str, Pair] = {}  # behind each condition

    def rows(self, relation: str, value: int | None, other: int | None) -> Iterator[Entry]:
        families = self._families
        if value is None and other is None:
            for each in families.buffer:
                yield from self.rows(relation, each, None)
        elif value is None:
            yield from (((b, a), c) for (a, b), c in self.rows(relation, other, None))
        elif (buffer := families.buffer.get(value)) is not None:
            kin = families.kin[buffer]
            others = [other] if other else [x for each in kin for x in families.values[each]]
            for each in others:
                theirs = families.buffer.get(each)
                if theirs and each != value and families.kin[theirs] is kin:
                    yield (value, each), self._condition(relation, buffer, theirs)

    def _condition(self, relation: str, one: int, other: int) -> str | None:
        if one == other:
            return None
        pair = min(one, other), max(one, other)
        atom = "{}{}(t({}),t({}))".format(_PREFIX, relation, *pair)
        self._pairs[atom] = pair
        return atom

    def program(self, conditions: Collection[str]) -> Iterator[str]:
        """What derives those of some conditions that are this one's."""
        if pairs := sorted({pair for atom, pair in self._pairs.items() if atom in conditions}):
            yield specification.open_storage_rules(_PREFIX)
            yield from (_PREFIX + line for line in self._facts.of(pairs, in_full=True))
