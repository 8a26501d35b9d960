"""The most valuable items that never hold more than a capacity at once: a knapsack over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from insitu.analysis.memory.profile import Interval, Profile

_MOST_STATES = 300_000  # that the exact sweep may look at


class Item(Struct, frozen=True, eq=False):
    value: float
    spans: Sequence[Interval]

    @property
    def size(self) -> int:
        return max(size for _, _, size in self.spans)

    @property
    def area(self) -> int:
        return sum((last - first + 1) * size for first, last, size in self.spans)


_MERITS: tuple[Callable[[Item], float], ...] = (
    lambda item: item.value / max(item.area, 1),
    lambda item: item.value / max(item.size, 1),
    lambda item: item.value,
)


def most_valuable(items: Sequence[Item], capacity: int) -> list[Item]:
    """Exact where few items compete at a time, and otherwise the best of three greedy orders."""
    items = [item for item in items if item.size <= capacity]
    if peak(items) <= capacity:
        return items
    if (exact := _sweep(items, capacity)) is not None:
        return exact
    orders = (sorted(items, key=merit, reverse=True) for merit in _MERITS)
    return max((also_fitting([], order, capacity) for order in orders), key=value_of)


def value_of(items: Sequence[Item]) -> float:
    return sum(item.value for item in items)


def peak(items: Sequence[Item]) -> int:
    return _profile(items, []).peak


def also_fitting(taken: Sequence[Item], others: Sequence[Item], capacity: int) -> list[Item]:
    """Each of the others in turn, if there is still room for it."""
    profile = _profile(taken, others)
    profile.peak = capacity
    return [item for item in others if profile.admit(item.spans)]


def _profile(taken: Sequence[Item], others: Sequence[Item]) -> Profile:
    ends = (last for item in (*taken, *others) for _, last, _ in item.spans)
    return Profile(max(ends, default=0) + 1, [span for item in taken for span in item.spans])


def _sweep(items: Sequence[Item], capacity: int) -> list[Item] | None:
    """Dynamic programming over time. None if it would take too long.

    A state is the set of the taken items that have begun and not ended, as bits. It has the bytes
    that they hold now, and the best value and choice that lead to it.
    """
    events = sorted(
        event
        for number, item in enumerate(items)
        for first, last, size in item.spans
        for event in ((first, True, number, size), (last + 1, False, number, -size))
    )
    totals = [2 * len(item.spans) for item in items]
    seen, work = [0] * len(items), 0
    states: dict[int, tuple[float, int, int]] = {0: (0.0, 0, 0)}
    for _, _, number, change in events:
        if (work := work + len(states)) > _MOST_STATES:
            return None
        bit, gain = 1 << number, items[number].value
        if not seen[number]:
            states |= {s | bit: (v + gain, held, c | bit) for s, (v, held, c) in states.items()}
        seen[number] += 1
        for state in [state for state in states if state & bit]:
            value, held, choice = states.pop(state)
            after = state ^ bit if seen[number] == totals[number] else state
            if held + change <= capacity and (after not in states or states[after][0] < value):
                states[after] = value, held + change, choice
    choice = states[0][2]
    return [item for number, item in enumerate(items) if choice >> number & 1]
