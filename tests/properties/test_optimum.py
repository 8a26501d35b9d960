"""The search finds the least traffic of all the plans that the rules accept, pruned or not."""

from itertools import product
from math import gcd, inf, prod
from unittest.mock import patch

from hypothesis import assume
from properties.plans import graph_of
from properties.subjects import cases, for_programs, some_options

from insitu.analysis.budget import Budget, Work
from insitu.analysis.solve import exact, sweep
from insitu.analysis.solve.incumbent import Incumbent
from insitu.analysis.solve.optimal import optimize
from insitu.analysis.solve.pose import pose
from insitu.analysis.solve.strategies import solve
from insitu.rules.ground.grounding import second_opinion
from insitu.rules.options import STRATEGIES

PROVED = 2  # the stages of a cost: demands to stay in place, and the first criterion


def optimum(problem):
    outcome = solve(problem, "optimal", Budget())
    assert outcome.is_proved
    choice = tuple(site.moves.index(outcome.moves[site]) for site in problem.sites)
    assert problem.whole()[0].cost(choice)[:PROVED] == outcome.cost[:PROVED]
    return outcome.cost[:PROVED]


def by_clingo(problem):
    """Its weights have 32 bits, so each stage is given in units of their common divisor."""
    names = {atom: name for name, atom in problem.atoms.items()}
    costs = problem.costs()
    units = [gcd(*(cost[stage] for cost in costs.values())) or 1 for stage in range(PROVED)]
    lines = [f":- not 1 {{ {'; '.join(map(names.get, site))} }} 1." for site in problem.site_atoms]
    for number, (body, cost) in enumerate([((), problem.prices.zero), *costs.items()]):
        literals = ", ".join("not " * (atom < 0) + names[abs(atom)] for atom in body) or "#true"
        for stage, unit in enumerate(units):
            lines.append(f":~ {literals}. [{cost[stage] // unit}@{-stage}, {number}]")
    found = second_opinion(problem.facts, "\n".join(lines))
    return tuple(amount * unit for amount, unit in zip(found, units, strict=True))


@for_programs(40, max_ops=16)
def test_the_optimum_is_that_of_brute_force(example, random):
    options = some_options(
        random, objective=random.choice(["moved", "traffic", "copied", "copies"])
    )
    circuit, _ = pose(graph_of(example.program, options)).whole()
    assume(prod(circuit.widths) <= 1000)
    costs = map(circuit.cost, product(*map(range, circuit.widths)))
    least = min(cost[:PROVED] for cost in costs if cost is not None)
    problem = pose(graph_of(example.program, options, prune=True))
    assert optimum(problem) == least, options
    with patch.object(sweep, "cheapest", side_effect=sweep.TooWide):  # so that Z3 gets each part
        assert optimum(problem) == least, options
    with patch.object(exact, "LARGE", 0):  # so that each part is solved lazily
        assert optimum(problem) == least, options


@for_programs(40, max_ops=16)
def test_the_sweep_and_z3_find_the_cheapest_plan_in_every_stage(example, random):
    circuit, _ = pose(graph_of(example.program, some_options(random))).whole()
    assume(prod(circuit.widths) <= 1000)
    costs = sorted({*map(circuit.cost, product(*map(range, circuit.widths)))} - {None})
    with patch.object(sweep, "_TESTS", inf):
        for most in None, costs[0], random.choice(costs):
            assert circuit.cost(sweep.cheapest(circuit, most)) == costs[0]
    optimize(best := Incumbent(circuit), PROVED, Budget().steps(Work.PARTS))
    assert best.cost == tuple(best.bound) == costs[0]


@for_programs(25, also=cases()[::3])
def test_the_optimum_is_that_of_clingo_and_no_greedy_plan_beats_it(example, random):
    options = some_options(random)
    problem = pose(graph_of(example.program, options, prune=True))
    least = optimum(problem)
    assert least == by_clingo(pose(graph_of(example.program, options))), options
    with patch.object(exact, "LARGE", 0):
        assert optimum(problem) == least, options
    for strategy in STRATEGIES[1:]:
        assert solve(problem, strategy, Budget()).cost[:PROVED] >= least, (strategy, options)
