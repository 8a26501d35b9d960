"""The index of constant boxes never passes over one that touches."""

from random import Random

from insitu.rules.ground.segments import SegmentIndex


def meet(one, other):
    return (
        not one
        or not other
        or all(a < d and c < b for (a, b), (c, d) in zip(one, other, strict=True))
    )


def test_it_finds_every_box_that_touches_and_skips_others():
    random, skipped = Random(0), 0

    def box():
        starts = random.randrange(12), random.randrange(12)
        return (
            tuple((s, s + random.randint(1, 4)) for s in starts) if random.random() < 0.9 else None
        )

    for _ in range(200):
        items, asked = [box() for _ in range(20)], box()
        index = SegmentIndex(items)
        for start in range(len(items)):
            passed_over = items[start : index.first(asked, start)]
            assert not any(meet(asked, item) for item in passed_over)
            skipped += len(passed_over)
    assert skipped > 1000
