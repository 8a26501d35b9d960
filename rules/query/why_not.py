"""The premises that fail, of a fact that does not hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial

from insitu.rules.engine.conditions import Conditions
from insitu.rules.engine.evaluator import MOST_MATCHES
from insitu.rules.engine.failures import Failure, failures
from insitu.rules.engine.from_clingo import from_symbol, rule_from, to_symbol
from insitu.rules.engine.joins import Joins
from insitu.rules.engine.syntax import Aggregate, Atom, Range, Rule, Signature, Word, spelled
from insitu.rules.engine.tables import Entry, Key, Table
from insitu.rules.engine.terms import pattern_of
from insitu.rules.ground import specification
from insitu.rules.ground.evaluation import Evaluation
from insitu.rules.query.aliases import NAMES, Aliases
from insitu.rules.query.derivation import Reason
from insitu.rules.query.not_shared import not_shared
from insitu.rules.query.own_derivation import own_fact
from insitu.rules.query.source import Named, Source
from insitu.rules.query.spoken import CONFLICT, Spoken
from insitu.rules.query.vocabulary import Vocabulary

Spelling = Callable[[Signature, Sequence[Hashable]], str]
_FUNCTIONS = {"apart": 3, "covers": 3, "compose": 3, "after": 2, "box": 1}
_LEVELS = 5  # of a user's rules, below the fact that is asked about
_GUARDS = "write_to_read_only", "parallel_race"  # the conflicts that `guarded` gives
_OF_A_MOVE = "allocated", "copied", "refilled", "stored_in", "is_equivalent", "is_view"
_MOST_NEAR = 3  # rows that are shown in place of a given one that is missing


def reasons(vocabulary: Vocabulary, spoken: Spoken, relation: Signature, key: Key) -> list[Reason]:
    """For a key in words, which has no row."""
    if relation == CONFLICT:
        found = list(_of_conflict(vocabulary, spoken, key))
    else:
        keys = list(spoken.keys(relation, key))
        found = list(_of_row(vocabulary, relation, keys[0])) if keys else []
    return list(dict.fromkeys(found)) or [_given(spoken, relation, key)]


def _of_row(vocabulary: Vocabulary, relation: Signature, key: Key) -> Iterator[Reason]:
    evaluator, source, name = vocabulary.evaluator, vocabulary.source, relation[0]
    if relation in evaluator.rules:
        for failure in failures(relation, key, evaluator.rules, evaluator.joins, levels=_LEVELS):
            yield _reason(failure, partial(own_fact, vocabulary))
            atom = failure.premise
            if isinstance(atom, Atom) and not (
                atom.is_negated or atom.signature in evaluator.rules
            ):
                yield from _of_row(
                    vocabulary, atom.signature, evaluator.joins.key(atom, failure.binding)
                )
        return
    if name not in (*NAMES, "live", "dominates"):
        return
    one, other = key
    if not (isinstance(one, int) and isinstance(other, int) and one in source.numbered):
        return
    fact = own_fact(vocabulary, relation, key)
    if name == "live":
        rule, value = specification.first_rule(name), source.by_number[one].name
        yield Reason(
            fact, f"ahead(<a use of {value}>, <after line {other}>, _)", rule.place, rule.text
        )
    elif other not in source.numbered:
        return
    elif name == "dominates":
        rule = specification.first_rule(name)
        first, second = (f"<line {source.by_number[each].line}>" for each in (one, other))
        premise = "D != P" if first == second else f"not avoids({first}, {second})"
        yield Reason(fact, premise, rule.place, rule.text)
    elif one == other:
        yield Reason(fact, "no value is listed with itself")
    else:
        assert isinstance(vocabulary.aliases, Aliases)
        ((evaluation, asked),) = vocabulary.aliases.evaluated(name, [(one, other)])
        yield from not_shared(source, evaluation, asked)


def _of_conflict(vocabulary: Vocabulary, spoken: Spoken, key: Key) -> Iterator[Reason]:
    source, rule, value = vocabulary.source, key[0], key[1]
    name = Word(rule) if isinstance(rule, str) else None
    nodes = (
        [*filter(None, map(source.node, source.going_by(value)))]
        if isinstance(value, Named)
        else []
    )
    own = vocabulary.evaluator.rules.keys() & {("conflict", 2), ("conflict", 3)}
    tensor = nodes[0].id if nodes else None
    found = [
        x
        for each in sorted(own)
        for x in _of_row(vocabulary, each, (name, tensor, None)[: each[1]])
    ]
    yield from found
    written = {write.node for write in source.graph.writes}
    for node in [] if name and found else [each for each in nodes if each in written] or nodes[:1]:
        for evaluation in spoken.conflicts.evaluations(specification.CONFLICT, [node]):
            yield from _specified(source, evaluation, (name, Word("t", (node.id,)), None))


def _specified(source: Source, evaluation: Evaluation, key: Key) -> Iterator[Reason]:
    """Walks insitu's own rules over what clingo has derived from them."""
    rules: dict[Signature, list[Rule]] = {}
    for each in evaluation.rules:
        rule = rule_from(each.tree, each.file)
        if not rule.text.startswith("conflict(Rule") or str(key[0]) in ("None", *_GUARDS):
            rules.setdefault(rule.head.signature, []).append(rule)

    @cache
    def table(signature: Signature) -> Table:
        return Table(
            (tuple(map(from_symbol, x.arguments)), None) for x in evaluation.rows(signature)
        )

    def lookup(signature: Signature, wanted: Key) -> Sequence[Entry]:
        return table(signature).rows(wanted)

    def call(name: str, *values: Hashable) -> Hashable:
        found = getattr(evaluation.context, name)(*map(to_symbol, values))
        return next(map(from_symbol, found if isinstance(found, list) else [found]), None)

    def spelling(signature: Signature, terms: Sequence[Hashable]) -> str:
        return f"{signature[0]}({', '.join(_words(source, term) for term in terms)})"

    forms = {name: f"@{name}({','.join(['{}'] * arity)})" for name, arity in _FUNCTIONS.items()}
    functions = {form: partial(call, name) for name, form in forms.items()}
    joins = Joins(lookup, Conditions(), MOST_MATCHES, functions=functions)
    for failure in failures(specification.CONFLICT, key, rules, joins, levels=2, only_closest=True):
        yield _reason(failure, spelling, partial(_words, source))


