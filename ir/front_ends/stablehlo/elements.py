"""StableHLO's element types. Lowered integers are signless, so each op reads the sign here."""

from __future__ import annotations

import re
from functools import cache
from typing import Literal

from msgspec.structs import replace

from insitu.ir.program import Value
from insitu.ir.types import FunctionType, MemRefType, PlainType, Shape, TensorType, Type

Kind = Literal["boolean", "signed", "unsigned", "float", "complex"]
F32, F64, I32 = PlainType("f32"), PlainType("f64"), PlainType("i32")


def element_of(value: Value) -> Type:
    return value.type.element if isinstance(value.type, TensorType) else value.type


def shape_of(value: Value) -> Shape:
    return value.type.shape or () if isinstance(value.type, TensorType) else ()


def rank_of(value: Value) -> int:
    return len(shape_of(value))


@cache
def kind_of(element: Type) -> Kind:
    text = str(element)
    if text == "i1":
        return "boolean"
    if text.startswith("complex"):
        return "complex"
    if text.startswith("ui"):
        return "unsigned"
    return "signed" if text.startswith(("i", "si")) else "float"


@cache
def bits_of(element: Type) -> int:
    """For a complex number, those of one part."""
    digits = re.search(r"\d+", str(element))
    return int(digits[0]) if digits else 64


def part_of(element: Type) -> Type:
    """The type of a complex number's parts."""
    return PlainType(str(element).removeprefix("complex<").removesuffix(">"))


def integer(bits: int) -> Type:
    return PlainType(f"i{bits}")


def widened(element: Type) -> Type:
    """The type in which XLA computes on this one: no float narrower than f32."""
    return F32 if kind_of(element) == "float" and bits_of(element) < 32 else element


@cache
def signless(type_: Type) -> Type:
    if isinstance(type_, TensorType | MemRefType):
        return replace(type_, element=signless(type_.element))
    if isinstance(type_, FunctionType):
        return FunctionType(tuple(map(signless, type_.inputs)), tuple(map(signless, type_.results)))
    return integer(bits_of(type_)) if re.fullmatch(r"[su]i\d+", str(type_)) else type_
