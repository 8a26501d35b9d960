"""Numbers the windows of a program, so that the rules can compare them and ask about them."""

from __future__ import annotations

from itertools import product
from typing import Protocol

from insitu.ir.indices import unknowns
from insitu.ir.types import Shape
from insitu.rules.ground import positions
from insitu.rules.ground.positions import Path, Reshape, join, split, undone
from insitu.rules.ground.segments import Bounds
from insitu.rules.model.coordinates import Coordinates
from insitu.rules.model.graph import Graph, Loop, Node, Point
from insitu.rules.model.views import Border, Collapse, Expand, Opaque, Slice, View, Window

Fit = tuple[str, int, int]  # exact or near, a tensor's own window, and the other tensor's
SAME: Fit = ("exact", 0, 0)
ANYWHERE: Fit = ("near", 0, 0)
NEVER: Point = (1 << 62,)
_LONGEST_PATH = 4  # in steps. A loop may slice its own result for ever


class Prover(Protocol):
    """The second window is the one taken on an earlier trip of the loop, if there is a loop."""

    def apart(self, later: Window, earlier: Window, loop: Loop | None) -> bool: ...

    def covers(self, later: Window, earlier: Window, loop: Loop | None) -> bool: ...


class Windows:
    """Window 0 is a whole tensor. Each other one is a path of slices and reshapes into it."""

    def __init__(self, graph: Graph, prover: Prover) -> None:
        self._graph, self.prover = graph, prover
        self._coordinates = Coordinates(graph)
        self._numbers: dict[Path, int] = {(): 0}
        self._paths: list[Path] = [()]
        self._by_view: dict[tuple[View, Shape | None], int] = {}
        self.boxes: dict[
            int, Window
        ] = {}  # for each window that has one, a box or border around it
        self._bounds: dict[int, Bounds | None] = {}
        options = graph.options
        self._composes = "disjoint" in options.moves and "apart" not in options.without_exemptions
        tiles = graph.tiles if "place" in graph.options.moves else ()
        self._tiles = {self.fit(node)[2] for node in sorted(tiles, key=lambda node: node.id)}
        self.answers: dict[tuple[str, int, int, int], bool] = {}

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
        return ANYWHERE if isinstance(view, Opaque) else SAME

    def number(self, view: Slice | Border | None, of: Node) -> int:
        if view is None:
            return 0
        key = view, of.shape
        if key not in self._by_view:
            self._by_view[key] = self._number((self._coordinates.window(view, of),))
        return self._by_view[key]

    def _number(self, path: Path) -> int:
        number = self._numbers.setdefault(path, len(self._paths))
        if number == len(self._paths):
            self._paths.append(path)
            if box := positions.cover(path):
                self.boxes[number] = box
        return number

    def _reshape(self, view: Collapse | Expand, wide: tuple[int | None, ...], node: Node) -> int:
        is_ambiguous = any(sum(wide[d] is None for d in group) > 1 for group in view.groups)
        key = node if is_ambiguous else (view.groups, wide)
        return self._number((Reshape(key, *self._coordinates.reshape(view.groups, wide)),))

    def compose(self, first: Fit, second: Fit) -> Fit | None:
        """How N lies in V, if N lies so in P, and P so in V. None if N and V are apart.

        All that N and V share must be within P.
        """
        if SAME in (first, second):
            return first if second == SAME else second
        (kind, a, b), (other_kind, c, d) = first, second
        is_exact = kind == other_kind == "exact"
        if is_exact and b == c:
            return SAME if a == d and a not in self.boxes else ("exact", a, d)
        if self.apart(b, c, 0):
            return None
        if not self._composes:
            return "near", 0, d if d in self.boxes else 0
        own, here, there, theirs = (self._paths[number] for number in (a, b, c, d))
        if is_exact and (common := positions.common_part(here, there)):
            return self._fit("exact", join(own, common[0]), join(theirs, common[1]))
        if kind == "exact":
            own = join(own, positions.seen_from(here, there))
        if other_kind == "exact":
            theirs = join(theirs, positions.seen_from(there, here))
        return self._fit("near", own, theirs)

    def _fit(self, kind: str, own: Path, other: Path) -> Fit:
        own, reshapes = split(own)
        other = join(other, undone(reshapes))
        if kind == "near" or max(len(own), len(other)) > _LONGEST_PATH:
            kind, own, other = (
                "near",
                split(own[:_LONGEST_PATH])[0],
                split(other[:_LONGEST_PATH])[0],
            )
        return kind, self._number(own), self._number(other)

    def after(self, fit: Fit, point: Point) -> Fit:
        """What is left of a fit once the indices that are computed from a point on have changed."""
        own, other = paths = [self._paths[fit[1]], self._paths[fit[2]]]
        while own and self._known_from(own) >= point:
            own = own[:-1]
        while other and self._known_from(other) >= point:
            other = other[:-1]
        return fit if [own, other] == paths else self._fit("near", own, other)

    def _known_from(self, path: Path) -> Point:
        """When the last of the indices that make up a window is computed."""
        boxes = (step for step in path if isinstance(step, Window))
        terms = (term for box in boxes for term in (*box.offsets, *box.sizes, *box.strides))
        births = (self._graph.born.get(value) for term in terms for value in unknowns(term))
        points = [birth[1] if birth else NEVER for birth in births]
        # A reshape goes by its tensor if its types leave its sizes open.
        keys = (step.key for step in path if isinstance(step, Reshape))
        return max([*points, *(key.point for key in keys if isinstance(key, Node))], default=(0,))

    def _around(self, number: int) -> list[Window]:
        """The boxes around a window, the widest first. Only they bound an index that is unknown."""
        path = self._paths[number]
        if len(path) == 1:
            return [self.boxes[number]]
        wider = (positions.cover(path[:end]) for end in range(1, len(path)))
        return [*filter(None, wider), self.boxes[number]]

    def bounds(self, number: int) -> Bounds | None:
        """Of a constant box, which `apart` tells from each box whose bounds do not meet these."""
        if number not in self._bounds:
            boxes = self._around(number) if self._may_be_apart(number) else []
            self._bounds[number] = next(filter(None, map(_bounds, reversed(boxes))), None)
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
            pairs = product(self._around(later), self._around(earlier))
            is_apart = any(self.prover.apart(*pair, self._loop(loop)) for pair in pairs)
            self.answers[key] = is_apart or self._interleave(earlier, later)
        return self.answers[key]

    def _interleave(self, one: int, other: int) -> bool:
        """True if the boxes around two windows meet only because one was taken of a reshape."""
        paths = self._paths[one], self._paths[other]
        if not any(isinstance(step, Reshape) for path in paths for step in split(path)[0]):
            return False
        first, second = map(positions.elements, paths)
        if not first or not second or len(min(first)) != len(min(second)):
            return False
        return first.isdisjoint(second)

    def covers(self, later: int, earlier: int, loop: int) -> bool:
        if not (later and earlier) or "covered" in self._graph.options.without_exemptions:
            return False
        key = "covers", later, earlier, loop
        if key not in self.answers:
            crossed = self._loop(loop)
            path = self._paths[later]
            is_within = path == self._paths[earlier][: len(path)]
            is_steady = not (crossed and self._known_from(path) >= crossed.start)
            around = self._around(earlier) if "disjoint" in self._graph.options.moves else []
            self.answers[key] = (is_within and is_steady) or any(
                self.prover.covers(self.boxes[later], box, crossed) for box in around
            )
        return self.answers[key]

    def _loop(self, number: int) -> Loop | None:
        return self._graph.loops[number - 1] if number else None


def _bounds(box: Window) -> Bounds | None:
    axes = positions.spans(box) or ()
    return (
        tuple((offset, offset + (size - 1) * stride + 1) for offset, size, stride in axes) or None
    )