def _words(source: Source, term: Hashable) -> str:
    is_numbered = isinstance(term, Word) and term.name in ("t", "p", "u")
    return source.words(to_symbol(term))[0] if is_numbered else spelled(term)


def _reason(
    failure: Failure, spelling: Spelling, words: Callable[[Hashable], str] = spelled
) -> Reason:
    rule, premise = failure.rule, failure.premise
    head, terms = (
        [pattern_of(term, failure.binding) for term in each.terms] for each in (rule.head, premise)
    )
    if isinstance(premise, Atom):
        text = "not " * premise.is_negated + spelling(premise.signature, terms)
    elif isinstance(premise, Range):
        text = "{} = {}..{}".format(*map(words, terms))
    elif isinstance(premise, Aggregate):
        tests = (f"{sign} {words(term)}" for sign, term in zip(premise.signs, terms, strict=True))
        text = "not " * premise.is_negated + f"{premise.function} {{ ... }} {' and '.join(tests)}"
    else:
        text = f"{words(terms[0])} {premise.sign} {words(terms[1])}"
    place = f"{rule.place.file}:{rule.place.line}"
    return Reason(spelling(rule.head.signature, head), text, place, rule.text)


def _given(spoken: Spoken, relation: Signature, key: Key) -> Reason:
    """No rule of the user's or of spec.lp's has a part in it, so the nearest rows must do."""

    def fact(name: str, row: Sequence[Hashable]) -> str:
        terms = ("_" if x is None else x.name if isinstance(x, Named) else spelled(x) for x in row)
        return f"{name}({', '.join(terms)})"

    first = next((at for at, term in enumerate(key) if term is not None), 0)
    looser = tuple(term if at == first else None for at, term in enumerate(key))
    near = [fact(relation[0], row) for row, _ in spoken.rows(relation, looser)[:_MOST_NEAR]]
    if not near and relation[0] in _OF_A_MOVE and key[0] is not None:
        near = [fact("move", row) for row, _ in spoken.rows(("move", 2), (key[0], None))]
    return Reason(
        fact(relation[0], key), "it is not given" + f", unlike {', '.join(near)}" * bool(near)
    )
