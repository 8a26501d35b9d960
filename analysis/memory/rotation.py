"""How many trips a buffer outlives when a loop carries it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from insitu.analysis.memory.flow import Flow, closure
from insitu.analysis.memory.ops import is_buffer, junctions
from insitu.ir.program import Op, Value

_OLDEST = 8  # a buffer that may be carried for more trips is taken to stay for ever


class Carried:
    """The buffers that one loop carries, which go by their positions."""

    def __init__(self, loop: Op, flow: Flow) -> None:
        self._loop, self._flow = loop, flow
        found = junctions(loop)
        (_, self.inits), (_, yielded) = found[0].senders
        self.arguments = found[0].receivers[0][1]
        self.yielded = [flow.root(value) for value in yielded]
        self._boundary = {*self.arguments, *loop.results}
        self._next: dict[Value, set[int]] = defaultdict(set)  # where a root is on the next trip
        self._last_use: dict[int, int] = {}  # within one trip
        for position, argument in enumerate(self.arguments):
            if is_buffer(argument) and flow.root(argument) is argument:
                for root in closure([self.yielded[position]], flow.sources, self._is_inside):
                    self._next[root].add(position)
                later = closure(flow.targets.get(argument, ()), flow.targets, self._is_inside)
                aliases = [argument, *filter(self._is_inside, later)]
                self._last_use[position] = max(flow.last_use.get(root, 0) for root in aliases)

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

    def sole_inits(self) -> dict[Value, int]:
        """The roots that nothing uses from the loop on, but for one carried value."""
        flow, start = self._flow, self._flow.start[self._loop]
        places: dict[Value, list[int]] = defaultdict(list)
        for position, init in enumerate(self.inits):
            places[flow.root(init)].append(position)
        return {
            root: position
            for root, (position, *others) in places.items()
            if not others
            and position in self._last_use
            and flow.last_use[root] == start
            and all(
                target in self._boundary or flow.reach.get(target, 0) < start
                for target in flow.targets[root]
            )
        }

    def _is_inside(self, root: Value) -> bool:
        born = self._flow.born.get(root, 0)
        return root not in self._boundary and born >= self._flow.start[self._loop]
