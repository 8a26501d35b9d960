"""Scalars, vectors and tensors: arrays that know which of their elements are undefined."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.ir import MemRefType, Op, TensorType, Type, VectorType
from insitu.ir.decode import DYNAMIC
from insitu.ir.dense import MAX_RANK, dtype_of
from insitu.verify.faults import Fault, Undecided, Unfinished

Array = NDArray[Any]
DType = np.dtype[Any]
Sizes = tuple[int, ...]

MAX_ELEMENTS = 2**26


@dataclass(slots=True, eq=False)
class Data:
    """Never changed once made. `undefined` has the shape of `values`, or is None for nowhere."""

    values: Array
    undefined: Array | None = None

    @property
    def shape(self) -> Sizes:
        return self.values.shape

    @property
    def mask(self) -> Array:
        return np.zeros(self.shape, bool) if self.undefined is None else self.undefined

    def moved(self, move: Callable[[Array], Array]) -> Data:
        """The result of a function that only rearranges elements."""
        return Data(move(self.values), None if self.undefined is None else move(self.undefined))

    def reshaped(self, shape: Sequence[int]) -> Data:
        if min(shape, default=0) < 0 or math.prod(shape) != self.values.size:
            raise Fault(f"cannot reshape {spell(self.shape)} to {spell(shape)}")
        return self.moved(lambda array: array.reshape(checked_shape(shape)))

    def spread(self, shape: Sequence[int]) -> Data:
        return self.moved(lambda array: np.broadcast_to(array, checked_shape(shape)))

    def defined(self, role: str) -> Array:
        if self.undefined is not None and self.undefined.any():
            raise Fault(f"{role} is undefined")
        return self.values


def computed(values: Array, operands: Iterable[Data], poison: Array | None = None) -> Data:
    """An elementwise result, undefined wherever an operand is."""
    undefined = poison
    for operand in operands:
        if operand.undefined is not None:
            undefined = operand.undefined if undefined is None else undefined | operand.undefined
    if undefined is None or not undefined.any():
        return Data(values)
    return Data(values, np.broadcast_to(undefined, values.shape))


def merged(merge: Callable[..., Array], *parts: Data) -> Data:
    """The result of a function that takes each element from one of several arrays."""
    values = merge(*(part.values for part in parts))
    if all(part.undefined is None for part in parts):
        return Data(values)
    return Data(values, merge(*(part.mask for part in parts)))


def choose(condition: Array, chosen: Data, other: Data) -> Data:
    def pick(left: Array, right: Array) -> Array:
        return np.where(condition, left, right)

    return merged(pick, chosen, other)


def blank(shape: Sequence[int], dtype: DType) -> Data:
    return Data(np.zeros(checked_shape(shape), dtype), np.ones(shape, bool))


def number(value: Any, dtype: Any = np.int64) -> Data:
    return Data(np.asarray(value, dtype))


def integer(data: Data, role: str = "an index or size") -> int:
    return int(data.defined(role))


def boxed(data: Data, dtype: DType) -> Data:
    """A value as one element of a tensor. A vector with an undefined lane counts as undefined."""
    if dtype.names is None:
        return data
    element = np.zeros((), dtype)
    element["lanes"] = data.values
    return Data(element, np.asarray(data.mask.any()))


def unboxed(element: Data) -> Data:
    if element.values.dtype.names is None:
        return element
    lanes = np.asarray(element.values["lanes"])
    return computed(lanes, [], element.undefined)


def element_of(type_: Type) -> Type:
    return type_.element if isinstance(type_, TensorType | MemRefType | VectorType) else type_


def dtype_for(type_: Type) -> DType:
    """NumPy's type for a scalar, or for the elements of a shaped type."""
    dtype = dtype_of(element_of(type_))
    is_scalable = isinstance(type_, VectorType) and type_.scalable
    rank = sum(len(declared_shape(each) or ()) for each in (type_, element_of(type_)))
    if dtype is None or is_scalable or rank > MAX_RANK:
        raise Undecided(f"the interpreter has no values of type {type_}")
    return dtype


def precision_of(dtype: DType) -> float:
    if np.issubdtype(dtype, np.inexact):
        return float(np.finfo(dtype).eps)
    import ml_dtypes  # which takes long to load

    return float(ml_dtypes.finfo(dtype).eps)  # type: ignore[no-untyped-call]


def declared_shape(type_: Type) -> tuple[int | None, ...] | None:
    return type_.shape if isinstance(type_, TensorType | MemRefType | VectorType) else ()


def shape_for(type_: Type, dynamic: Iterable[Data] = ()) -> Sizes:
    """A type's shape, with these values for its dynamic sizes."""
    dtype_for(type_)
    declared, given = declared_shape(type_), [integer(size) for size in dynamic]
    if declared is None or declared.count(None) > len(given):
        raise Undecided(f"nothing gives the sizes of this {type_}")
    return checked_shape([given.pop(0) if size is None else size for size in declared])


def checked_shape(shape: Sequence[int]) -> Sizes:
    if min(shape, default=0) < 0:
        raise Fault(f"a size is negative: {list(shape)}")
    if len(shape) > MAX_RANK:
        raise Undecided(f"the interpreter has no values of rank {len(shape)}")
    if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise Unfinished(f"{spell(shape)} elements are too many to interpret")
    return tuple(shape)


def has_shape(shape: Sequence[int], type_: Type) -> bool:
    declared = declared_shape(type_)
    if declared is None or declared == shape:
        return True
    return len(declared) == len(shape) and all(
        size in (None, actual) for size, actual in zip(declared, shape, strict=True)
    )


def require_shape(shape: Sequence[int], type_: Type) -> None:
    if not has_shape(shape, type_):
        raise Fault(f"a value of shape {spell(shape)} is not a {type_}")


def require_same_shape(left: Sizes, right: Sizes) -> None:
    if left != right:
        raise Fault(f"the shapes {spell(left)} and {spell(right)} differ")


def mixed(op: Op, name: str, dynamic: Iterator[Data]) -> list[int]:
    """A list such as `static_sizes`, with the next of these values in each dynamic place."""
    return [integer(next(dynamic)) if item == DYNAMIC else item for item in op.get(name)]


def grids(shape: Sequence[int]) -> tuple[Array, ...]:
    """For each dimension its indices, shaped to broadcast against the others'."""
    return tuple(np.indices(shape, np.int64, sparse=True))


def keyword(op: Op, name: str) -> str:
    """The word within an attribute such as `#vector.kind<add>`."""
    return str(op.get(name)).partition("<")[2].removesuffix(">")


def spell(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "()"
