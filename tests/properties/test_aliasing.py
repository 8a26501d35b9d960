"""The relations of values are true of the output, and the same however they are asked for."""

from properties.overlaps import judged
from properties.plans import graph_of, legal_choices
from properties.subjects import cases, for_programs, some_options

from insitu import Options
from insitu._query import vocabulary_of
from insitu.analysis.explain.wording import RULES as RULE_NAMES
from insitu.analysis.solve.pose import pose
from insitu.rules.engine.from_clingo import rule_from
from insitu.rules.ground.evaluation import Evaluation, needed_for, parse_rules
from insitu.rules.ground.grounding import rule_text
from insitu.rules.query.goal import parse_question
from insitu.rules.query.question import Question
from insitu.rules.query.vocabulary import own_conflicts


@for_programs(30, also=cases()[::4])
def test_the_relations_are_true_of_the_output(example, random):
    _, wrong = judged(example, random)
    assert not wrong


PAIRS = ("alias", "equivalent", "shares", "copied", "is_view")
RULES = [f"conflict(is_{name}, A, B) :- {name}(A, B), tensor(A), tensor(B)." for name in PAIRS]
RULES += [
    f"conflict(is_{name}, A, A) :- {name}(A, _, _), tensor(A)." for name in ("reads", "writes")
]


@for_programs(12, also=cases()[1::6], max_ops=25)
def test_a_rule_file_sees_under_open_moves_what_a_query_does_under_the_plan(example, random):
    rules = [rule_from(each.tree, "own.lp") for each in parse_rules("".join(RULES), "own.lp")]
    graph = graph_of(example.program, some_options(random))
    plain, ruled = pose(graph), pose(graph, rules=own_conflicts(rules))
    circuit, numbers = ruled.whole()
    for choice in legal_choices(plain, random, 2):
        values = circuit.evaluate(choice)
        found = {name for name, atom in ruled.conflicts if values[numbers[atom]]}
        moves = {site: site.moves[at] for site, at in zip(plain.sites, choice, strict=True)}
        rows = vocabulary_of(plain, moves, rules).all_rows(("conflict", 3))
        asked = {"conflict({},{},{})".format(*row) for row in rows}
        assert found == asked


@for_programs(6, also=cases()[2::12], max_ops=25)
def test_a_bound_term_gives_the_rows_of_the_whole_and_each_has_a_derivation(example, random):
    problem = pose(graph_of(example.program, Options()))
    moves = {site: random.choice(site.moves[:2]) for site in problem.sites}
    for name in ("alias", "equivalent", "live", "dominates", "reads", "writes", "conflict"):
        whole = Question(parse_question(name), (), RULE_NAMES)
        found = whole.answers(vocabulary_of(problem, moves), why=True)
        assert all(each.why[-1].rule or name in ("reads", "writes") for each in found)
        at = random.randrange(2) + (name == "conflict")
        rows = [each.terms for each in found]
        for term in {
            row[at] for row in random.sample(rows, min(len(rows), 2)) if name != "conflict"
        }:
            text = term if isinstance(term, int) else f"{term.name}:{term.line}"
            bound = Question(parse_question(f"{name}({'_, ' * at}{text})"), (), RULE_NAMES)
            asked = {each.terms for each in bound.answers(vocabulary_of(problem, moves), why=False)}
            assert asked == {row for row in rows if row[at] == term}


@for_programs(12, also=cases()[3::6], max_ops=25)
def test_liveness_and_dominance_are_the_specifications(example, _):
    problem = pose(graph_of(example.program, Options()))
    vocabulary = vocabulary_of(problem, {})
    liveness, numbers, points = vocabulary.liveness, vocabulary.source.numbers, {}

    def at(point):
        return points.setdefault(point, len(points))

    facts = [f"next({at(a)},{at(b)})." for a, row in list(liveness.successors.items()) for b in row]
    facts += [f"entry({at(op.body)})." for op in problem.graph.signatures if op.regions[0]]
    defined = {value: point for value, point in liveness.definitions.items() if value in numbers}
    for value, point in defined.items():
        facts.append(f"defines({at(point)},{numbers[value]}).")
        for user in (at((op, False)) for op in liveness.users[value]):
            facts.append(f"uses(({user},{numbers[value]}),{user},{numbers[value]}).")
    rules = parse_rules(rule_text("spec"), "spec.lp")
    live, dominates = (
        {tuple(x.number for x in row.arguments) for row in Evaluation(needed_for(rules, each), facts).rows(each)}
        for each in (("live", 2), ("dominates", 2))
    )  # fmt: skip
    lines = {at((op, True)): line for op, line in liveness.lines.items()}
    assert set(vocabulary.all_rows(("live", 2))) == {(v, lines[p]) for v, p in live if p in lines}
    functions = {numbers[value]: vocabulary.source.values[value].function for value in defined}
    ours = {row for row in vocabulary.all_rows(("dominates", 2)) if functions.keys() >= set(row)}
    assert ours == {(a, b) for a, b in dominates if functions[a] == functions[b]}
