"""The types of views, as MLIR's verifier expects them, and how layouts join and fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from msgspec.structs import replace

from insitu.ir.types import Layout, MapLayout, MemRefType, Shape, Strided, Type

Groups = tuple[tuple[int, ...], ...]  # a reassociation: the wide dimensions behind each narrow one
MOST_REMEMBERED = 4096  # views, since each plan that is tried asks for the same ones


def dense(shape: Shape) -> Strided:
    strides: list[int | None] = []
    stride: int | None = 1
    for size in reversed(shape):
        strides.append(stride)
        # MLIR treats the strides outside an empty dimension as unknown.
        stride = _times(stride, size or None)
    return Strided(tuple(reversed(strides)))


def fully_dynamic(shape: Shape | None) -> Layout:
    return None if shape is None else Strided((None,) * len(shape), None)


def strides_of(memref: MemRefType) -> Strided | None:
    """None for an unranked memref, and for an affine map that is not a sum of strides."""
    if memref.shape is None:
        return None
    if isinstance(memref.layout, MapLayout):
        return memref.layout.strided
    return memref.layout or dense(memref.shape)


@lru_cache(MOST_REMEMBERED)
def subview_type(
    source: MemRefType, offsets: Shape, sizes: Shape, steps: Shape, dropped: frozenset[int]
) -> MemRefType:
    if hides_dropped(sizes, steps, dropped):
        shape = tuple(size for d, size in enumerate(sizes) if d not in dropped)
        bare = subview_type(source, offsets, sizes, steps, units(sizes))
        return expanded_type(bare, unit_groups(shape, bare.shape or ()) or (), shape)
    old = _strided(source)
    offset = old.offset
    for start, stride in zip(offsets, old.strides, strict=True):
        term = _times(start, stride)
        offset = None if offset is None or term is None else offset + term
    kept = [d for d in range(len(sizes)) if d not in dropped]
    strides = tuple(_times(old.strides[d], steps[d]) for d in kept)
    shape = tuple(sizes[d] for d in kept)
    return MemRefType(shape, source.element, Strided(strides, offset), source.space)


def hides_dropped(sizes: Shape, steps: Shape, dropped: frozenset[int]) -> bool:
    """True if MLIR might take a subview to drop other unit dimensions than these.

    The op does not say which it drops. MLIR guesses from the strides, and takes the first that fit.
    """
    kept = [d for d, size in enumerate(sizes) if size == 1 and d not in dropped]
    if not kept or not dropped:
        return False
    return kept[0] < max(dropped) or any(step != 1 for step in steps)


@lru_cache(MOST_REMEMBERED)
def unit_groups(wide: Shape, narrow: Shape) -> Groups | None:
    """The one reassociation that insitu uses for leaving out unit dimensions, if that is all."""
    dropped = dropped_dimensions(wide, narrow)
    starts = [d for d in range(len(wide)) if d not in dropped]
    if len(starts) != len(narrow) or not dropped <= units(wide):
        return None
    bounds = [0, *starts[1:], len(wide)] if starts else []
    return tuple(tuple(range(start, end)) for start, end in pairwise(bounds))


def transposed_type(source: MemRefType, order: Sequence[int]) -> MemRefType:
    old, sizes = _strided(source), source.shape or ()
    layout = Strided(tuple(old.strides[d] for d in order), old.offset)
    return replace(source, shape=tuple(sizes[d] for d in order), layout=layout)


def units(shape: Shape) -> frozenset[int]:
    return frozenset(d for d, size in enumerate(shape) if size == 1)


def may_coincide(memref: Type | None) -> bool:
    """True if the static strides do not keep the elements apart. Dynamic ones are trusted."""
    if not isinstance(memref, MemRefType) or memref.layout is None:
        return False
    layout = strides_of(memref)
    pairs = zip(layout.strides, memref.shape or (), strict=True) if layout else ()
    axes = [(abs(stride), size or 2) for stride, size in pairs if stride is not None and size != 1]
    reach = 0
    for stride, size in sorted(axes):
        if stride <= reach:
            return 0 not in (memref.shape or ())
        reach += stride * (size - 1)
    return False


@lru_cache(MOST_REMEMBERED)
def dropped_dimensions(sizes: Shape, shape: Shape) -> frozenset[int]:
    """The unit dimensions that a slice of these sizes leaves out to have this shape."""
    dropped, remaining = set(), list(shape)
    for dimension, size in enumerate(sizes):
        if remaining and remaining[0] == size:
            remaining.pop(0)
        else:
            dropped.add(dimension)
    return frozenset(dropped)


@lru_cache(MOST_REMEMBERED)
def expanded_type(source: MemRefType, groups: Groups, shape: Shape) -> MemRefType:
    if source.layout in (None, Strided((1,))):  # MLIR takes both as the identity, but not `[]`
        return replace(source, shape=shape, layout=None)
    old = _strided(source)
    strides: list[int | None] = [1] * len(shape)
    for group, stride in zip(groups, old.strides, strict=True):
        for dimension in reversed(group):
            strides[dimension] = stride
            stride = _times(stride, shape[dimension])
    return replace(source, shape=shape, layout=Strided(tuple(strides), old.offset))


@lru_cache(MOST_REMEMBERED)
def collapsed_type(source: MemRefType, groups: Groups, shape: Shape) -> MemRefType:
    if source.layout is None:
        return replace(source, shape=shape)
    old, sizes = _strided(source), source.shape or ()
    strides = []
    for group in groups:
        inner = [*group]
        while len(inner) > 1 and sizes[inner[-1]] == 1:
            inner.pop()
        # A dynamic size may turn out to be 1, which would make its stride meaningless.
        known = len(inner) == 1 or sizes[inner[-1]] is not None
        strides.append(old.strides[inner[-1]] if known else None)
    return replace(source, shape=shape, layout=Strided(tuple(strides), old.offset))


def is_collapsible(source: MemRefType, groups: Groups) -> bool:
    """True if every group is provably one run of evenly spaced elements."""
    if source.layout is None:
        return source.shape is not None
    layout, sizes = strides_of(source), source.shape or ()
    if layout is None:
        return False
    for group in groups:
        wide = [d for d in group if sizes[d] != 1]
        for outer, inner in pairwise(wide):
            span = _times(layout.strides[inner], sizes[inner])
            if span is None or span != layout.strides[outer]:
                return False
    return True


def fits(actual: MemRefType, wanted: MemRefType) -> bool:
    """True if every buffer of the actual type provably has the wanted layout."""
    if wanted.shape is None:
        return True
    if actual.shape is None:
        return wanted.layout == fully_dynamic(wanted.shape)
    if actual.layout == wanted.layout:
        return True
    have, want = strides_of(actual), strides_of(wanted)
    if have is None or want is None:
        return False
    if wanted.layout is None:  # the identity promises density even where its strides are dynamic
        want = dense(actual.shape)
        return have == want and None not in want.strides
    pairs = zip((*have.strides, have.offset), (*want.strides, want.offset), strict=True)
    return all(needed is None or given == needed for given, needed in pairs)


def join(types: Sequence[MemRefType]) -> MemRefType:
    """The narrowest type for buffers of one shape: only what differs becomes dynamic."""
    first, *others = types
    if all(other.layout == first.layout for other in others):
        return first
    layouts = [_strided(memref) for memref in types]
    columns = zip(*((*layout.strides, layout.offset) for layout in layouts), strict=True)
    *strides, offset = (column[0] if len(set(column)) == 1 else None for column in columns)
    return replace(first, layout=Strided(tuple(strides), offset))


def _strided(memref: MemRefType) -> Strided:
    layout = strides_of(memref)
    assert layout is not None, f"{memref} has no strides"
    return layout


def _times(left: int | None, right: int | None) -> int | None:
    if left == 0 or right == 0:
        return 0
    return None if left is None or right is None else left * right
