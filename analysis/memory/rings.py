"""How many trips a buffer outlives when a loop carries it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.buffers.ops import is_buffer, junctions
from insitu.ir.program import Op, Value
from insitu.rules.model.contents import closure

_OLDEST = 8  # a buffer that may be carried for more trips is taken to stay for ever
_MOST_SPARES = 64  # to consider for one ring


class Carried:
    """The buffers that one loop carries, which go by their positions."""

    def __init__(self, loop: Op, aliases: Aliases) -> None:
        self._loop, self._aliases = loop, aliases
        found = junctions(loop)
        (_, self.inits), (_, yielded) = found[0].senders
        self.arguments = found[0].receivers[0][1]
        self.yielded = [aliases.root(value) for value in yielded]
        self._boundary = {*self.arguments, *loop.results}
        self._next: dict[Value, set[int]] = defaultdict(set)  # where a root is on the next trip
        self._last_use: dict[int, int] = {}  # within one trip
        for position, argument in enumerate(self.arguments):
            if is_buffer(argument) and aliases.root(argument) is argument:
                for root in self._within([self.yielded[position]], aliases.sources):
                    self._next[root].add(position)
                later = self._within(aliases.targets.get(argument, ()), aliases.targets)
                roots = [argument, *filter(self._is_inside, later)]
                self._last_use[position] = max(aliases.last_use.get(root, 0) for root in roots)

    def positions(self, roots: Iterable[Value]) -> set[int]:
        """Where the next trip may find these buffers."""
        return {position for root in roots for position in self._next.get(root, ())}

    def trips_until_dead(self, positions: set[int], step: int) -> int | None:
        """How many trips pass before the buffers at these positions are dead at the step."""
        for trips in range(_OLDEST):
            if all(self._last_use[position] < step for position in positions):
                return trips
            positions = self.positions(self.arguments[position] for position in positions)
        return None

    def spares(self, step: int, age: int, suits: Callable[[Value], bool]) -> list[Value | None]:
        """For each turn of a ring, an initial buffer of the loop that is dead just then."""
        found: list[Value | None] = [None] * (age + 1)
        for root, position in islice(self.sole_inits.items(), _MOST_SPARES):
            turn = self.trips_until_dead({position}, step)
            if turn is not None and turn <= age and not found[turn] and suits(root):
                found[turn] = root
        return found

    @cached_property
    def sole_inits(self) -> dict[Value, int]:
        """The roots that nothing uses from the loop on, but for one carried value."""
        aliases, start = self._aliases, self._aliases.start[self._loop]
        places: dict[Value, list[int]] = defaultdict(list)
        for position, init in enumerate(self.inits):
            places[aliases.root(init)].append(position)
        return {
            root: position
            for root, (position, *others) in places.items()
            if not others
            and position in self._last_use
            and aliases.last_use[root] == start
            and all(
                target in self._boundary or aliases.reach.get(target, 0) < start
                for target in aliases.targets[root]
            )
        }

    def served_by(self, ring: Collection[Value], others: Collection[Value]) -> set[Value]:
        """The loop's own roots that may be in the ring, and are never one of the others."""
        aliases, start, end = (
            self._aliases,
            self._aliases.start[self._loop],
            self._aliases.end(self._loop),
        )

        def onward(root: Value) -> list[Value]:
            return [x for x in aliases.targets.get(root, ()) if start <= aliases.born[x] <= end]

        reached = closure(ring, onward).difference(ring)
        sources = {source for root in reached for source in aliases.sources[root]}
        strangers = [x for x in sources - reached if x in others and x not in ring]
        return reached - closure(strangers, onward)

    def _within(self, roots: Iterable[Value], edges: Mapping[Value, Sequence[Value]]) -> set[Value]:
        return closure(roots, lambda root: edges.get(root, ()) if self._is_inside(root) else ())

    def _is_inside(self, root: Value) -> bool:
        born = self._aliases.born.get(root, 0)
        return root not in self._boundary and born >= self._aliases.start[self._loop]
