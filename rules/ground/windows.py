"""Numbers the windows of a program, so that the rules can compare them and ask about them."""

from __future__ import annotations

from typing import Protocol

from insitu.ir.indices import unknowns
from insitu.rules.model.graph import Graph, Loop, Node, Point
from insitu.rules.model.views import Border, Collapse, Expand, Opaque, Slice, View, Window

Link = tuple[str, int, int]  # exact or near, the view's own window, and its base's
SAME: Link = ("exact", 0, 0)
NEVER: Point = (1 << 62,)


class Prover(Protocol):
    """The second window is the one taken on an earlier trip of the loop, if there is a loop."""

    def apart(self, later: Window, earlier: Window, loop: Loop | None) -> bool: ...

    def covers(self, later: Window, earlier: Window, loop: Loop | None) -> bool: ...


class Windows:
    """Window 0 is a whole tensor. Others are boxes, borders, or a tensor under another shape."""

    def __init__(self, graph: Graph, prover: Prover) -> None:
        self._graph, self._prover = graph, prover
        self._numbers: dict[object, int] = {None: 0}
        self._by_view: dict[View, int] = {}
        self.boxes: dict[int, Window] = {}
        self._tiles: set[int] = set()
        self.answers: dict[tuple[str, int, int, int], bool] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def link(self, node: Node) -> Link:
        """How a node lies in its base."""
        view = node.view
        if isinstance(view, Slice | Border):
            if node in self._graph.tiles and "place" in self._graph.options.moves:
                self._tiles.add(self.number(view))
            return "exact", 0, self.number(view)
        if isinstance(view, Collapse):
            return "exact", 0, self._reshape(view, view.wide, node)
        if isinstance(view, Expand):
            return "exact", self._reshape(view, view.shape, node), 0
        return ("near", 0, 0) if isinstance(view, Opaque) else SAME

    def number(self, view: Slice | Border | None) -> int:
        if view is None:
            return 0
        if view not in self._by_view:
            box = view.interior if isinstance(view, Border) else view
            expand = self._graph.indices.expand
            parts = (tuple(map(expand, part)) for part in (box.offsets, box.sizes, box.strides))
            offsets, sizes, strides = parts
            window = Window(offsets, sizes, strides, box.dropped, isinstance(view, Border))
            number = self._by_view[view] = self._numbers.setdefault(window, len(self._numbers))
            self.boxes[number] = window
        return self._by_view[view]

    def _reshape(self, view: Collapse | Expand, wide: tuple[int | None, ...], node: Node) -> int:
        is_ambiguous = any(sum(wide[d] is None for d in group) > 1 for group in view.groups)
        key = node if is_ambiguous else (view.groups, wide)
        return self._numbers.setdefault(key, len(self._numbers))

    def known_from(self, number: int) -> Point:
        """When the last of the indices that make up a window is computed."""
        box = self.boxes.get(number)
        terms = (*box.offsets, *box.sizes, *box.strides) if box else ()
        births = (self._graph.born.get(value) for term in terms for value in unknowns(term))
        return max((birth[1] if birth else NEVER for birth in births), default=(0,))

    def apart(self, earlier: int, later: int, loop: int) -> bool:
        key = "apart", earlier, later, loop
        if key not in self.answers:
            allowed = "disjoint" in self._graph.options.moves or {earlier, later} <= self._tiles
            self.answers[key] = bool(earlier and later and allowed) and self._prover.apart(
                self.boxes[later], self.boxes[earlier], self._loop(loop)
            )
        return self.answers[key]

    def covers(self, later: int, earlier: int, loop: int) -> bool:
        key = "covers", later, earlier, loop
        if key not in self.answers:
            crossed = self._loop(loop)
            is_same = later == earlier and not (crossed and self.known_from(later) >= crossed.start)
            allowed = later and earlier and "disjoint" in self._graph.options.moves
            self.answers[key] = is_same or (
                bool(allowed)
                and self._prover.covers(self.boxes[later], self.boxes[earlier], crossed)
            )
        return self.answers[key]

    def _loop(self, number: int) -> Loop | None:
        return self._graph.loops[number - 1] if number else None
