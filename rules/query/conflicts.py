"""`conflict`: the rules that one plan breaks, those of spec.lp and a user's own."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial

from clingo import Symbol

from insitu.ir import Op
from insitu.rules.engine.syntax import Row, Signature
from insitu.rules.engine.tables import Entry, Key, Table
from insitu.rules.ground import specification
from insitu.rules.ground.evaluation import Evaluation
from insitu.rules.ground.facts import Facts
from insitu.rules.ground.local_facts import LocalFacts
from insitu.rules.model.graph import Node
from insitu.rules.query.derivation import Step, derivation
from insitu.rules.query.own_derivation import own_derivation
from insitu.rules.query.source import Named
from insitu.rules.query.vocabulary import Vocabulary

Why = Callable[[], tuple[Step, ...]]


class Conflicts:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._source = vocabulary, vocabulary.source
        self.why: dict[Row, Why] = {}

    def rows(self, key: Key) -> Sequence[Entry]:
        return self._table.rows(key)

    @cached_property
    def local_facts(self) -> LocalFacts:
        plan = self._vocabulary.plan
        assert not isinstance(plan, Facts)
        return LocalFacts(self._source.graph, plan, self._vocabulary.windows)

    def evaluations(self, relation: Signature, nodes: Collection[Node]) -> Iterator[Evaluation]:
        """Of spec.lp, on the kin of some tensors, and on the pairs that the fast rules relate."""
        for kin in self.local_facts.batches(nodes):
            pairs = self._vocabulary.plan_facts.held_together
            yield specification.evaluate(self.local_facts, relation, kin, pairs)

    @cached_property
    def _table(self) -> Table:
        for row, why in (*self._specified(), *self._own()):
            self.why.setdefault(row, why)
        return Table((row, None) for row in self.why)

    def _specified(self) -> Iterator[tuple[Row, Why]]:
        graph, troubled = self._source.graph, self._vocabulary.plan_facts.in_conflict()
        for evaluation in self.evaluations(specification.CONFLICT, troubled) if troubled else ():
            for fact in sorted(evaluation.rows(specification.CONFLICT)):
                rule, tensor, second = fact.arguments
                node = graph.nodes[number_in(tensor) - 1]
                use = graph.uses[number_in(second) - 1] if second.name == "u" else None
                other = use.node if use else graph.nodes[number_in(second) - 1]
                row = self._row(rule.name, node, other, use.op if use else other.op)
                yield row, partial(derivation, evaluation, fact, self._source.atom_words)

    def _own(self) -> Iterator[tuple[Row, Why]]:
        vocabulary = self._vocabulary
        for relation in sorted(
            {("conflict", 2), ("conflict", 3)} & vocabulary.evaluator.rules.keys()
        ):
            for row in vocabulary.all_rows(relation):
                why = partial(own_derivation, vocabulary, relation, row)
                nodes = [*filter(None, map(self._source.node, row[1:]))]
                if nodes:
                    yield self._row(str(row[0]), nodes[0], nodes[-1], nodes[-1].op), why
                else:  # of the plan as a whole
                    yield (str(row[0]), str(row[1]), str(row[-1]), 0, 0), why

    def _row(self, rule: str, node: Node, other: Node, other_op: Op) -> Row:
        lines = self._source.line(node.op), self._source.line(other_op)
        return rule, self._name(node), self._name(other), *lines

    def _name(self, node: Node) -> Named:
        """A conflict is never left out, so a tensor without a value goes by what it is."""
        names = self._source.names
        place = names.place(node)
        nameless = Named(place.line, place.column, names.of(node), names.function(node) or "")
        return next(iter(self._source.stands_for(node)), nameless)


def number_in(term: Symbol) -> int:
    return term.arguments[0].number
