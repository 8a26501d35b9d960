"""The least peak and the fewest allocated bytes are those of brute force, and no bound is beaten."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random
from runpy import run_path

import pytest
from lowest import every_plan, straight_program
from properties.plans import graph_of
from properties.subjects import SCALE, SEED, for_programs, some_options

import insitu
from insitu.analysis.budget import Budget
from insitu.analysis.memory.bounds.models import occupancy_of
from insitu.analysis.memory.finish import finish
from insitu.analysis.solve.check import check
from insitu.analysis.solve.pose import pose
from insitu.analysis.solve.strategies import solve
from insitu.analysis.stopwatch import Stopwatch
from support import PROGRAMS, stem

BOUNDS = run_path(str(Path(__file__).parents[2] / "benchmarks/bounds.py"))


def seeds(count):
    return range(SEED * 10_000, SEED * 10_000 + round(count * SCALE))


def small(seed, options):
    """A program with few plans, and what each of them costs."""
    random = Random(seed)
    while True:
        program = insitu.parse(straight_program(random, random.randint(4, 6)))
        if (plans := every_plan(program, options, 200)) and len({p["peak"] for p in plans}) > 1:
            return program, plans


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.parametrize("criterion", ["peak", "allocated"])
def test_the_optimum_is_that_of_brute_force(criterion, seed):
    options = insitu.Options(dealloc=True, objective=(criterion, "traffic"))
    program, plans = small(seed, options)
    report = insitu.bufferize(program, options).report
    best = min((plan[criterion], plan["traffic"]) for plan in plans)
    assert (report.cost[criterion], report.cost.traffic) == best
    assert report.lower_bound[criterion] <= best[0]
    assert criterion == "allocated" or report.proved == ("peak", "traffic")


@pytest.mark.parametrize("seed", seeds(4))
def test_a_memory_limit_gives_the_least_traffic_that_fits(seed):
    options = insitu.Options(dealloc=True, objective="traffic")
    program, plans = small(seed, options)
    peaks = sorted({plan["peak"] for plan in plans})
    for limit in peaks[:3]:
        cost = insitu.bufferize(program, replace(options, memory_limit=limit)).report.cost
        assert cost.peak <= limit
        assert cost.traffic == min(plan["traffic"] for plan in plans if plan["peak"] <= limit)
    if peaks[0]:
        with pytest.raises(insitu.InputError, match=r"no plan fits.*\(proved\)"):
            insitu.bufferize(program, replace(options, memory_limit=peaks[0] - 1))


@pytest.mark.parametrize("seed", seeds(10))
def test_no_strategy_moves_or_objective_beats_a_bound(seed):
    program = insitu.parse(BOUNDS["drawn"](seed))
    assert not list(BOUNDS["beaten"](program, Random(f"seed {seed}"), 10, every=False))


@pytest.mark.parametrize(
    ("name", "dice"),
    [("sizes_through_unranked_casts", "seed 1213"), ("many_small_buffers", "seed 1334")],
)
def test_nor_where_sizes_are_derived_or_z3_has_many_sums(name, dice):
    program = insitu.parse((PROGRAMS / "bounds" / f"{name}.mlir").read_text())
    assert not list(BOUNDS["beaten"](program, Random(dice), 10, every=False))


@for_programs(40, max_ops=30)
def test_no_random_plan_takes_less_memory_than_is_surely_live_in_it(example, random):
    options = some_options(random, dealloc=random.random() < 0.6, objective="allocated")
    assert_within_bounds(example.program, options, random)


@pytest.mark.parametrize("path", sorted((PROGRAMS / "bounds").glob("*.mlir")), ids=stem)
@pytest.mark.parametrize("results_owned", [False, True])
def test_nor_on_programs_whose_sizes_or_trips_are_hard_to_follow(path, results_owned):
    options = insitu.Options(dealloc=True, results_owned=results_owned, objective="allocated")
    assert_within_bounds(insitu.parse(path.read_text()), options, Random(0), plans=12)


def assert_within_bounds(program, options, random, plans=3):
    problem = pose(graph_of(program, options))
    models = {name: occupancy_of(name, problem) for name in ("peak", "allocated", "allocs")}
    for _ in range(plans):
        shunned = [m for site in problem.sites for m in site.moves[:-1] if random.random() < 0.4]
        with suppress(insitu.InputError):  # no plan does without those
            banned = [(problem.move_atoms[move],) for move in shunned]
            moves = solve(problem, "random", Budget(), banned=banned).moves
            cost = finish(problem, check(problem, moves), Stopwatch()).cost
            for name, model in models.items():
                assert model.least(moves) <= cost[name], f"{name}\n{options}"
