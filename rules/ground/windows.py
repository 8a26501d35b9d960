"""Numbers the windows of a program, so that the rules can compare them and ask about them."""

from __future__ import annotations

from typing import Protocol

from insitu.ir.indices import unknowns
from insitu.ir.types import Shape
from insitu.rules.ground.segments import Bounds
from insitu.rules.model.coordinates import Coordinates
from insitu.rules.model.graph import Graph, Loop, Node, Point
from insitu.rules.model.views import Border, Collapse, Expand, Opaque, Slice, View, Window

Fit = tuple[str, int, int]  # exact or near, a tensor's own window, and the other tensor's
SAME: Fit = ("exact", 0, 0)
NEVER: Point = (1 << 62,)


class Prover(Protocol):
    """The second window is the one taken on an earlier trip of the loop, if there is a loop."""

    def apart(self, later: Window, earlier: Window, loop: Loop | None) -> bool: ...

    def covers(self, later: Window, earlier: Window, loop: Loop | None) -> bool: ...


class Windows:
    """Window 0 is a whole tensor. Others are boxes, borders, or a tensor under another shape."""

    def __init__(self, graph: Graph, prover: Prover) -> None:
        self._graph, self._prover = graph, prover
        self._coordinates = Coordinates(graph)
        self._numbers: dict[object, int] = {None: 0}
        self._by_view: dict[tuple[View, Shape | None], int] = {}
        self.boxes: dict[int, Window] = {}
        self._bounds: dict[int, Bounds | None] = {}
        tiles = graph.tiles if "place" in graph.options.moves else ()
        self._tiles = {self.fit(node)[2] for node in sorted(tiles, key=lambda node: node.id)}
        self.answers: dict[tuple[str, int, int, int], bool] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def fit(self, node: Node) -> Fit:
        """How a node lies in its base."""
        view = node.view
        if isinstance(view, Slice | Border):
            assert node.base
            return "exact", 0, self.number(view, node.base)
        if self._coordinates.is_its_base(node):
            return SAME
        if isinstance(view, Collapse):
            return "exact", 0, self._reshape(view, view.wide, node)
        if isinstance(view, Expand):
            return "exact", self._reshape(view, view.shape, node), 0
        return ("near", 0, 0) if isinstance(view, Opaque) else SAME

    def number(self, view: Slice | Border | None, of: Node) -> int:
        if view is None:
            return 0
        key = view, of.shape
        if key not in self._by_view:
            window = self._coordinates.window(view, of)
            number = self._by_view[key] = self._numbers.setdefault(window, len(self._numbers))
            self.boxes[number] = window
        return self._by_view[key]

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

    def bounds(self, number: int) -> Bounds | None:
        """Of a constant box, which `apart` tells from each box whose bounds do not meet these."""
        if number not in self._bounds:
            box = self.boxes.get(number)
            is_box = box and not box.inverted and self._may_be_apart(number)
            self._bounds[number] = _bounds(box) if box and is_box else None
        return self._bounds[number]

    def _may_be_apart(self, number: int) -> bool:
        options = self._graph.options
        is_offered = "disjoint" in options.moves or number in self._tiles
        return is_offered and number in self.boxes and "apart" not in options.without_exemptions

    def apart(self, earlier: int, later: int, loop: int) -> bool:
        if not (self._may_be_apart(earlier) and self._may_be_apart(later)):
            return False
        key = "apart", earlier, later, loop
        if key not in self.answers:
            boxes = self.boxes[later], self.boxes[earlier]
            self.answers[key] = self._prover.apart(*boxes, self._loop(loop))
        return self.answers[key]

    def covers(self, later: int, earlier: int, loop: int) -> bool:
        if not (later and earlier) or "covered" in self._graph.options.without_exemptions:
            return False
        key = "covers", later, earlier, loop
        if key not in self.answers:
            crossed = self._loop(loop)
            is_same = later == earlier and not (crossed and self.known_from(later) >= crossed.start)
            allowed = "disjoint" in self._graph.options.moves
            self.answers[key] = is_same or (
                allowed and self._prover.covers(self.boxes[later], self.boxes[earlier], crossed)
            )
        return self.answers[key]

    def _loop(self, number: int) -> Loop | None:
        return self._graph.loops[number - 1] if number else None


def _bounds(box: Window) -> Bounds | None:
    found = []
    for offset, size, stride in zip(box.offsets, box.sizes, box.strides, strict=True):
        if not (isinstance(offset, int) and isinstance(size, int) and isinstance(stride, int)):
            return None
        if size < 1 or stride < 1:
            return None
        found.append((offset, offset + (size - 1) * stride + 1))
    return tuple(found)
