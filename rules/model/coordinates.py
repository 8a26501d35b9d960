"""The coordinates in which windows are compared, which leave out unit dimensions.

A tensor is then the same to the rules with or without them, so a slice that loses a unit dimension
and gains it again is seen to be in its place. That is sound only while no tensor is known under
both a constant and a dynamic shape, as the second may hide which dimensions are units.
"""

from __future__ import annotations

from insitu.ir import layouts
from insitu.ir.indices import Term
from insitu.ir.layouts import Groups
from insitu.ir.types import Shape
from insitu.rules.model.graph import Graph, Node
from insitu.rules.model.views import Border, Cast, Collapse, Expand, Slice, Window


class Coordinates:
    def __init__(self, graph: Graph) -> None:
        self._expand = graph.indices.expand
        is_on = "elide" in graph.options.moves
        self._ignores_units = is_on and not any(map(self._hides_its_shape, graph.nodes))

    def is_its_base(self, node: Node) -> bool:
        """True for a reshape that only adds or drops unit dimensions."""
        if not (
            self._ignores_units and node.is_static and isinstance(node.view, Collapse | Expand)
        ):
            return False
        assert node.base
        return [n for n in node.shape or () if n != 1] == [
            n for n in node.base.shape or () if n != 1
        ]

    def window(self, view: Slice | Border, of: Node) -> Window:
        box = view.interior if isinstance(view, Border) else view
        axes = [
            tuple(map(self._expand, axis))
            for axis in zip(box.offsets, box.sizes, box.strides, strict=True)
        ]
        dropped = box.dropped
        kept: tuple[int, ...] | None = tuple([d for d in range(len(axes)) if d not in dropped])
        if self._ignores_units and of.is_static:
            # An axis that may miss the one element of its dimension still counts, after the rest.
            units = layouts.units(of.shape or ())
            odd = [axes[d] for d in sorted(units) if axes[d][:2] != (0, 1)]
            axes = [axis for d, axis in enumerate(axes) if d not in units] + odd
            dropped = layouts.units(box.shape)
            kept = _longer_than_one(axes)
            if dropped or len(kept) != len(box.shape) or any(size != 1 for _, size, _ in odd):
                kept = None
        if self._ignores_units and None not in box.shape:
            dropped, kept = frozenset(), _longer_than_one(axes)
        offsets, sizes, strides = (tuple([axis[part] for axis in axes]) for part in range(3))
        return Window(offsets, sizes, strides, dropped, isinstance(view, Border), kept)

    def reshape(self, groups: Groups, wide: Shape) -> tuple[Groups, tuple[int, ...] | None]:
        """A reshape's groups and its wide shape, if that is constant."""
        extents = [size for size in wide if size is not None]
        if len(extents) < len(wide):
            return groups, None
        if not self._ignores_units:
            return groups, tuple(extents)
        kept = [d for d, size in enumerate(extents) if size != 1]
        rows = (tuple([kept.index(d) for d in group if d in kept]) for group in groups)
        return tuple(filter(None, rows)), tuple([extents[d] for d in kept])

    def _hides_its_shape(self, node: Node) -> bool:
        if node.base and isinstance(node.view, Cast | None):
            return node.is_static != node.base.is_static
        if isinstance(node.view, Slice) and (node.inherits or node.serves is not None):
            return node.is_static != all(isinstance(self._expand(n), int) for n in node.view.sizes)
        return False


def _longer_than_one(axes: list[tuple[Term, ...]]) -> tuple[int, ...]:
    return tuple([at for at, (_, size, _) in enumerate(axes) if size != 1])
