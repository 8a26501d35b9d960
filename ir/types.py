"""MLIR types as plain values. `str` gives MLIR's spelling, and None stands for its `?`."""

from __future__ import annotations

import re
from functools import cache
from math import prod

from msgspec import Struct

Shape = tuple[int | None, ...]


class PlainType(Struct, frozen=True):
    """A type whose structure does not matter here: a scalar, or a dialect's own."""

    text: str

    def __str__(self) -> str:
        return self.text


class VectorType(Struct, frozen=True):
    shape: tuple[int, ...]
    element: Type
    scalable: frozenset[int] = frozenset()

    def __str__(self) -> str:
        sizes = (f"[{n}]x" if d in self.scalable else f"{n}x" for d, n in enumerate(self.shape))
        return f"vector<{''.join(sizes)}{self.element}>"


class TensorType(Struct, frozen=True, cache_hash=True):
    shape: Shape | None  # None when unranked
    element: Type
    encoding: str | None = None

    def __str__(self) -> str:
        return _shaped("tensor", self.shape, self.element, self.encoding)


class Strided(Struct, frozen=True):
    strides: tuple[int | None, ...]
    offset: int | None = 0

    def __str__(self) -> str:
        return f"strided<[{', '.join(map(_extent, self.strides))}], offset: {_extent(self.offset)}>"


class MapLayout(Struct, frozen=True):
    """A layout given as an affine map, with its strides where it has any."""

    text: str
    strided: Strided | None = None

    def __str__(self) -> str:
        return self.text


Layout = Strided | MapLayout | None  # None is the identity


class MemRefType(Struct, frozen=True, cache_hash=True):
    shape: Shape | None  # None when unranked
    element: Type
    layout: Layout = None
    space: str | None = None

    def __str__(self) -> str:
        return _shaped("memref", self.shape, self.element, self.layout, self.space)


class FunctionType(Struct, frozen=True):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.inputs))}) -> ({', '.join(map(str, self.results))})"


Type = PlainType | VectorType | TensorType | MemRefType | FunctionType

INDEX = PlainType("index")
I1 = PlainType("i1")
I8 = PlainType("i8")
I64 = PlainType("i64")


def is_static(type_: Type) -> bool:
    """True for a tensor or memref whose every size is a constant."""
    shape = type_.shape if isinstance(type_, (TensorType, MemRefType)) else None
    return shape is not None and None not in shape


@cache
def element_bytes(element: Type) -> int:
    """The distance between two elements in memory, as LLVM lays them out on a 64-bit target."""
    if isinstance(element, VectorType):
        *outer, lanes = element.shape or (1,)
        return prod(outer) * _power_of_two((lanes * _bits(element.element) + 7) // 8)
    if isinstance(element, MemRefType):  # two pointers, an offset, sizes and strides
        return 16 if element.shape is None else 8 * (3 + 2 * len(element.shape))
    text = str(element)
    if text.startswith("complex<"):
        return 2 * element_bytes(PlainType(text[len("complex<") : -1]))
    least = (_bits(element) + 7) // 8
    return _power_of_two(least) if least <= 16 else -(-least // 16) * 16


@cache
def has_known_size(element: Type) -> bool:
    """False where `element_bytes` is a guess: for scalable vectors and most dialects' types."""
    if isinstance(element, VectorType):
        return not element.scalable and has_known_size(element.element)
    numbers = r"(complex<)?(index|([su]?i|[bt]?f)\d\w*)>?"
    return isinstance(element, MemRefType) or bool(re.fullmatch(numbers, str(element)))


def is_bit_packed(element: Type) -> bool:
    """True for a vector whose lanes lie closer together than such scalars would."""
    if not isinstance(element, VectorType):
        return False
    return _bits(element.element) != 8 * element_bytes(element.element)


def _bits(scalar: Type) -> int:
    width = re.match(r"(?:[su]?i|[bt]?f)(\d+)", str(scalar))
    return int(width[1]) if width else 64


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _extent(size: int | None) -> str:
    return "?" if size is None else str(size)


def _shaped(kind: str, shape: Shape | None, element: Type, *extras: object) -> str:
    sizes = "*x" if shape is None else "".join(f"{_extent(size)}x" for size in shape)
    rest = "".join(f", {extra}" for extra in extras if extra is not None)
    return f"{kind}<{sizes}{element}{rest}>"
