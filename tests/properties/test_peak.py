"""The lowest peak, and the least traffic under a limit, are those of brute force."""

from dataclasses import replace

import pytest
from hypothesis import assume
from lowest import every_plan
from properties.subjects import for_programs

import insitu


@for_programs(20, constant=True, max_ops=12)
def test_the_lowest_peak_is_that_of_brute_force(example, random):
    options = insitu.Options(dealloc=True, objective="peak,traffic")
    plans = every_plan(example.program, options, 150)
    assume(plans)
    report = insitu.bufferize(example.program, options).report
    assert report.cost.peak == min(plans)[0]
    assert report.lower_bound["peak"] <= report.cost.peak

    limit = random.choice(sorted(plans))[0]
    limited = replace(options, objective=(), memory_limit=limit)
    traffic = insitu.bufferize(example.program, limited).report.cost.traffic
    assert traffic == min(traffic for peak, traffic in plans if peak <= limit) + own_traffic(
        example
    )
    if report.cost.peak:
        with pytest.raises(insitu.InputError, match="fits in"):
            insitu.bufferize(example.program, replace(limited, memory_limit=report.cost.peak - 1))


def own_traffic(example):
    """Of the program's own `linalg.copy` ops, which brute force leaves out."""
    done = insitu.bufferize(example.program).report.cost.traffic
    return done - insitu.Experiment(example.program).solve().cost
