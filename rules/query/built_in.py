"""The relations that spec.lp derives, as rows of the source's values and lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from clingo import Symbol

from insitu.ir import Op, Value
from insitu.rules.ground import specification
from insitu.rules.ground.evaluation import Evaluation, Signature
from insitu.rules.ground.local_facts import LocalFacts
from insitu.rules.model.graph import Node
from insitu.rules.query.control_facts import ControlFacts
from insitu.rules.query.derivation import Step, Wording, derivation
from insitu.rules.query.goal import Goal, Spelled
from insitu.rules.query.source import Named, Source, Term

VALUE, LINE, TEXT, OTHER = "value", "line", "text", "other"  # the sorts of a relation's terms
Why = Callable[[], tuple[Step, ...]]
Terms = tuple[tuple[str, str], ...]  # each with its name and its sort
_PAIR: Terms = ("value", VALUE), ("other", VALUE)
_ACCESS: Terms = ("value", VALUE), ("line", LINE), ("op", TEXT)
RELATIONS: dict[str, Terms] = {
    "alias": _PAIR,
    "equivalent": _PAIR,
    "reads": _ACCESS,
    "writes": _ACCESS,
    "dominates": _PAIR,
    "live": _ACCESS[:2],
    "conflict": (("rule", TEXT), *_PAIR, ("line", LINE), ("other_use_line", LINE)),
}
OF_THE_PROGRAM = ("dominates", "live")  # no plan changes these
_VALUES_AT_ONCE = 64  # since dominance relates each two


@dataclass(frozen=True, slots=True)
class Found:
    terms: tuple[Term, ...]
    why: Why


def _rows(
    evaluation: Evaluation, relation: Signature, wording: Wording
) -> Iterator[tuple[Sequence[Symbol], Why]]:
    for fact in sorted(evaluation.rows(relation)):
        yield fact.arguments, partial(derivation, evaluation, fact, wording)


def _number(term: Symbol) -> int:
    return term.arguments[0].number


def of_the_program(source: Source, goal: Goal) -> Iterator[Found]:
    facts = ControlFacts(source)

    def rows(relation: Signature, lines: list[str]) -> Iterator[tuple[Sequence[Symbol], Why]]:
        evaluation = Evaluation(specification.rules_for(relation), lines)
        return _rows(evaluation, relation, lambda atom: list(map(facts.words, atom.arguments)))

    def named(term: Symbol) -> Named:
        return source.values[facts.values[_number(term)]]

    spelled = [term for term in goal.terms if isinstance(term, Spelled)]
    by_function: defaultdict[str, list[Value]] = defaultdict(list)
    for value, name in source.values.items():
        by_function[name.function].append(value)
    for values in by_function.values():
        asked = [v for v in values if any(each.names(source.values[v]) for each in spelled[:1])]
        if goal.relation == "dominates":
            for batch in _batches(values, asked) if spelled else [values]:
                for (one, other), why in rows(("dominates", 2), facts.of(batch)):
                    yield Found((named(one), named(other)), why)
        elif tensors := [v for v in (asked if spelled else values) if v in source.graph.given]:
            ops = facts.ops_near(tensors[0])
            for (tensor, point), why in rows(("live", 2), facts.of(tensors, ops)):
                if point.name == "after":
                    yield Found((named(tensor), source.line(facts.ops[_number(point)])), why)


def _batches(values: list[Value], asked: list[Value]) -> Iterator[list[Value]]:
    for start in range(0, len(values) if asked else 0, _VALUES_AT_ONCE):
        yield [*asked, *values[start : start + _VALUES_AT_ONCE]]


class OfThePlan:
    def __init__(self, source: Source, facts: LocalFacts) -> None:
        self._source, self._facts, self._graph = source, facts, facts.graph
        self._writers = {(w.node, w.point): w.op for w in self._graph.writes}

    def answers(self, goal: Goal) -> Iterator[Found]:
        if goal.relation in ("alias", "equivalent"):
            return self._pairs(goal)
        return {"reads": self._reads, "writes": self._writes}.get(goal.relation, self._conflicts)()

    def _rows(
        self, relation: Signature, only: Collection[Node] | None = None
    ) -> Iterator[tuple[Sequence[Symbol], Why]]:
        words = self._source.words
        for nodes in self._facts.batches(only):
            evaluation = specification.evaluate(self._facts, relation, nodes)
            yield from _rows(evaluation, relation, lambda atom: list(map(words, atom.arguments)))

    def _node(self, term: Symbol) -> Node:
        return self._graph.nodes[_number(term) - 1]

    def _pairs(self, goal: Goal) -> Iterator[Found]:
        own = self._source.own_values
        first = next((term for term in goal.terms if isinstance(term, Spelled)), None)
        only = [n for n, names in own.items() if any(map(first.names, names))] if first else None
        for ends, why in self._rows((goal.relation, 2), only):
            for one, other in product(*(own.get(self._node(end), ()) for end in ends)):
                if one != other:
                    yield Found((one, other), why)

    def _access(self, node: Node, op: Op, why: Why) -> Iterator[Found]:
        line = self._source.line(op)
        return (Found((name, line, op.name), why) for name in self._source.stands_for(node))

    def _reads(self) -> Iterator[Found]:
        for (tensor, use), why in self._rows(("read_by", 2)):
            yield from self._access(self._node(tensor), self._graph.uses[_number(use) - 1].op, why)

    def _writes(self) -> Iterator[Found]:
        for (step, tensor), why in self._rows(("written", 2)):
            node, point = self._node(tensor), self._facts.timeline.points[_number(step)]
            move = self._facts.moves.get(node)
            # A step that stands for an operand, and is stored elsewhere, writes only a copy of it.
            if node.value or not move or move.parent is node.base:
                yield from self._access(node, self._writers.get((node, point), node.op), why)

    def _conflicts(self) -> Iterator[Found]:
        for (rule, tensor, second), why in self._rows(specification.CONFLICT):
            use = self._graph.uses[_number(second) - 1] if second.name == "u" else None
            other = use.node if use else self._node(second)
            ends = (self._node(tensor), self._node(tensor).op), (other, use.op if use else other.op)
            yield conflict_row(self._source, rule.name, *ends, why)


def conflict_row(
    source: Source,
    rule: str,
    one: tuple[Node, Op],
    other: tuple[Node, Op],
    why: Why,
) -> Found:
    """A conflict is never left out, so a tensor without a value goes by what it is."""

    def name(node: Node) -> Named:
        place, function = source.names.place(node), source.names.function(node) or ""
        nameless = Named(place.line, place.column, source.names.of(node), function)
        return next(iter(source.stands_for(node)), nameless)

    lines = source.line(one[1]), source.line(other[1])
    return Found((rule, name(one[0]), name(other[0]), *lines), why)
