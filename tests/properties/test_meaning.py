"""Whatever the rules accept computes what the tensor program does."""

from dataclasses import replace

from properties.plans import assert_right, carried_out, graph_of, legal_choices, solved_by
from properties.subjects import cases, for_programs, some_options

import insitu
from insitu.analysis.solve.pose import pose
from insitu.rules.options import STRATEGIES


@for_programs(60, also=cases())
def test_a_random_legal_plan_computes_the_same(example, random):
    options = some_options(random)
    problem = pose(graph_of(example.program, options))
    for choice in legal_choices(problem, random, 3):
        assert_right(example, carried_out(solved_by(problem, choice)), options)


@for_programs(15)
def test_every_strategy_computes_the_same(example, random):
    options, seen = some_options(random, dealloc=random.random() < 0.3), set()
    for strategy in STRATEGIES:
        done = insitu.bufferize(example.program, replace(options, strategy=strategy))
        if done.text not in seen:
            seen.add(done.text)
            assert_right(example, done.program, options)
