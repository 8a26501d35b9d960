import random

import pytest

from insitu.analysis.memory.profile import Profile


def random_spans(seed, count, steps):
    rng = random.Random(seed)
    starts = [rng.randrange(steps) for _ in range(count)]
    return [(s, s + int(rng.expovariate(8 / steps)), 64 * rng.randrange(40)) for s in starts]


def most_live(spans):
    return max(sum(size for a, b, size in spans if a <= step <= b) for step, _, _ in spans)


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
