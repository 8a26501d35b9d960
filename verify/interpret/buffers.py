"""A buffer is flat storage with an offset, sizes and strides, whatever its type claims."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, Literal

import numpy as np

from insitu.ir import Location, MapLayout, MemRefType, Strided, Type
from insitu.ir.errors import NOWHERE
from insitu.verify.faults import Fault
from insitu.verify.interpret.values import Array, Data, DType, Sizes, checked_shape, require_shape

Owner = Literal["heap", "stack", "caller", "global", "tensor"]

next_serial = count().__next__


@dataclass(slots=True, eq=False)
class Storage:
    cells: Array
    undefined: Array
    owner: Owner = "tensor"
    origin: Location = NOWHERE
    read_only: str | None = None  # what it is, if it may not be written
    gaps: Array | None = None  # cells between an argument's elements, which are someone else's
    freed: Location | None = None
    serial: int = field(default_factory=next_serial)


@dataclass(eq=False)
class Buffer:
    """`cells` are the storage's own, or after `memref.view` its bytes from `shift` on, retyped."""

    storage: Storage
    cells: Array
    offset: int
    shape: Sizes
    strides: Sizes
    shift: int = 0

    @property
    def dtype(self) -> DType:
        return self.cells.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.cells.itemsize

    @property
    def geometry(self) -> str:
        return f"the sizes are {list(self.shape)} and the strides {list(self.strides)}"

    @cached_property
    def addresses(self) -> Array:
        """The position in `cells` of each element."""
        addresses = np.asarray(self.offset)
        for size, stride in zip(self.shape, self.strides, strict=True):
            addresses = addresses[..., None] + np.arange(size) * stride
        return addresses

    @cached_property
    def is_inside(self) -> bool:
        """False where `reinterpret_cast` has reached past the storage."""
        reach = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(step for step in reach if step < 0)
        high = self.offset + sum(step for step in reach if step > 0)
        return low >= 0 and high < len(self.cells)

    @cached_property
    def repeats(self) -> bool:
        """True if two elements share an address."""
        span = 1
        for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and stride < span:
                return np.unique(self.addresses).size < self.addresses.size
            span += (size - 1) * stride
        return False

    def units(self, addresses: Array) -> Array:
        """The storage's cells behind these addresses: retyped elements add an axis of bytes."""
        if self.cells is self.storage.cells:
            return addresses
        width = self.cells.itemsize
        return np.asarray(self.shift + np.asarray(addresses)[..., None] * width + np.arange(width))

    def locate(self, indices: Sequence[Any]) -> Array:
        """The addresses of elements, each index being a number or an array of them."""
        addresses: Any = self.offset
        for dimension, (index, size) in enumerate(zip(indices, self.shape, strict=True)):
            if isinstance(index, np.ndarray) and index.ndim:
                low, high = (index.min(), index.max()) if index.size else (0, -1)
            else:
                low = high = index = int(index)
            if low < 0 or high >= size:
                raise Fault(
                    f"out of bounds: index {low if low < 0 else high} "
                    f"in dimension {dimension}, whose size is {size}"
                )
            addresses = addresses + index * self.strides[dimension]
        return np.asarray(addresses)

    def viewed(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Buffer:
        sizes = checked_shape(shape)
        return Buffer(self.storage, self.cells, offset, sizes, tuple(strides), self.shift)

    def overlaps(self, other: Buffer) -> bool:
        if self.storage is not other.storage:
            return False
        return bool(np.isin(self.units(self.addresses), other.units(other.addresses)).any())

    def coincides(self, other: Buffer) -> bool:
        """True if each element lies where the other's element of the same index does."""
        return self.storage is other.storage and np.array_equal(
            self.units(self.addresses), other.units(other.addresses)
        )


def dense_strides(shape: Sequence[int]) -> Sizes:
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= size
    return tuple(reversed(strides))


def borrow(data: Data) -> Buffer:
    """A tensor as a buffer that is only read, so that one model serves both kinds of operand."""
    storage = Storage(data.values.reshape(-1), data.mask.reshape(-1))
    return Buffer(storage, storage.cells, 0, data.shape, dense_strides(data.shape))


def scratch(data: Data) -> Buffer:
    """A tensor as a buffer that may be written."""
    return borrow(data.moved(lambda array: np.array(array, order="C")))


def declared_layout(type_: Type) -> Strided | None:
    """None for the identity. A map without strides allows no view, so it counts as that too."""
    layout = type_.layout if isinstance(type_, MemRefType) else None
    return layout.strided if isinstance(layout, MapLayout) else layout


def lay_out(type_: Type, shape: Sizes, dtype: DType, *, gap: int = 0) -> Buffer:
    """New undefined storage for a type. Whatever its layout leaves open gets gaps of this size."""
    layout = declared_layout(type_) or Strided(dense_strides(shape))
    pairs = list(zip(shape, layout.strides, strict=True))
    span = 1 + sum(max(size - 1, 0) * abs(stride or 0) for size, stride in pairs)
    strides = []
    for size, stride in reversed(pairs):
        if stride is None:
            stride = span + gap
            span += max(size - 1, 0) * stride
        strides.append(stride)
    strides.reverse()
    below = sum(max(size - 1, 0) * -stride for size, stride in pairs if stride and stride < 0)
    offset = below + 3 * gap if layout.offset is None else layout.offset
    length = checked_shape([0 if 0 in shape else offset + span - below])
    storage = Storage(np.zeros(length, dtype), np.ones(length, bool))
    return Buffer(storage, storage.cells, offset, shape, tuple(strides))


def holding(data: Data, type_: Type, *, gap: int = 0) -> Buffer:
    """New storage for a type, with these contents."""
    if declared_layout(type_) is None:
        return scratch(data)
    buffer = lay_out(type_, data.shape, data.values.dtype, gap=gap)
    if buffer.repeats or not (buffer.is_inside or 0 in data.shape):
        raise Fault(f"the layout of {type_} has no room for elements of shape {list(data.shape)}")
    buffer.storage.gaps = np.ones(len(buffer.cells), bool)
    buffer.storage.gaps[buffer.addresses] = False
    buffer.storage.undefined[buffer.addresses] = data.mask
    buffer.cells[buffer.addresses] = data.values
    return buffer


def has_layout(buffer: Buffer, type_: Type) -> bool:
    if not isinstance(type_, MemRefType) or type_.shape is None or 0 in buffer.shape:
        return True
    layout = declared_layout(type_) or Strided(dense_strides(buffer.shape))
    rows = zip(buffer.shape, buffer.strides, layout.strides, strict=True)
    return layout.offset in (None, buffer.offset) and all(
        size == 1 or claimed in (None, stride) for size, stride, claimed in rows
    )


def conforming(buffer: Buffer, type_: Type) -> Buffer:
    """The buffer, if what the type says of it is true."""
    require_shape(buffer.shape, type_)
    if not has_layout(buffer, type_):
        actual = f"offset {buffer.offset} and strides {list(buffer.strides)}"
        raise Fault(f"a buffer with {actual} is not a {type_}")
    return buffer
