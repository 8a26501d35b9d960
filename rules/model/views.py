"""The ways in which one tensor can be a view of another, and the buffer types that follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from insitu.ir import MemRefType, Op, Type, layouts
from insitu.ir.indices import Indices, Term, combine
from insitu.ir.intervals import Intervals
from insitu.ir.layouts import Groups
from insitu.ir.types import Shape

# Each gives a memref within its first operand, or within a global, and does nothing else.
MEMREF_VIEWS = (
    *("memref.cast", "memref.collapse_shape", "memref.expand_shape", "memref.get_global"),
    *("memref.reinterpret_cast", "memref.subview"),
)


class Slice(Struct, frozen=True):
    """A box of elements. `shape` is the result's, which may leave out unit dimensions."""

    offsets: tuple[Term, ...]
    sizes: tuple[Term, ...]
    strides: tuple[Term, ...]
    shape: Shape

    @staticmethod
    def box(offsets: Sequence[Term], sizes: Sequence[Term]) -> Slice:
        return Slice(tuple(offsets), tuple(sizes), (1,) * len(sizes), static(sizes))

    @property
    def dropped(self) -> frozenset[int]:
        return layouts.dropped_dimensions(static(self.sizes), self.shape)


class Border(Struct, frozen=True):
    """Everything but a box. It can be written, but no buffer stands for it."""

    interior: Slice


class Collapse(Struct, frozen=True):
    groups: Groups
    wide: Shape
    shape: Shape

    @property
    def drops_only_units(self) -> bool:
        return all(sum(self.wide[d] != 1 for d in group) <= 1 for group in self.groups)


class Expand(Struct, frozen=True):
    groups: Groups
    sizes: tuple[Term, ...]
    shape: Shape


class Cast(Struct, frozen=True):
    """The same elements at the same indices, under a type that says more or less."""

    shape: Shape | None


class Opaque(Struct, frozen=True):
    """Some of the elements, in some order. The op's own rewrite makes the buffer."""

    op: Op
    buffer_type: Callable[[Op, Type], Type | None]  # None where the source's layout will not do


class Transpose(Opaque, frozen=True):
    order: tuple[int, ...]  # the source's dimension behind each of the view's


def transposition(op: Op, order: Sequence[int]) -> Transpose:
    def buffer_type(_: Op, source: Type) -> Type:
        assert isinstance(source, MemRefType)
        return layouts.transposed_type(source, order)

    return Transpose(op, buffer_type, tuple(order))


View = Slice | Border | Collapse | Expand | Cast | Opaque


class Window(Struct, frozen=True):
    """The elements of a slice or border, as formulas. Equal windows are the same elements."""

    offsets: tuple[Term, ...]
    sizes: tuple[Term, ...]
    strides: tuple[Term, ...]
    dropped: frozenset[int]
    inverted: bool = False
    kept: tuple[int, ...] | None = None  # the axis behind each coordinate of the slice, if known


def static(indices: Sequence[Term]) -> Shape:
    return tuple([index if isinstance(index, int) else None for index in indices])


def may_repeat(window: Slice, indices: Indices) -> bool:
    """True if a stride may be zero, so that several elements of the slice are one of its source."""
    intervals = Intervals(indices)
    for size, stride in zip(window.sizes, window.strides, strict=True):
        low, high = intervals.of(indices.expand(stride))
        if low <= 0 <= high and intervals.of(indices.expand(size))[1] > 1:
            return True
    return False


def lies_within(window: Slice, shape: Shape, indices: Indices) -> bool:
    """True if no input takes an element of the slice outside a tensor of this shape."""
    intervals = Intervals(indices)
    for offset, size, stride, extent in zip(
        window.offsets, window.sizes, window.strides, shape, strict=True
    ):
        last = combine("+", offset, combine("*", combine("+", size, -1), stride))
        for end in (offset, last):
            low, high = intervals.of(indices.expand(end))
            if extent is None or low < 0 or high >= extent:
                return False
    return True


def view_type(view: View | None, source: Type) -> Type | None:
    """The type of a view of a buffer, or None if the buffer's layout does not allow it."""
    if isinstance(view, Collapse) and isinstance(source, MemRefType):
        if not layouts.is_collapsible(source, view.groups):
            return None
    elif isinstance(source, MemRefType) and isinstance(view, Slice | Expand | Cast):
        if source.shape is not None and layouts.strides_of(source) is None:
            return None
    elif isinstance(view, Opaque):
        return view.buffer_type(view.op, source)
    return trusted_view_type(view, source)


def trusted_view_type(view: View | None, source: Type) -> Type:
    """The type of a view that the rules found possible, though a widened type may not show it."""
    if isinstance(view, Opaque):
        return view.buffer_type(view.op, source) or _identity_view_type(view, source)
    if not isinstance(source, MemRefType):
        return source
    match view:
        case Slice(offsets, sizes, strides):
            parts = static(offsets), static(sizes), static(strides)
            return layouts.subview_type(source, *parts, view.dropped)
        case Collapse() if source.layout is not None and view.drops_only_units:
            rank, dropped = len(view.wide), layouts.dropped_dimensions(view.wide, view.shape)
            return layouts.subview_type(source, (0,) * rank, view.wide, (1,) * rank, dropped)
        case Collapse(groups, _, shape):
            return layouts.collapsed_type(source, groups, shape)
        case Expand(groups, _, shape):
            return layouts.expanded_type(source, groups, shape)
        case Cast(shape) if None in (shape, source.shape):
            return replace(source, shape=shape, layout=layouts.fully_dynamic(shape))
        case Cast(shape):
            return replace(source, shape=shape)
    return source


def _identity_view_type(view: Opaque, source: Type) -> Type:
    assert isinstance(source, MemRefType)
    found = view.buffer_type(view.op, replace(source, layout=None))
    assert found is not None, f"{view.op.name} takes no layout at all"
    return found
