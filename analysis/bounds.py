"""What no plan in a set of plans is below, and what that proves of the best one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, field

from insitu.rules.cost import Bounded, Cost, Standing, in_units
from insitu.rules.options import CRITERIA, Options

PINS, OWN = "pins", "cost"  # demands to stay in place that are not met, and a user's own criterion
TRAFFIC_ROUNDING = 2  # bytes by which it may be off, since its terms are rounded apart


def ranked_by(options: Options, *, has_own_cost: bool) -> tuple[str, ...]:
    """What plans are compared by, most important first."""
    return (PINS, OWN, *options.criteria) if has_own_cost else (PINS, *options.criteria)


class Bounds(Struct, frozen=True):
    """The default says nothing."""

    floors: Mapping[str, float] = field(default_factory=dict)  # each holds for every plan
    in_order: tuple[float, ...] = ()  # no plan comes before this, by what plans are ranked by

    def floor(self, name: str) -> float:
        return self.floors.get(name, 0)

    def least(self, names: Sequence[str]) -> tuple[float, ...]:
        return max(self.in_order, tuple(map(self.floor, names)))

    def raised(self, floors: Mapping[str, float]) -> Bounds:
        """With more that is known of the same plans."""
        higher = {name: max(floor, self.floor(name)) for name, floor in floors.items()}
        return Bounds({**self.floors, **higher}, self.in_order)

    @staticmethod
    def of_all(sets: Iterable[Bounds], names: Sequence[str]) -> Bounds:
        """For the plans of several sets together."""
        sets = list(sets)
        floors = {name: min((each.floor(name) for each in sets), default=0) for name in CRITERIA}
        return Bounds(floors, min((each.least(names) for each in sets), default=()))

    def standing(self, names: Sequence[str], costs: Sequence[float]) -> Standing:
        """Raises InternalError if a bound is above its cost."""
        least, criteria = self.least(names), {}
        for n, (name, cost) in enumerate(zip(names, costs, strict=True)):
            ties = least[n] if least[:n] == tuple(costs[:n]) else 0
            criteria[name] = Bounded(cost, max(ties, self.floor(name)))
        del criteria[PINS]
        return Standing(criteria)

    def of_every_criterion(self, standing: Standing, cost: Cost) -> dict[str, float]:
        """The floors, the first criterion's bound, and what follows from them for the others."""
        first, found = next(iter(standing.criteria.items()))
        least = {name: self.floor(name) for name in CRITERIA}
        if first in least:
            least[first] = found.bound
        least["traffic"] = max(least["traffic"], 2 * least["copied"])
        least["moved"] = max(least["moved"], least["traffic"] - TRAFFIC_ROUNDING)
        return {name: Bounded(cost[name], bound).bound for name, bound in least.items()}


def as_reported(amounts: Mapping[str, float]) -> dict[str, float]:
    """Rounded as a `Cost` is."""
    rounded = {name: in_units(name, amount) for name, amount in amounts.items()}
    return rounded | {"traffic": 2 * rounded["copied"] + rounded["refilled"]}
