"""Copy only the part that is needed: not what is about to be overwritten, nor what nobody reads.

Parts are boxes with constant bounds. The rules still take a copy to write its whole target.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod

from insitu.ir import TensorType
from insitu.ir.types import element_bytes
from insitu.rules.model.graph import Graph, Need, Node, Use
from insitu.rules.model.views import Slice

Box = tuple[tuple[int, int], ...]  # for each dimension, where it starts and where it stops
_MOST_BOXES = 8  # more than these are joined into one
# Several strided copies are slower for each byte than one dense one, so they must save this much.
_LEAST_SHARE, _LEAST_BYTES = 1 / 8, 32
_OF_COPIES = ("copies", "copied", "traffic", "moved")  # the criteria that narrowing one changes


def narrow_copies(graph: Graph) -> None:
    """Works backwards from the reads. A tensor that has no entry in `needed` is needed whole."""
    reads: defaultdict[Node, list[Use]] = defaultdict(list)
    starts: dict[Node, Use] = {}  # the use by which a tensor takes its base's contents
    for use in graph.uses:
        if use.need is Need.CONTENTS:
            reads[use.node].append(use)
            if use.inherited and use.feeds:
                starts[use.feeds] = use
    sent = {source for jump in graph.jumps for source, _ in jump.pairs}
    sent.update(source for source, _ in graph.also_feeds)
    parts = _Parts(graph)
    deciding = (name for name in graph.options.criteria if name in _OF_COPIES)
    counts_copies = next(deciding, None) == "copies"  # so a second box never pays
    for node in reversed(graph.nodes):
        if not node.is_static or node.is_observed or node in sent:
            continue
        parts.settle(node, reads.get(node, ()), starts.get(node))
        boxes = parts.needed.get(node)
        if boxes and node.may_move and (node.inherits or node.source) and _pays(node, boxes):
            node.filled_parts = node.copied_parts = _slices(boxes)
            if counts_copies:
                node.copied_parts = _slices(hull) if _pays(node, hull := [_hull(boxes)]) else ()


def _slices(boxes: Sequence[Box]) -> tuple[Slice, ...]:
    return tuple(
        Slice.box([start for start, _ in box], [stop - start for start, stop in box])
        for box in boxes
    )


class _Parts:
    def __init__(self, graph: Graph) -> None:
        self._indices = graph.indices
        self.needed: dict[Node, list[Box]] = {}  # of the contents that each tensor starts with

    def settle(self, node: Node, reads: Sequence[Use], start: Use | None) -> None:
        is_read_whole = any(use.window is None and not use.inherited for use in reads)
        if is_read_whole and not (start and start.skips_window):
            return
        whole = _whole(node)
        boxes: list[Box] = []
        for use in reads:
            boxes += self._read_by(use) or [whole]
            if whole in boxes[-1:]:
                boxes = [whole]
                break
        if start and start.skips_window:
            written = self._box(start.window, node)
            if written and _volume(written) * _MOST_BOXES >= _LEAST_SHARE * _volume(whole):
                boxes = [rest for box in boxes for rest in _without(box, written)]
        elif node.is_computed:  # its op may read any of the old contents
            return
        if boxes != [whole] and (boxes := _apart(boxes)):
            self.needed[node] = boxes

    def _read_by(self, use: Use) -> list[Box] | None:
        heir = use.feeds if use.inherited else None
        if use.window is None or use.skips_window:
            return self.needed.get(heir) if heir and heir.view is None else None
        box = self._box(use.window, use.node)
        if box is None or heir is None or heir not in self.needed:
            return None if box is None else [box]
        kept = [d for d in range(len(box)) if d not in use.window.dropped]
        return [_shifted(inner, box, kept) for inner in self.needed[heir]]

    def _box(self, window: Slice | None, node: Node) -> Box | None:
        """The part of a tensor that lies in a window, if that is a constant box."""
        if window is None:
            return None
        box = []
        for *axis, end in zip(
            window.offsets, window.sizes, window.strides, _ends(node), strict=True
        ):
            match [self._indices.expand(term) for term in axis]:
                case [int(start), int(size), 1] if 0 <= start < end and size > 0:
                    box.append((start, min(start + size, end)))
                case _:
                    return None
        return tuple(box)


def _ends(node: Node) -> list[int]:
    return [size or 0 for size in node.shape or ()]


def _whole(node: Node) -> Box:
    return tuple([(0, end) for end in _ends(node)])


def _volume(box: Box) -> int:
    return prod(stop - start for start, stop in box)


def _shifted(inner: Box, outer: Box, kept: Sequence[int]) -> Box:
    """A box of a slice, as a box of the tensor that the slice is taken from."""
    box = list(outer)
    for d, (start, stop) in zip(kept, inner, strict=True):
        box[d] = outer[d][0] + start, outer[d][0] + stop
    return tuple(box)


def _without(box: Box, hole: Box) -> Iterator[Box]:
    """Slabs that do not overlap, cut along the outer dimensions first so that rows stay long."""
    common = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(box, hole, strict=True)]
    if any(start >= stop for start, stop in common):
        yield box
        return
    for d, ((start, stop), (low, high)) in enumerate(zip(box, common, strict=True)):
        for side in (start, low), (high, stop):
            if side[0] < side[1]:
                yield (*common[:d], side, *box[d + 1 :])


def _apart(boxes: Sequence[Box]) -> list[Box]:
    """A few boxes that do not overlap, and that hold all of these."""
    found: list[Box] = []
    for box in sorted(set(boxes), key=lambda box: (-_volume(box), box)):
        rest = [box]
        for other in found:
            rest = [piece for each in rest for piece in _without(each, other)]
        found += rest
        if len(found) > _MOST_BOXES:
            return [_hull(boxes)]
    return sorted(found)


def _hull(boxes: Sequence[Box]) -> Box:
    axes = zip(*boxes, strict=True)
    return tuple((min(start for start, _ in axis), max(stop for _, stop in axis)) for axis in axes)


def _pays(node: Node, boxes: Sequence[Box]) -> bool:
    assert isinstance(node.type, TensorType)
    whole = _volume(_whole(node))
    saved = whole - sum(map(_volume, boxes))
    return (
        saved >= _LEAST_SHARE * whole and saved * element_bytes(node.type.element) >= _LEAST_BYTES
    )
