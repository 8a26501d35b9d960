"""`insitu query`: the rows of a relation, for a program and its plan."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from insitu import _files
from insitu._answer import Answer
from insitu._plugins import with_own_moves
from insitu._posing import poser_of
from insitu.analysis.explain.wording import RULES
from insitu.analysis.indices.proofs import WindowProver
from insitu.analysis.plan import plan
from insitu.analysis.solve.pose import build_graph, pose
from insitu.analysis.solve.problem import Problem
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import Program
from insitu.rules.engine.syntax import Rule, Word
from insitu.rules.engine.terms import rank
from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.model.naming import Names
from insitu.rules.options import Options
from insitu.rules.query.goal import QueryError, parse_question, unknown
from insitu.rules.query.question import Question
from insitu.rules.query.relations import OF_VALUES, Column
from insitu.rules.query.rule_files import checked_rules, restricting
from insitu.rules.query.source import Source
from insitu.rules.query.vocabulary import Vocabulary

_IN_PLACE_MOVES = ("inplace", "disjoint", "rotate")  # the others offer storage that is no operand's


def query(
    source: _files.Source,
    relation: str,
    options: Options | None = None,
    *,
    all_in_place: bool = False,
    why: bool = False,
    why_not: bool = False,
) -> Answer:
    """The rows that answer `alias`, `alias(%a, X)` or a conjunction, under `bufferize`'s plan.

    With `all_in_place`, under the plan in which every operand stays in place, legal or not. With
    `why_not`, the premises that fail of a fact that does not hold. Raises InputError, and
    ValueError for a question that has no meaning.
    """
    if not isinstance(relation, str):
        given = type(relation).__name__
        raise TypeError(f"expected a question such as 'alias(%a, X)' after the source, not {given}")
    if why and why_not:
        raise QueryError("ask either why or why not")
    options, parts = options or Options(), parse_question(relation)
    rules = checked_rules(options.rules, RULES)
    options = replace(options, rules=restricting(options.rules, rules))
    question = Question(parts, rules, RULES)
    program = _files.as_program(source, options)
    if question.needs_plan:
        problem, moves = (_all_in_place if all_in_place else _chosen)(program, options)
        vocabulary = vocabulary_of(problem, moves, rules)
    else:
        graph = _graph_in_place(program, options)
        vocabulary = Vocabulary(Source(graph, Names(graph)), lambda _: 0, WindowProver(graph), {})
    listing = vocabulary.source.listing
    if why_not:
        return Answer.of_reasons(question.reasons(vocabulary), listing)
    found = question.answers(vocabulary, why=why)
    return Answer.of(question.relation, question.columns, found, listing, why=why)


def vocabulary_of(
    problem: Problem, moves: Mapping[Node, Offer], rules: Sequence[Rule] | None = None
) -> Vocabulary:
    """The relations under one plan. By default, those of the options' rule files are among them."""
    graph = problem.graph
    rules = checked_rules(graph.options.rules, RULES) if rules is None else rules
    source = Source(graph, problem.names)
    return Vocabulary(source, problem.prices.size, WindowProver(graph), moves, rules)


def rows_of(
    vocabulary: Vocabulary, relation: str, site: Callable[[Node], object]
) -> list[tuple[object, ...]]:
    """All of one relation under a legal plan, with steps by number."""
    own, source = vocabulary.evaluator.rules, vocabulary.source
    known = sorted(vocabulary.columns, key=lambda each: each not in own)
    if not (signature := next((each for each in known if each[0] == relation), None)):
        raise unknown("relation", relation, (name for name, _ in known))

    def cell(term: Hashable, column: Column) -> object:
        if column.sort not in OF_VALUES or not isinstance(term, int):
            return str(term) if isinstance(term, Word) else term
        node = source.node(source.storage_number(term) if term in source.numbered else term)
        return site(node) if node else source.by_number.get(term, term)

    rows = sorted(vocabulary.all_rows(signature), key=lambda row: tuple(map(rank, row)))
    return [tuple(map(cell, row, vocabulary.columns[signature])) for row in rows]


def _graph_in_place(program: Program, options: Options) -> Graph:
    moves = tuple(move for move in options.moves if move in _IN_PLACE_MOVES)
    in_place, registry = with_own_moves(replace(options, moves=moves, allow=()))
    return build_graph(program, in_place, registry, prune=False)


def _chosen(program: Program, options: Options) -> tuple[Problem, dict[Node, Offer]]:
    planned = plan(poser_of(program, options), options.strategy, Stopwatch())
    return planned.problem, planned.outcome.moves


def _all_in_place(program: Program, options: Options) -> tuple[Problem, dict[Node, Offer]]:
    problem = pose(_graph_in_place(program, options))
    return problem, {site: site.moves[0] for site in problem.sites}
