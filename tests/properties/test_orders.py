"""Under `--allow reorder` the optimum is the least over all orders, and the values stay."""

from dataclasses import replace
from itertools import islice, product
from math import prod
from random import Random

import pytest
from lowest import SHARING_KINDS, every_order, straight_program
from properties.plans import assert_right, graph_of, solved_by
from properties.subjects import for_programs
from properties.test_peak import seeds

import insitu
from insitu.analysis.budget import Budget
from insitu.analysis.forms.reorder import Reordering
from insitu.analysis.solve.pose import pose


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.parametrize("criterion", ["moved", "traffic", "peak"])
def test_the_optimum_is_the_least_over_all_orders(criterion, seed):
    random, orders = Random(seed), []
    while not 2 < len(orders) <= 24:
        program = insitu.parse(straight_program(random, random.randint(3, 5)))
        orders = list(islice(every_order(program), 25))
    options = insitu.Options(dealloc=criterion == "peak", objective=criterion)
    least = min(insitu.bufferize(order, options).report.cost[criterion] for order in orders)
    report = insitu.bufferize(program, replace(options, allow="reorder")).report
    assert (report.cost[criterion], report.status) == (least, "optimal")


def every_cost(program, options, most):
    """Of each legal plan in each order, as it is measured. None if they are too many."""
    problems = [pose(graph_of(order, options)) for order in islice(every_order(program), 9)]
    widths = [[len(site.moves) for site in problem.sites] for problem in problems]
    if not 1 < len(problems) < 9 or sum(map(prod, widths)) > most:
        return None
    return [
        solved_by(problem, choice)
        for problem, row in zip(problems, widths, strict=True)
        for choice in product(*map(range, row))
        if problem.whole()[0].cost(choice) is not None
    ]


@pytest.mark.parametrize("seed", seeds(12))
def test_no_bound_on_all_orders_is_above_brute_force(seed):
    random, plans = Random(seed), None
    options = insitu.Options(dealloc=True, donate_arguments=seed % 2 == 1, allow="reorder")
    while not plans:
        program = insitu.parse(straight_program(random, random.randint(3, 5), SHARING_KINDS))
        plans = every_cost(program, options, 150)
    # The bounds themselves, since a report's may rest on having tried every order.
    reordering = Reordering(graph_of(program, options), Budget())
    for name, floor in (reordering.floors | reordering.data_floors(plans[0])).items():
        assert floor <= min(plan.cost[name] for plan in plans), name
    for name in ("peak", "moved"):
        report = insitu.bufferize(program, replace(options, objective=name)).report
        assert report.lower_bound[name] <= min(plan.cost[name] for plan in plans)


@for_programs(15, max_ops=25)
def test_another_order_gives_the_same_values_and_costs_no_more(example, random):
    options = insitu.Options(
        dealloc=random.random() < 0.3, objective=random.choice(["", "peak"]) or (), effort=0.1
    )
    done = insitu.bufferize(example.program, replace(options, allow="reorder"))
    assert_right(example, done.program, options)
    kept, first = insitu.bufferize(example.program, options).report, options.criteria[0]
    assert done.report.lower_bound[first] <= done.report.cost[first] <= kept.cost[first]
