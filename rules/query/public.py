"""The public relations and those of a user's rule files, as rows of the source's values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from clingo import Symbol, SymbolType
from clingo.ast import ASTType

from insitu.ir import Location
from insitu.rules.ground.evaluation import Evaluation, Rule, Signature, needed_for, signature
from insitu.rules.ground.relations import RELATIONS, TENSOR_COLUMNS, TEXT_COLUMNS, Row, as_fact
from insitu.rules.ground.rule_guards import check_grounding
from insitu.rules.model.graph import Node
from insitu.rules.query.built_in import LINE, OTHER, TEXT, VALUE, Found, Terms, conflict_row
from insitu.rules.query.derivation import derivation
from insitu.rules.query.source import Source, Term

_SORTS = dict.fromkeys(TENSOR_COLUMNS, VALUE) | dict.fromkeys(TEXT_COLUMNS, TEXT) | {"step": LINE}
_SPOKEN = {"tensor": "value", "step": "line"}
# These describe the tensor itself, so they say nothing of a value that it only stands for.
_DESCRIPTIVE = {"name", "op", "function", "location", "tensor_type", "bytes", "space", "born"}
_DESCRIPTIVE |= {"loop_depth"}


def terms_of(rules: Sequence[Rule]) -> dict[Signature, Terms]:
    """A user's term has the sort of the public one from which its rules take it."""
    sorts = {
        (name, len(columns)): [_SORTS.get(column, OTHER) for column in columns]
        for name, columns in RELATIONS.items()
    }
    own = {signature(rule.head): [OTHER] * len(rule.head.arguments) for rule in rules}
    sorts |= own
    for _ in range(sum(arity for _, arity in own) + 1):
        for rule in rules:
            known = {
                str(term): sort
                for atom, _ in rule.body
                for term, sort in zip(atom.arguments, sorts[signature(atom)], strict=True)
                if term.ast_type == ASTType.Variable and sort != OTHER
            }
            for position, term in enumerate(rule.head.arguments):
                if str(term) in known and own[signature(rule.head)][position] == OTHER:
                    own[signature(rule.head)][position] = known[str(term)]
    found = {}
    for (name, arity), row in sorts.items():
        numbered = [f"term_{position}" for position in range(1, arity + 1)]
        columns = numbered if (name, arity) in own else RELATIONS[name]
        found[name, arity] = tuple(zip((_SPOKEN.get(c, c) for c in columns), row, strict=True))
    return found


class Public:
    def __init__(
        self, source: Source, given: Mapping[str, list[Row]], rules: Sequence[Rule]
    ) -> None:
        self._source, self._given, self._rules = source, given, tuple(rules)
        self._terms = terms_of(rules)

    def _evaluate(self, relation: Signature) -> Evaluation:
        rules = needed_for(self._rules, relation)
        names = {relation[0], *(atom.name for rule in rules for atom, _ in rule.body)}
        facts = [as_fact(n, row) for n, rows in self._given.items() if n in names for row in rows]
        if rules:  # derivations are to show the rules as they were written
            check_grounding(rules, facts, len(self._source.graph.nodes))
        return Evaluation(rules, facts)

    def answers(self, relation: Signature) -> Iterator[Found]:
        evaluation = self._evaluate(relation)
        is_descriptive = relation[0] in _DESCRIPTIVE and relation[1] == len(RELATIONS[relation[0]])
        is_link = relation in {(name, 2) for name in ("base", "flows", "stored_in", "shares")}
        for fact in sorted(evaluation.rows(relation)):
            sorted_terms = zip(fact.arguments, self._terms[relation], strict=True)
            cells = (self._spoken(term, sort, is_descriptive) for term, (_, sort) in sorted_terms)
            for row in product(*cells):
                if not (is_link and row[0] == row[1]):
                    yield Found(row, partial(derivation, evaluation, fact, self._words))

    def conflicts(self) -> Iterator[Found]:
        for relation in ("conflict", 2), ("conflict", 3):
            evaluation = self._evaluate(relation)
            for fact in sorted(evaluation.rows(relation)):
                rule, *terms = fact.arguments
                if nodes := [*filter(None, map(self._node, terms))]:
                    one, other = ((node, node.op) for node in (nodes[0], nodes[-1]))
                    why = partial(derivation, evaluation, fact, self._words)
                    yield conflict_row(self._source, rule.name, one, other, why)

    def _node(self, term: Symbol) -> Node | None:
        nodes = self._source.graph.nodes
        is_known = term.type == SymbolType.Number and 1 <= term.number <= len(nodes)
        return nodes[term.number - 1] if is_known else None

    def _spoken(self, term: Symbol, sort: str, is_descriptive: bool) -> Sequence[Term]:
        source = self._source
        if sort == VALUE and (node := self._node(term)):
            return source.own_values.get(node, []) if is_descriptive else source.stands_for(node)
        if term.type == SymbolType.Number:
            return [source.line(source.op_at(term.number)) if sort == LINE else term.number]
        return [term.string if term.type == SymbolType.String else str(term)]

    def _words(self, atom: Symbol) -> list[tuple[str, Location | None]]:
        found: list[tuple[str, Location | None]] = []
        terms = self._terms[atom.name, len(atom.arguments)]
        for term, (_, sort) in zip(atom.arguments, terms, strict=True):
            if sort == VALUE and (node := self._node(term)):
                found.append(self._source.tensor_words(node))
            elif sort == LINE and term.type == SymbolType.Number:
                found.append(self._source.step_words(term.number))
            else:
                found.append((str(term), None))
        return found
