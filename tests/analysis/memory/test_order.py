"""The search for an order, its cuts and its witnesses, against brute force on drawn problems."""

from itertools import permutations
from random import Random

import pytest
from msgspec.structs import replace

from insitu.analysis.budget import Budget, Work
from insitu.analysis.memory.order import search
from insitu.analysis.memory.order.cuts import cut_at
from insitu.analysis.memory.order.relaxation import Held, Moment, Relaxation, Task
from insitu.analysis.memory.order.witnesses import DeadEnd, validate
from insitu.ir.errors import InternalError


def drawn(seed, count=7):
    random = Random(seed)
    after = [random.sample(range(n), min(n, random.randint(0, 2))) for n in range(count - 1)]
    after.append(range(count - 1))
    tasks = []
    for row in after:
        own = random.choice([0, 0, 3])
        tasks.append(Task(None, tuple(sorted(row)), own, random.choice([0, own])))
    held = []
    for maker in [None, *range(count - 1)]:
        readers = [n for n, row in enumerate(after[:-1]) if maker in row] or [count - 1]
        readers = random.sample(range(count), 2) if maker is None else readers
        keepers = [reader for reader in readers if random.random() < 0.6]
        held.append(Held(None, random.randint(1, 9), maker, tuple(readers), tuple(keepers)))
    return Relaxation(tuple(tasks), tuple(held))


def is_allowed(problem, order):
    return all(set(problem.tasks[task].after) <= set(order[:n]) for n, task in enumerate(order))


def profiles(problem):
    *free, last = range(len(problem.tasks))
    orders = ((*order, last) for order in permutations(free))
    return [problem.profile(order) for order in orders if is_allowed(problem, order)]


@pytest.mark.parametrize("seed", range(40))
def test_the_order_is_the_lowest_and_its_witness_shows_no_more(seed):
    problem = drawn(seed)
    lowest = search.lowest_order(problem, Budget())
    least = min(max(profile.values()) for profile in profiles(problem))
    assert is_allowed(problem, lowest.order)
    assert problem.peak(lowest.order) == lowest.peak == lowest.bound == least
    with pytest.raises(InternalError):
        validate(problem, replace(lowest.witness, bytes=least + 1))


@pytest.mark.parametrize("seed", range(15))
def test_a_cut_is_the_least_that_is_live_at_its_moment(seed):
    problem = drawn(seed)
    every = profiles(problem)
    for moment in every[0]:
        cut, _ = cut_at(problem, moment, Budget().steps(Work.CUTS))
        assert cut.bytes == min(profile[moment] for profile in every)
        assert cut.bytes == sum(held.size for held in cut.live) + problem.own_bytes(moment)
        validate(problem, cut)
        with pytest.raises(InternalError):
            validate(problem, replace(cut, bytes=cut.bytes + 1))


def test_a_cut_with_no_steps_to_spend_is_lower_and_still_valid():
    for seed in range(15):
        problem, moment = drawn(seed), Moment(3, True)
        cut, _ = cut_at(problem, moment, Budget(effort=0).steps(Work.CUTS))
        validate(problem, cut)
        assert cut.bytes <= min(profile[moment] for profile in profiles(problem))


def test_a_dead_end_that_lacks_a_state_is_refused():
    found = (search.lowest_order(problem := drawn(seed), Budget()).witness for seed in range(200))
    witness = next(w for w in found if isinstance(w, DeadEnd) and len(w.states) > 1)
    for state in witness.states:
        with pytest.raises(InternalError):
            validate(problem, replace(witness, states=witness.states - {state}))


def test_a_long_problem_is_searched_stretch_by_stretch(monkeypatch):
    monkeypatch.setattr(search, "_LONGEST", 8)
    gains = 0
    for seed in range(10):
        problem = drawn(seed, count=30)
        lowest = search.lowest_order(problem, Budget())
        assert sorted(lowest.order) == list(range(30)) and is_allowed(problem, lowest.order)
        assert lowest.bound <= lowest.peak == problem.peak(lowest.order)
        gains += problem.peak(range(30)) - lowest.peak
    assert gains > 0
