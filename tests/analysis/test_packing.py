import random
from itertools import combinations

import pytest

from insitu.analysis.memory.packing import height, pack
from insitu.analysis.memory.profile import Profile


def random_spans(seed, count, steps):
    rng = random.Random(seed)
    starts = [rng.randrange(steps) for _ in range(count)]
    return [(s, s + int(rng.expovariate(8 / steps)), 64 * rng.randrange(40)) for s in starts]


def most_live(spans):
    return max(sum(size for a, b, size in spans if a <= step <= b) for step, _, _ in spans)


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_meet_never_overlap_and_little_is_wasted(seed):
    spans = random_spans(seed, 30, 40)
    offsets = pack(spans)
    for (a, at), (b, bt) in combinations(zip(spans, offsets, strict=True), 2):
        if a[0] <= b[1] and b[0] <= a[1] and a[2] and b[2]:
            assert at + a[2] <= bt or bt + b[2] <= at
    assert all(offset % 64 == 0 for offset in offsets)
    assert height(spans, offsets) <= 1.02 * most_live(spans)


@pytest.mark.parametrize("seed", range(5))
def test_a_profile_admits_just_the_changes_that_keep_its_peak(seed):
    spans = random_spans(seed, 40, 1500)
    steps, peak = max(last for _, last, _ in spans) + 1, most_live(spans)
    profile, verdicts = Profile(steps, spans), set()
    assert profile.peak == peak
    for first, last, size in random_spans(seed + 100, 60, 1000):
        span = first, min(last, steps - 1), size
        fits = most_live([*spans, span]) <= peak
        assert profile.admit([span]) == fits
        spans += [span] * fits
        verdicts.add(fits)
    assert verdicts == {False, True}
