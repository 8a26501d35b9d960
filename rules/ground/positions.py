"""Where one tensor lies in another, as a path of slices and reshapes, and how paths compose."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import gcd, prod
from operator import mul

from msgspec import Struct
from msgspec.structs import replace

from insitu.ir.indices import Term, combine, is_small
from insitu.ir.layouts import Groups
from insitu.rules.model.views import Window

_MOST_ELEMENTS = 4096  # that are compared one by one

Span = tuple[int, int, int]  # the offset, size and stride of a constant axis


class Reshape(Struct, frozen=True):
    """From the wide shape to the narrow one, or back if it expands."""

    key: object  # equal for the reshapes that undo each other
    groups: Groups
    wide: tuple[int, ...] | None  # None unless it is constant
    expands: bool = False


Path = tuple[Window | Reshape, ...]  # from a tensor inwards. The empty path is all of it


def join(*paths: Path) -> Path:
    """Reshapes that undo each other cancel, and a constant slice of another is one slice."""
    steps: list[Window | Reshape] = []
    for step in (step for path in paths for step in path):
        last = steps[-1] if steps else None
        if isinstance(step, Reshape) and (last,) == undone((step,)):
            steps.pop()
        elif isinstance(last, Window) and isinstance(step, Window) and _fits(step, last):
            steps[-1] = _nested(last, step) or last
        else:
            steps.append(step)
    return tuple(steps)


def undone(reshapes: Path) -> Path:
    return tuple(
        replace(r, expands=not r.expands) for r in reshapes[::-1] if isinstance(r, Reshape)
    )


def split(path: Path) -> tuple[Path, Path]:
    """The steps that choose elements, and the reshapes that follow the last of them."""
    end = len(path)
    while end and isinstance(path[end - 1], Reshape):
        end -= 1
    return path[:end], path[end:]


def common_part(one: Path, other: Path) -> tuple[Path, Path] | None:
    """Of two parts of a tensor, the paths from each to exactly the elements that both have."""
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    (first, first_shape), (second, second_shape) = split(one), split(other)
    if not second:
        return (), join(undone(other), one)
    if not first:
        return join(undone(one), other), ()
    match first, second:
        case (Window() as a,), (Window() as b,) if both := _intersection(a, b):
            in_a, in_b = _relative(both, a), _relative(both, b)
            if in_a is not None and in_b is not None:
                return join(undone(first_shape), in_a), join(undone(second_shape), in_b)
    return None


def seen_from(part: Path, other: Path) -> Path:
    """A path from one part of a tensor that holds at least what it shares with another."""
    if found := common_part(part, other):
        return found[0]
    boxes = [cover(other[:end]) for end in range(len(other), 0, -1)]
    hull = next(filter(None, (_hull(box) for box in boxes if box)), None)
    found = common_part(part, (hull,)) if hull else None
    return found[0] if found else ()


def cover(path: Path) -> Window | None:
    """A box that holds the elements of a path, or None if only the whole tensor does."""
    if len(path) == 1 and isinstance(path[0], Window):
        return path[0]
    box = None
    for step in reversed(path):
        if isinstance(step, Reshape):
            box = box and _before_reshape(box, step)
        elif step.inverted:
            box = None
        else:
            box = (box and _nested(step, box)) or step
    return box


def elements(path: Path) -> set[tuple[int, ...]] | None:
    """The indices of a small and constant path, for where a reshape makes its cover too large."""
    *outer, last = split(path)[0]
    axes = spans(last) if isinstance(last, Window) else None
    if axes is None or prod(size for _, size, _ in axes) > _MOST_ELEMENTS:
        return None
    found = set(product(*(range(at, at + size * stride, stride) for at, size, stride in axes)))
    for step in reversed(outer):
        if (moved := _moved_out(found, step)) is None:
            return None
        found = moved
    return found


def _moved_out(
    indices: set[tuple[int, ...]], step: Window | Reshape
) -> set[tuple[int, ...]] | None:
    """From the coordinates of a step's result to those of its source."""
    rank = len(next(iter(indices)))
    if isinstance(step, Window):
        axes, kept = spans(step), step.kept
        if axes is None or kept is None or len(kept) != rank:
            return None
        own = (dict(zip(kept, index, strict=True)) for index in indices)
        return {tuple([at + i.get(d, 0) * by for d, (at, _, by) in enumerate(axes)]) for i in own}
    if step.wide is None or 0 in step.wide:
        return None
    narrow = [prod(step.wide[d] for d in group) for group in step.groups]
    source, result = (narrow, step.wide) if step.expands else (step.wide, narrow)
    if len(result) != rank:
        return None
    weights = _weights(result)
    flat = (sum(map(mul, index, weights)) for index in indices)
    digits = list(zip(_weights(source), source, strict=True))
    return {tuple([at // weight % extent for weight, extent in digits]) for at in flat}


def _weights(shape: Sequence[int]) -> list[int]:
    return [prod(shape[at + 1 :]) for at in range(len(shape))]


@lru_cache(maxsize=1 << 12)
def spans(box: Window) -> list[Span] | None:
    """The axes of a box that is constant, has elements, and runs forwards."""
    found = [_span(*axis) for axis in zip(box.offsets, box.sizes, box.strides, strict=True)]
    return None if box.inverted or None in found else [each for each in found if each]


def _span(offset: Term, size: Term, stride: Term) -> Span | None:
    if isinstance(offset, int) and isinstance(size, int) and isinstance(stride, int):
        return (offset, size, stride) if offset >= 0 and size > 0 and stride > 0 else None
    return None


def _box(axes: list[Span]) -> Window:
    offsets, sizes, strides = (tuple([axis[part] for axis in axes]) for part in range(3))
    kept = tuple([at for at, size in enumerate(sizes) if size != 1])
    return Window(offsets, sizes, strides, frozenset(), kept=kept)


def _hull(box: Window) -> Window | None:
    axes = spans(box)
    return _box([(at, (size - 1) * stride + 1, 1) for at, size, stride in axes]) if axes else None


def _fits(inner: Window, outer: Window) -> bool:
    """True if both are constant, and the inner one is a slice within the outer one's result."""
    small, large = spans(inner), spans(outer)
    if small is None or large is None or outer.kept is None or len(small) != len(outer.kept):
        return False
    ends = (offset + (size - 1) * stride for offset, size, stride in small)
    return all(end < large[axis][1] for end, axis in zip(ends, outer.kept, strict=True))


def _nested(outer: Window, inner: Window) -> Window | None:
    """The slice of a slice, in the coordinates of the outer one's source."""
    if outer.kept is None or len(inner.sizes) != len(outer.kept):
        return None
    offsets, sizes, strides = list(outer.offsets), list(outer.sizes), list(outer.strides)
    for own, axis in enumerate(outer.kept):
        offsets[axis] = combine("+", offsets[axis], combine("*", inner.offsets[own], strides[axis]))
        sizes[axis] = inner.sizes[own]
        strides[axis] = combine("*", strides[axis], inner.strides[own])
    if not all(map(is_small, (*offsets, *strides))):
        return None
    kept = None if inner.kept is None else tuple([outer.kept[own] for own in inner.kept])
    dropped = outer.dropped | {outer.kept[own] for own in inner.dropped if own < len(outer.kept)}
    return Window(tuple(offsets), tuple(sizes), tuple(strides), dropped, kept=kept)


def _intersection(one: Window, other: Window) -> Window | None:
    """Of two constant boxes that meet. A box that lies within the other is its own."""
    first, second = spans(one), spans(other)
    if first is None or second is None or len(first) != len(second):
        return None
    axes: list[Span] = []
    for a, b in zip(first, second, strict=True):
        if a[2] > 1 and b[2] > 1 and (a[2] != b[2] or (a[0] - b[0]) % a[2]):
            return None
        (start, size, stride), (low, count, step) = (a, b) if a[2] >= b[2] else (b, a)
        skipped = max(0, -((start - low) // stride))
        last = min(size - 1, (low + (count - 1) * step - start) // stride)
        if last < skipped:
            return None
        axes.append((start + skipped * stride, last - skipped + 1, stride))
    return one if axes == first else other if axes == second else _box(axes)


def _relative(inner: Window, outer: Window) -> Path | None:
    """The path from a constant box to one that it holds."""
    if inner is outer:
        return ()
    small, large = spans(inner), spans(outer)
    if small is None or large is None or inner.kept is None or outer.kept is None:
        return None
    if not set(inner.kept) <= set(outer.kept):
        return None
    axes = []
    for (start, size, stride), (origin, _, step) in ((small[a], large[a]) for a in outer.kept):
        axes.append(((start - origin) // step, size, max(stride // step, 1)))
    return (replace(_box(axes), kept=tuple(map(outer.kept.index, inner.kept))),)


def _before_reshape(box: Window, reshape: Reshape) -> Window | None:
    """A box of a reshape's source that holds a box of its result."""
    wide, groups = reshape.wide, reshape.groups
    if wide is None or 0 in wide:
        return None
    shape = wide if reshape.expands else [prod(wide[d] for d in group) for group in groups]
    if len(shape) != len(box.sizes):
        return None
    axes = zip(box.offsets, box.sizes, box.strides, shape, strict=True)
    known = [_span(offset, size, stride) or (0, extent, 1) for offset, size, stride, extent in axes]
    extents = [[wide[d] for d in group] for group in groups]
    if reshape.expands:
        rows = [[known[d] for d in group] for group in groups]
        return _box([_flattened(*each) for each in zip(rows, extents, strict=True)])
    return _box([axis for each in zip(known, extents, strict=True) for axis in _unflattened(*each)])


def _flattened(axes: list[Span], extents: list[int]) -> Span:
    first = last = 0
    strides = []
    for (offset, size, stride), weight in zip(axes, _weights(extents), strict=True):
        first += offset * weight
        last += (offset + (size - 1) * stride) * weight
        if size > 1:
            strides.append(stride * weight)
    step = gcd(*strides) or 1
    return first, (last - first) // step + 1, step


def _unflattened(axis: Span, extents: list[int]) -> list[Span]:
    first, size, stride = axis
    last = first + (size - 1) * stride
    found = []
    for extent, weight in zip(extents, _weights(extents), strict=True):
        low, high = first // weight, last // weight
        if stride % (weight * extent) == 0:  # each step comes back to the same index
            found.append((low % extent, 1, 1))
        elif low // extent == high // extent:
            found.append((low % extent, high - low + 1, 1))
        else:
            found.append((0, extent, 1))
    return found
