"""Where sizes and trips are constant and nothing branches, a cost is what the interpreter counts."""

from dataclasses import asdict

from properties.plans import assert_right, carried_out, graph_of, legal_choices, solved_by
from properties.subjects import for_programs, some_options

import insitu
from insitu.analysis.solve.pose import pose
from insitu.rules.options import STRATEGIES


@for_programs(40, constant=True)
def test_the_reported_cost_is_the_interpreted_cost(example, random):
    options = some_options(
        random, strategy=random.choice(STRATEGIES), dealloc=random.random() < 0.3
    )
    done = insitu.bufferize(example.program, options)
    for outcome in assert_right(example, done.program, options):
        counted = asdict(outcome.counts)
        assert {name: done.report.cost[name] for name in counted} == counted, (
            f"{options}\n{done.text}"
        )


@for_programs(25, constant=True)
def test_a_random_legal_plan_copies_what_it_is_charged(example, random):
    options = some_options(random)
    problem = pose(graph_of(example.program, options))
    for choice in legal_choices(problem, random, 2):
        solved = solved_by(problem, choice)
        counts = assert_right(example, carried_out(solved), options)[0].counts
        charged = {n: solved.fixed[n] + paid for n, paid in solved.checked.charged.items()}
        assert round(charged["moved"]) == solved.cost.moved, options
        assert (charged["copied"], charged["copies"]) == (counts.copied, counts.copies), options
