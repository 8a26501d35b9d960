"""Lists of updates, newest first, in which a search skips those that lie elsewhere."""

from __future__ import annotations

from typing import Any

from insitu.verify.prove.terms import Index, high, low

Box = tuple[tuple[int, int], ...]  # the least and the greatest index in each dimension


def box_of(shape: Index) -> Box:
    return tuple([(0, high(size) - 1) for size in shape])


def clipped(box: Box, index: Index) -> Box:
    """The part of a box in which an index may lie."""
    pairs = zip(box, index, strict=True)
    return tuple([(max(first, low(at)), min(last, high(at))) for (first, last), at in pairs])


def _meet(left: Box, right: Box) -> bool:
    return all(a <= d and c <= b for (a, b), (c, d) in zip(left, right, strict=True))


class Layer:
    """An update that changes nothing outside its box.

    Each also stands for a stretch of the list that ends with it. The stretches are those of a skew
    binary number, so a search takes logarithmic time if updates that follow each other lie close.
    """

    __slots__ = ("_hull", "_length", "_skip", "before", "box")

    def __init__(self, before: Any, box: Box) -> None:
        self.before, self.box = before, box
        self._skip: Any = before  # what comes before the stretch
        self._hull: Box = box
        self._length: int = 1
        older = before._skip if isinstance(before, Layer) else None
        if isinstance(older, Layer) and older._length == before._length:
            self._skip, self._length = older._skip, 2 * older._length + 1
            rows = zip(box, before._hull, older._hull, strict=True)
            self._hull = tuple([(min(a, c, e), max(b, d, f)) for (a, b), (c, d), (e, f) in rows])

    @staticmethod
    def nearest(layer: Any, box: Box) -> Any:
        """The newest layer that may lie in a box, or else what comes before them all."""
        while isinstance(layer, Layer) and not _meet(layer.box, box):
            layer = layer.before if _meet(layer._hull, box) else layer._skip
        return layer
