import random
from itertools import combinations

import pytest
import z3

from insitu.analysis.budget import Budget, Steps
from insitu.analysis.memory.packing import height, pack
from insitu.analysis.memory.packing.offsets import validate
from insitu.analysis.memory.packing.search import fit
from insitu.ir.errors import InternalError


def meet(a, b):
    return a[0] <= b[1] and b[0] <= a[1]


def is_packing(spans, offsets):
    pairs = combinations(zip(spans, offsets, strict=True), 2)
    return min(offsets) >= 0 and not any(
        meet(a, b) and max(at, bt) < min(at + a[2], bt + b[2]) for (a, at), (b, bt) in pairs
    )


def most_live(spans):
    return max(sum(size for a, b, size in spans if a <= step <= b) for step, _, _ in spans)


def scattered(seed, count, steps):
    rng = random.Random(seed)
    starts = [rng.randrange(steps) for _ in range(count)]
    return [(s, s + int(rng.expovariate(8 / steps)), 64 * rng.randrange(40)) for s in starts]


def cut_up(seed, count):
    """The pieces of a block of 1,000 bytes, which therefore fit in it with no gap."""
    rng, pieces = random.Random(seed), [(0, 999, 1000)]
    while len(pieces) < count:
        first, last, size = piece = max(
            rng.choices(pieces, k=2), key=lambda p: p[2] * (p[1] - p[0])
        )
        if first < last and size > 1:
            pieces.remove(piece)
            step, part = rng.randrange(first, last), rng.randrange(1, size)
            in_time = [(first, step, size), (step + 1, last, size)]
            pieces += rng.choice([in_time, [(first, last, part), (first, last, size - part)]])
    return pieces


def always_full(seed):
    """Buffers that fill 7 bytes, of which some die at each step and others take their bytes."""
    rng, spans, live = random.Random(seed), [], []
    for step in range(25):
        free = 7 - sum(size for _, size in live)
        while free:
            live.append((step, size := rng.randint(1, min(free, 4))))
            free -= size
        rng.shuffle(live)
        kept = rng.randrange(1, len(live)) if step < 24 else 0
        spans += [(first, step, size) for first, size in live[kept:]]
        del live[kept:]
    return spans


def fits_by_z3(spans, capacity):
    solver, offsets = z3.SolverFor("QF_IDL"), z3.IntVector("offset", len(spans))
    pairs = list(zip(spans, offsets, strict=True))
    solver.add([z3.And(at >= 0, at <= capacity - span[2]) for span, at in pairs])
    for (a, at), (b, bt) in combinations(pairs, 2):
        if meet(a, b):
            solver.add(z3.Or(bt - at >= a[2], at - bt >= b[2]))
    return solver.check() == z3.sat


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_meet_never_overlap_and_little_is_wasted(seed):
    spans = scattered(seed, 30, 40)
    offsets = pack(spans)
    assert is_packing(spans, offsets) and all(offset % 64 == 0 for offset in offsets)
    assert height(spans, offsets) <= 1.02 * most_live(spans)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_a_packing_without_gaps_that_greedy_orders_miss(seed):
    spans = cut_up(seed, 100)
    offsets = pack(spans)
    assert is_packing(spans, offsets) and height(spans, offsets) == 1000
    assert height(spans, pack(spans, budget=Budget(effort=0))) > 1020


def test_the_search_agrees_with_z3():
    verdicts = set()
    for seed in range(150, 180):
        spans = sorted(always_full(seed))
        offsets = fit(spans, 7, Steps(10**9, Budget()))
        if offsets is None:
            assert not fits_by_z3(spans, 7), spans
        else:
            assert is_packing(spans, offsets) and height(spans, offsets) == 7
        verdicts.add(offsets is None)
    assert verdicts == {False, True}


def test_sizes_beyond_64_bits_are_packed_too():
    spans = [(a, b, (size << 60) + 1) for a, b, size in cut_up(0, 40)]
    assert is_packing(spans, pack(spans))


def test_the_validator_refuses_just_what_overlaps():
    rng, verdicts = random.Random(0), set()
    for _ in range(500):
        spans = [(a := rng.randrange(6), a + rng.randrange(3), rng.randrange(4)) for _ in range(4)]
        offsets = [rng.randrange(-1, 8) if size else 0 for _, _, size in spans]
        verdicts.add(is_packing(spans, offsets))
        if is_packing(spans, offsets):
            validate(spans, offsets)
        else:
            with pytest.raises(InternalError):
                validate(spans, offsets)
    assert verdicts == {False, True}
