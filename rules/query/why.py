"""The derivations of rows that a question has found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from insitu.ir import Op, Value
from insitu.rules.engine.syntax import Row, Signature, printable
from insitu.rules.ground import specification
from insitu.rules.query.aliases import NAMES, Aliases
from insitu.rules.query.conflicts import Conflicts, number_in
from insitu.rules.query.derivation import Step, derivation
from insitu.rules.query.own_derivation import own_derivation
from insitu.rules.query.source import Source
from insitu.rules.query.spoken import CONFLICT, Spoken
from insitu.rules.query.vocabulary import Vocabulary

Steps = tuple[Step, ...]
ACCESSES = {"reads": ("read_by", 2), "writes": ("written", 2)}  # as spec.lp calls them


def derivations(
    vocabulary: Vocabulary, spoken: Spoken, relation: Signature, rows: Sequence[Row]
) -> list[Steps]:
    """Of rows in words. Those of one relation are derived together."""
    if relation == CONFLICT:
        return [spoken.conflicts.why[row]() for row in rows]
    source, rows = vocabulary.source, [spoken.behind[relation, row] for row in rows]
    name = "" if relation in vocabulary.evaluator.rules else relation[0]
    if name in (*NAMES, "live", "dominates"):
        pairs = [(a, b) for a, b in rows if isinstance(a, int) and isinstance(b, int)]
        if name == "live":
            return [_live(vocabulary, source.numbered[value], line) for value, line in pairs]
        if name == "dominates":
            return [_dominates(source, *pair) for pair in pairs]
        assert isinstance(vocabulary.aliases, Aliases)
        facts = vocabulary.aliases.evaluated(name, pairs)
        return [derivation(*each, source.atom_words) for each in facts]
    found = dict(_accesses(source, spoken.conflicts, name, rows)) if name in ACCESSES else {}
    return [found.get(row) or own_derivation(vocabulary, relation, row) for row in rows]


def _accesses(
    source: Source, conflicts: Conflicts, name: str, rows: Sequence[Row]
) -> Iterator[tuple[Row, Steps]]:
    """Of tensors. What an op does to a memref is given."""
    graph, missing = source.graph, set(rows)
    values = {row[0] for row in rows}
    nodes = [node for node in graph.nodes if not values.isdisjoint(source.numbers_of(node))]
    for evaluation in conflicts.evaluations(ACCESSES[name], nodes) if nodes else ():
        for fact in sorted(evaluation.rows(ACCESSES[name])):
            first, second = map(number_in, fact.arguments)
            node = graph.nodes[(first if name == "reads" else second) - 1]
            op = graph.uses[second - 1].op if name == "reads" else source.writer(node, first)
            for value in source.numbers_of(node):
                if (row := (value, source.line(op), printable(op.name))) in missing:
                    missing.remove(row)
                    yield row, derivation(evaluation, fact, source.atom_words)


def _live(vocabulary: Vocabulary, value: Value, line: int) -> Steps:
    """The walk along the control flow is told by its use."""
    source, liveness = vocabulary.source, vocabulary.liveness
    ahead = liveness.range_of(value)
    op = next(op for op in liveness.ops_at[line] if (op, True) in ahead)
    name, user = source.values[value].name, ahead[op, True]
    use, here = f"<use in line {source.line(user)}>", f"<after line {line}>"
    before = f"<before line {source.line(user)}>"
    return (
        Step(f"uses({use}, {before}, {name})", source.listing.place(user.location)),
        _by_rule(source, "ahead", f"{use}, {here}, 0", user, (1,)),
        _by_rule(source, "live", f"{name}, {here}", op, (2, 1)),
    )


def _dominates(source: Source, value: int, other: int) -> Steps:
    (one, here), (two, there) = source.value_words(value), source.value_words(other)
    first, second = f"<line {here.line}>", f"<line {there.line}>"
    rule = specification.first_rule("dominates")
    absent = (f"avoids({first}, {second})",)
    return (
        Step(f"defines({first}, {one})", here),
        Step(f"defines({second}, {two})", there),
        Step(f"dominates({one}, {two})", here, rule.text, rule.place, (1, 2), absent),
    )


def _by_rule(source: Source, name: str, terms: str, op: Op, premises: tuple[int, ...]) -> Step:
    rule, place = specification.first_rule(name), source.listing.place(op.location)
    return Step(f"{name}({terms})", place, rule.text, rule.place, premises)
