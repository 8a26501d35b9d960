"""On programs with one hazard each, every plan that the rules accept computes the same.

A random plan of a drawn program seldom rests on one of the rarer rules alone. These do.
"""

from itertools import product

import pytest
from properties.hazards import HAZARDS, hazard
from properties.plans import assert_right, carried_out, graph_of, solved_by

from insitu import Options
from insitu.analysis.solve.pose import pose


@pytest.mark.parametrize("name", HAZARDS)
def test_every_legal_plan_computes_the_same(name):
    example = hazard(name)
    problem = pose(graph_of(example.program, Options()))
    circuit, _ = problem.whole()
    plans = product(*map(range, circuit.widths))
    legal = [choice for choice in plans if circuit.cost(choice) is not None]
    assert legal
    for choice in legal:
        assert_right(example, carried_out(solved_by(problem, choice)), Options())
