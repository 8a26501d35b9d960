"""Under `--allow reorder` the optimum is the least over all orders, and the values stay."""

from dataclasses import replace
from itertools import islice
from random import Random

import pytest
from lowest import every_order, straight_program
from properties.plans import assert_right
from properties.subjects import for_programs
from properties.test_peak import seeds

import insitu


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.parametrize("criterion", ["traffic", "peak"])
def test_the_optimum_is_the_least_over_all_orders(criterion, seed):
    random, orders = Random(seed), []
    while not 2 < len(orders) <= 24:
        program = insitu.parse(straight_program(random, random.randint(3, 5)))
        orders = list(islice(every_order(program), 25))
    options = insitu.Options(dealloc=criterion == "peak", objective=criterion)
    least = min(insitu.bufferize(order, options).report.cost[criterion] for order in orders)
    report = insitu.bufferize(program, replace(options, allow="reorder")).report
    assert (report.cost[criterion], report.status) == (least, "optimal")


@for_programs(15, max_ops=25)
def test_another_order_gives_the_same_values_and_costs_no_more(example, random):
    options = insitu.Options(
        dealloc=random.random() < 0.3, objective=random.choice(["", "peak"]) or ()
    )
    done = insitu.bufferize(example.program, replace(options, allow="reorder"))
    assert_right(example, done.program, options)
    kept, first = insitu.bufferize(example.program, options).report, options.criteria[0]
    assert done.report.lower_bound[first] <= done.report.cost[first] <= kept.cost[first]
