"""What is known about the values of a program that is being drawn."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

MAX_ELEMENTS = 64


@dataclass(frozen=True, slots=True)
class Form:
    """A tensor's type, with the sizes that it has at run time."""

    element: str
    shape: tuple[int, ...]
    dynamic: frozenset[int] = frozenset()  # the dimensions that the type leaves open
    ragged: bool = False  # the sizes differ from run to run, and `shape` holds the least

    def __str__(self) -> str:
        sizes = ("?" if at in self.dynamic else size for at, size in enumerate(self.shape))
        return f"tensor<{'x'.join(map(str, (*sizes, self.element)))}>"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def memref(self) -> str:
        return str(self).replace("tensor", "memref")

    def shaped(self, shape: Iterable[int], dynamic: Iterable[int] = ()) -> Form:
        return Form(self.element, tuple(shape), frozenset(dynamic))

    def static(self) -> Form:
        return self.shaped(self.shape)

    def of(self, element: str) -> Form:
        return replace(self, element=element)

    def admits(self, other: Form) -> bool:
        """True if a tensor of the other form has this one too, after a cast at most."""
        if (self.element, self.rank) != (other.element, other.rank):
            return False
        if self.ragged:
            return all(least <= size for least, size in zip(self.shape, other.shape, strict=True))
        return self.shape == other.shape and not other.ragged


@dataclass(frozen=True, slots=True)
class Window:
    """A slice of a tensor."""

    text: str  # the offsets, sizes and strides
    whole: Form
    part: Form


@dataclass(slots=True, eq=False)
class Value:
    name: str
    type: str
    label: int
    used: bool = False

    def __str__(self) -> str:
        return self.name


@dataclass(slots=True, eq=False, kw_only=True)
class Index(Value):
    bound: int  # the value lies in range(bound) on every run


@dataclass(slots=True, eq=False, kw_only=True)
class Tensor(Value):
    form: Form
    loops: int  # how many loops enclose its definition
    blank: bool = False  # its contents are undefined, so it serves only as a destination
    updated: bool = False  # some op has it as its destination
    origin: str = ""  # a kind of tensor whose update is a hazard, such as "a constant"
    home: tuple[Tensor, Window] | None = None  # the slice that it is, or is an update of


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def types(values: Iterable[Value]) -> str:
    return listed(value.type for value in values)


def typed(*values: Value) -> str:
    """Such as `%a, %b : i32, index`, or nothing for no values."""
    return f"{listed(values)} : {types(values)}" if values else ""


def declared(values: Iterable[Value]) -> str:
    return listed(f"{value}: {value.type}" for value in values)


def assigned(arguments: Iterable[Value], values: Iterable[object]) -> str:
    return listed(f"{name} = {value}" for name, value in zip(arguments, values, strict=True))


def affine_map(dimensions: int, results: Iterable[object]) -> str:
    return f"affine_map<({listed(loops(dimensions))}) -> ({listed(results)})>"


def loops(count: int) -> list[str]:
    return [f"d{at}" for at in range(count)]


def is_float(element: str) -> bool:
    return element.startswith("f")
