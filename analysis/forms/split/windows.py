"""The part of each operand that an op needs for a part of its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from math import gcd, prod

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.cost.work import work_of
from insitu.ir import AffineMap, Op, TensorType, Value
from insitu.ir.affine import AffineExpr, Binary, Dim
from insitu.ir.types import is_static
from insitu.rules.extract.dialects.linalg import structured
from insitu.rules.extract.dialects.tensor import padding_value
from insitu.rules.model.effects import Update


class Window(Struct, frozen=True):
    """The rows of one dimension that a slice of a chain's result needs.

    Row `r` of that result is at `r * times / per`. The halo widens that, and a border clips it.
    """

    dim: int
    first: int
    last: int  # exclusive
    times: int = 1
    per: int = 1
    before: int = 0
    after: int = 0

    def unclipped(self, rows: range) -> range:
        start, stop = rows.start * self.times // self.per, rows.stop * self.times // self.per
        return range(start + self.before, stop + self.after)

    def rows(self, rows: range) -> range:
        wide = self.unclipped(rows)
        return range(max(wide.start, self.first), min(wide.stop, self.last))

    def is_within(self, other: Window) -> bool:
        moves_alike = (self.dim, self.times, self.per) == (other.dim, other.times, other.per)
        return moves_alike and self.before >= other.before and self.after <= other.after

    def scaled(self, dim: int, stride: int, extent: int) -> Window:
        """Where row `r` needs `extent` rows from `r * stride` on."""
        common, beyond = gcd(stride, self.per), extent - stride
        return Window(
            dim,
            first=self.first * stride,
            last=self.last * stride + beyond,
            times=self.times * stride // common,
            per=self.per // common,
            before=self.before * stride,
            after=self.after * stride + beyond,
        )

    def divided(self, dim: int, inner: int) -> Window | None:
        """Where `inner` rows make one."""
        ends = self.first, self.last, self.before, self.after
        if any(end % inner for end in ends):
            return None
        first, last, before, after = (end // inner for end in ends)
        common = gcd(inner, self.times)
        times, per = self.times // common, self.per * inner // common
        return Window(dim, first, last, times, per, before, after)

    def shifted(self, offset: int, size: int) -> Window:
        """In a tensor of `size` rows, where row `r` is at `r + offset`."""
        first, last = max(self.first + offset, 0), min(self.last + offset, size)
        before, after = self.before + offset, self.after + offset
        return Window(self.dim, first, last, self.times, self.per, before, after)


def covering(windows: Sequence[Window]) -> Window | None:
    """One that holds them all, if they move together."""
    if len({(each.dim, each.times, each.per) for each in windows}) != 1:
        return None
    if len(windows) == 1:
        return windows[0]
    return replace(
        windows[0],
        first=min(each.first for each in windows),
        last=max(each.last for each in windows),
        before=min(each.before for each in windows),
        after=max(each.after for each in windows),
    )


class Cut(Struct, frozen=True, eq=False, dict=True):
    """An op that makes a window of each of its results."""

    op: Op
    results: tuple[Window, ...]
    operands: tuple[Window | None, ...]  # None for one that is needed whole
    unread: frozenset[int] = frozenset()  # the inits that only give a shape
    loop: int | None = None  # of a linalg op, the one that runs over the window

    @property
    def window(self) -> Window:
        return self.results[0]

    @cached_property
    def extent(self) -> int:
        return shape_of(self.op.results[0])[self.window.dim]

    @cached_property
    def work(self) -> int:
        """Of the whole op."""
        return work_of(self.op)

    @cached_property
    def needs(self) -> list[tuple[Value, Window | None]]:
        """The tensors that it reads. Those that its body captures are needed whole."""
        operands = enumerate(zip(self.op.operands, self.operands, strict=True))
        found = [pair for number, pair in operands if number not in self.unread]
        for inner in islice(self.op.walk(), 1, None):
            found += [(value, None) for value in inner.operands]
        return [pair for pair in found if isinstance(pair[0].type, TensorType)]


def shape_of(value: Value) -> tuple[int, ...]:
    assert isinstance(value.type, TensorType)
    return tuple(size or 0 for size in value.type.shape or ())


def is_plain(value: Value) -> bool:
    """True for a tensor of constant shape that has elements, and no encoding."""
    type_ = value.type
    if not isinstance(type_, TensorType) or type_.encoding or not is_static(type_):
        return False
    return 0 not in (type_.shape or ())


def cut(op: Op, result: int, window: Window) -> Cut | None:
    """None if the op cannot make a window of that result without the rest."""
    tensors = (value for value in op.operands if isinstance(value.type, TensorType))
    if not all(map(is_plain, (*tensors, *op.results))):
        return None
    if op.indexing_maps:
        return _structured(op, op.indexing_maps.value, result, window)
    return _CUTS[op.name](op, window) if op.name in _CUTS else None


def _structured(op: Op, maps: Sequence[AffineMap], result: int, window: Window) -> Cut | None:
    inputs = len(op.operands) - len(op.results)
    loop = maps[inputs + result].results[window.dim]
    # Every result must have the loop, or it would be a reduction that is cut.
    if not isinstance(loop, Dim) or any(loop not in map_.results for map_ in maps[inputs:]):
        return None
    last_trips = _last_trips(op, maps)
    last_trips[loop.position] = 0
    windows: list[Window | None] = []
    for map_ in maps:
        dims = [d for d, index in enumerate(map_.results) if _mentions(index, loop)]
        if len(dims) > 1 or not all(_is_rising(map_.results[d]) for d in dims):
            return None
        if not dims:
            windows.append(None)
            continue
        trips = last_trips.copy()
        trips[loop.position] = 1
        start, next_start = map_.apply(last_trips)[dims[0]], map_.apply(trips)[dims[0]]
        windows.append(window.scaled(dims[0], next_start - start, start + 1))
    updates = updates_of(op)
    unread = frozenset(inputs + n for n, each in enumerate(updates) if not each.keeps_old)
    results = tuple(each for each in windows[inputs:] if each)
    return Cut(op, results, tuple(windows), unread, loop.position)


def updates_of(op: Op) -> list[Update]:
    """Of a structured op, one for each result."""
    return [each for each in structured(op).results if isinstance(each, Update)]


def _last_trips(op: Op, maps: Sequence[AffineMap]) -> list[int]:
    last = [0] * maps[0].dims
    for operand, map_ in zip(op.operands, maps, strict=True):
        for index, size in zip(map_.results, getattr(operand.type, "shape", ()), strict=False):
            if isinstance(index, Dim):
                last[index.position] = size - 1
    return last


def _mentions(index: AffineExpr, loop: Dim) -> bool:
    if isinstance(index, Binary):
        return _mentions(index.left, loop) or _mentions(index.right, loop)
    return index == loop


def _is_rising(index: AffineExpr) -> bool:
    """True for a sum of loops with positive factors, and of constants that are not negative."""
    match index:
        case Binary("+", left, right):
            return _is_rising(left) and _is_rising(right)
        case Binary("*", left, int(factor)):
            return factor > 0 and _is_rising(left)
        case int(constant):
            return constant >= 0
    return isinstance(index, Dim)


def _softmax(op: Op, window: Window) -> Cut | None:
    if window.dim == op.get("dimension"):
        return None
    return Cut(op, (window,), (window, window), frozenset([1]))


def _pad(op: Op, window: Window) -> Cut | None:
    widths = *op.get("static_low"), *op.get("static_high")
    if len(op.operands) > 1 or min(widths) < 0 or padding_value(op) is None:
        return None
    low, size = op.get("static_low")[window.dim], shape_of(op.operands[0])[window.dim]
    return Cut(op, (window,), (window.shifted(-low, size),))


def _extract_slice(op: Op, window: Window) -> Cut | None:
    source = shape_of(op.operands[0])
    if len(op.operands) > 1 or len(source) != len(shape_of(op.result)):
        return None
    if op.get("static_strides")[window.dim] != 1:
        return None
    offset = op.get("static_offsets")[window.dim]
    return Cut(op, (window,), (window.shifted(offset, source[window.dim]),))


def _concat(op: Op, window: Window) -> Cut | None:
    return None if window.dim == op.get("dim") else Cut(op, (window,), (window,) * len(op.operands))


def _expand_shape(op: Op, window: Window) -> Cut | None:
    shape, groups = shape_of(op.result), op.get("reassociation")
    for dim, group in enumerate(groups):
        is_outermost = all(shape[d] == 1 for d in group if d < window.dim)
        if window.dim in group and is_outermost and len(op.operands) == 1:
            inner = prod(shape[d] for d in group if d > window.dim)
            return Cut(op, (window,), (window.scaled(dim, inner, inner),))
    return None


def _collapse_shape(op: Op, window: Window) -> Cut | None:
    shape, group = shape_of(op.operands[0]), op.get("reassociation")[window.dim]
    dim = next((d for d in group if shape[d] > 1), group[0])
    source = window.divided(dim, prod(shape[d] for d in group if d > dim))
    return Cut(op, (window,), (source,)) if source else None


def _sourceless(op: Op, window: Window) -> Cut:
    return Cut(op, (window,), (None,) * len(op.operands))


_CUTS: dict[str, Callable[[Op, Window], Cut | None]] = {
    "linalg.softmax": _softmax,
    "tensor.pad": _pad,
    "tensor.extract_slice": _extract_slice,
    "tensor.concat": _concat,
    "tensor.expand_shape": _expand_shape,
    "tensor.collapse_shape": _collapse_shape,
    "tensor.empty": _sourceless,
    "tensor.splat": _sourceless,
}
