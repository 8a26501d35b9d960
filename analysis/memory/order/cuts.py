"""The fewest bytes that are live at one moment in any order, as a minimum cut.

The tasks that have run by then hold the moment's ancestors, and with each task its predecessors.
Choosing them is a closure problem. Any flow gives a bound, and the greatest gives the best.
"""

from __future__ import annotations

from collections import defaultdict, deque
from itertools import pairwise

from insitu.analysis.budget import Steps
from insitu.analysis.memory.order.relaxation import Held, Moment, Relaxation
from insitu.analysis.memory.order.witnesses import Cut

_SOURCE, _SINK = -1, -2  # tasks count from 0, and held bytes follow them
_ENDLESS = 1 << 200


def cut_at(relaxation: Relaxation, now: Moment, steps: Steps) -> tuple[Cut, set[int]]:
    """With the tasks that have run in the cheapest state that was found."""
    tasks, network = relaxation.tasks, _Network()
    done, waiting = relaxation.ancestors(tasks[now.task].after), relaxation.descendants([now.task])
    least = relaxation.own_bytes(now)
    open_: list[tuple[Held, set[int], bool]] = []
    for vertex, held in enumerate(relaxation.held, len(tasks)):
        pending = set(held.readers) - done
        if now.is_writing and now.task not in held.keepers:
            pending.discard(now.task)
        is_made = held.maker in done or held.maker is None or now == Moment(held.maker, True)
        if not pending or (held.maker in waiting and not is_made):
            continue
        open_.append((held, pending, is_made))
        if is_made:
            least += held.size
        elif held.maker is not None:
            network.add(held.maker, _SINK, held.size)
        if pending.isdisjoint(waiting):
            network.add(_SOURCE, vertex, held.size)
            for reader in sorted(pending):
                network.add(vertex, reader, _ENDLESS)
            if is_made:
                least -= held.size
            elif held.maker is not None:  # they pay for themselves, until a better use is found
                network.add(vertex, held.maker, _ENDLESS)
                network.push([_SOURCE, vertex, held.maker, _SINK])
    for number, task in enumerate(tasks):
        if number not in done and number not in waiting:
            for earlier in task.after:
                if earlier not in done:
                    network.add(number, earlier, _ENDLESS)
    steps.spend(len(tasks) + len(relaxation.held))
    flow, reached = network.saturate(steps)
    ran = done | {vertex for vertex in reached if 0 <= vertex < len(tasks)}
    live = (held for held, pending, made in open_ if (made or held.maker in ran) and pending - ran)
    freed, passed = {}, {}
    for (tail, head), amount in network.flows().items():
        if tail >= len(tasks):
            freed[tail - len(tasks), head] = amount
        elif tail >= 0 and head >= 0:
            passed[tail, head] = amount
    return Cut(least + flow, now, freed, passed, tuple(live)), ran


class _Network:
    """Edmonds and Karp's maximum flow. No two edges join the same vertices both ways."""

    def __init__(self) -> None:
        self._room: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._edges: list[tuple[int, int]] = []

    def add(self, tail: int, head: int, capacity: int) -> None:
        self._room[tail][head] = self._room[tail].get(head, 0) + capacity
        self._room[head].setdefault(tail, 0)
        self._edges.append((tail, head))

    def push(self, path: list[int]) -> int:
        amount = min(self._room[tail][head] for tail, head in pairwise(path))
        for tail, head in pairwise(path):
            self._room[tail][head] -= amount
            self._room[head][tail] += amount
        return amount

    def saturate(self, steps: Steps) -> tuple[int, list[int]]:
        """The flow that it adds, and the vertices on the source's side of the cut."""
        flow = 0
        while not steps.are_spent():
            parents = self._explore(steps)
            if _SINK not in parents:
                return flow, list(parents)
            path = [_SINK]
            while path[-1] != _SOURCE:
                path.append(parents[path[-1]])
            flow += self.push(path[::-1])
        return flow, []

    def _explore(self, steps: Steps) -> dict[int, int]:
        parents, pending = {_SOURCE: _SOURCE}, deque([_SOURCE])
        while pending and _SINK not in parents:
            edges = self._room[tail := pending.popleft()]
            steps.spend(len(edges))
            for head, room in edges.items():
                if room and head not in parents:
                    parents[head] = tail
                    pending.append(head)
        return parents

    def flows(self) -> dict[tuple[int, int], int]:
        return {
            (tail, head): flow for tail, head in self._edges if (flow := self._room[head][tail])
        }
