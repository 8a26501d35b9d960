"""`insitu query`: the rows of a relation, for a program and its plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from insitu import _files
from insitu._answer import Answer
from insitu._plugins import load_plugins
from insitu._posing import poser_of
from insitu.analysis.explain.wording import RULES
from insitu.analysis.plan import plan
from insitu.analysis.solve.pose import build_graph, local_facts, pose, public_relations
from insitu.analysis.solve.problem import Problem
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import Program
from insitu.rules.ground.evaluation import Rule, Signature, signature
from insitu.rules.ground.rule_files import checked_rules, restricting
from insitu.rules.model.graph import Node, Offer
from insitu.rules.model.naming import Names
from insitu.rules.options import Options
from insitu.rules.query import built_in
from insitu.rules.query.built_in import LINE, VALUE, Found, Terms
from insitu.rules.query.goal import Goal, QueryError, Spelled, Variable, unknown
from insitu.rules.query.public import Public, terms_of
from insitu.rules.query.source import Source

_IN_PLACE_MOVES = ("inplace", "disjoint", "rotate")  # the others offer storage that is no operand's


def query(
    source: _files.Source,
    relation: str,
    options: Options | None = None,
    *,
    all_in_place: bool = False,
    why: bool = False,
) -> Answer:
    """The rows of a relation, such as `alias` or `alias(%a, X)`, under `bufferize`'s plan.

    With `all_in_place`, under the plan in which every operand stays in place, legal or not. Raises
    InputError, and ValueError for a relation or a value that is unknown.
    """
    options, goal = options or Options(), Goal.parse(relation)
    rules = checked_rules(options.rules, RULES)
    options = replace(options, rules=restricting(options.rules, rules))
    public, terms = _resolve(goal, rules)
    program = _files.as_program(source, options)
    if not public and goal.relation in built_in.OF_THE_PROGRAM:
        graph = build_graph(program, _in_place(options), load_plugins(options.plugins), prune=False)
        words = Source(graph, Names(graph))
        _check_terms(goal, terms, words)
        found = built_in.of_the_program(words, goal)
    else:
        problem, moves = (_all_in_place if all_in_place else _chosen)(program, options)
        words = Source(problem.graph, problem.names)
        _check_terms(goal, terms, words)
        found = _of_the_plan(goal, public, rules, words, problem, moves)
    rows: dict[tuple[object, ...], Found] = {}
    for each in found:
        if goal.matches(each.terms):
            rows.setdefault(each.terms, each)
    return Answer.of(goal.relation, terms, list(rows.values()), words.listing, why=why)


def _resolve(goal: Goal, rules: Sequence[Rule]) -> tuple[Signature | None, Terms]:
    """A user's relation goes before a built-in one of its name. The signature is None for those."""
    known = {each: terms for each, terms in terms_of(rules).items() if each[0] != "conflict"}
    own = {signature(rule.head) for rule in rules}
    named = sorted((each for each in known if each[0] == goal.relation), key=lambda x: x not in own)
    choices: list[tuple[Signature | None, Terms]] = [(each, known[each]) for each in named]
    if not choices and goal.relation in built_in.RELATIONS:
        choices = [(None, built_in.RELATIONS[goal.relation])]
    if not choices:
        raise unknown("relation", goal.relation, [*built_in.RELATIONS, *(n for n, _ in known)])
    fitting = [each for each in choices if len(each[1]) >= len(goal.terms)]
    if not fitting:
        names = ", ".join(name for name, _ in choices[0][1])
        raise QueryError(f"too many terms: the relation is {goal.relation}({names})")
    return next((each for each in fitting if len(each[1]) == len(goal.terms)), fitting[0])


def _check_terms(goal: Goal, terms: Terms, source: Source) -> None:
    values = source.values.values()
    for pattern, (name, sort) in zip(goal.terms, terms, strict=False):
        if isinstance(pattern, Variable):
            continue
        if sort == VALUE and not (isinstance(pattern, Spelled) and any(map(pattern.names, values))):
            is_placed = isinstance(pattern, Spelled) and pattern.line is not None
            spelled = (f"{each.name}:{each.line}" if is_placed else each.name for each in values)
            raise unknown("value", str(pattern), spelled)
        if (sort == LINE and not isinstance(pattern, int)) or (
            sort != VALUE and isinstance(pattern, Spelled)
        ):
            wanted = "a line's number" if sort == LINE else "a number or a quoted text"
            raise QueryError(f"the {name} of '{goal.relation}' is {wanted}, not '{pattern}'")


def _in_place(options: Options) -> Options:
    moves = tuple(move for move in options.moves if move in _IN_PLACE_MOVES)
    return replace(options, moves=moves, allow=())


def _chosen(program: Program, options: Options) -> tuple[Problem, dict[Node, Offer]]:
    planned = plan(poser_of(program, options), options.strategy, Stopwatch())
    return planned.problem, planned.outcome.moves


def _all_in_place(program: Program, options: Options) -> tuple[Problem, dict[Node, Offer]]:
    graph = build_graph(program, _in_place(options), load_plugins(options.plugins), prune=False)
    problem = pose(graph)
    return problem, {site: site.moves[0] for site in problem.sites}


def _of_the_plan(
    goal: Goal,
    public: Signature | None,
    rules: Sequence[Rule],
    source: Source,
    problem: Problem,
    moves: dict[Node, Offer],
) -> Iterator[Found]:
    if not public:
        yield from built_in.OfThePlan(source, local_facts(problem.graph, moves)).answers(goal)
    if public or (rules and goal.relation == "conflict"):
        relations = Public(source, public_relations(problem, moves), rules)
        yield from relations.answers(public) if public else relations.conflicts()
