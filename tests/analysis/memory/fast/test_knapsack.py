import random
from itertools import combinations

import pytest

from insitu.analysis.memory.fast.knapsack import Item, most_valuable, value_of


def drawn_items(seed, count, steps):
    rng = random.Random(seed)

    def span():
        first = rng.randrange(steps)
        return first, first + rng.randrange(steps // 2), rng.randint(1, 40)

    return [
        Item(rng.randint(1, 99), [span() for _ in range(rng.randint(1, 2))]) for _ in range(count)
    ]


def most_held(items):
    spans = [span for item in items for span in item.spans]
    return max((sum(n for a, b, n in spans if a <= step <= b) for step, _, _ in spans), default=0)


@pytest.mark.parametrize("seed", range(20))
def test_few_items_get_the_best_choice(seed):
    items = drawn_items(seed, 8, 12)
    subsets = (subset for count in range(9) for subset in combinations(items, count))
    best = max(value_of(subset) for subset in subsets if most_held(subset) <= 60)
    chosen = most_valuable(items, 60)
    assert most_held(chosen) <= 60 and value_of(chosen) == best


def test_many_items_at_once_leave_no_room_for_another():
    items = drawn_items(0, 60, 10)
    chosen = most_valuable(items, 400)
    assert most_held(chosen) <= 400
    assert all(most_held([*chosen, item]) > 400 for item in items if item not in chosen)
