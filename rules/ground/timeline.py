"""A program's points as steps: numbers that count up through it."""

from __future__ import annotations

from insitu.rules.ground.windows import NEVER
from insitu.rules.model.graph import Graph, Point


class Timeline:
    def __init__(self, graph: Graph) -> None:
        found = {item.point for items in (graph.nodes, graph.uses, graph.writes) for item in items}
        found.update(call.point for call in graph.calls.values())
        found.update(jump.since for jump in graph.jumps)
        found.update(point for _, point in graph.born.values())
        found.update(end for _, _, end in graph.lasting)
        for scope in graph.scopes.values():
            found.update((scope.opens, scope.start, scope.end, (scope.end[0] + 1,), scope.closes))
        for loop in graph.loops:
            found.update((loop.start, loop.end))
        self.points: list[Point] = sorted(found | {(0,), NEVER})
        self.step = {point: step for step, point in enumerate(self.points)}.__getitem__
