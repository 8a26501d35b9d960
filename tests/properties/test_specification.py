"""The specification and the fast rules accept the same plans, legal and illegal."""

from properties.plans import assert_same_verdicts, graph_of
from properties.subjects import cases, for_programs, some_options

from insitu.analysis.solve.planner import pose


@for_programs(30, also=cases(), max_ops=30)
def test_the_specification_and_the_fast_rules_accept_the_same_plans(example, random):
    assert_same_verdicts(pose(graph_of(example.program, some_options(random))), random, 12)
