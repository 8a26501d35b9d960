"""Immutable MLIR programs, read and written by MLIR itself."""

from insitu.ir.affine import AffineMap
from insitu.ir.attributes import UNIT, Attribute
from insitu.ir.builder import Builder
from insitu.ir.errors import InputError, Location
from insitu.ir.program import Block, Index, Op, Program, Region, Value
from insitu.ir.reader import parse, read
from insitu.ir.types import (
    INDEX,
    FunctionType,
    MapLayout,
    MemRefType,
    PlainType,
    Strided,
    TensorType,
    Type,
    VectorType,
)
from insitu.ir.writer import run_passes, write

__all__ = [
    "INDEX",
    "UNIT",
    "AffineMap",
    "Attribute",
    "Block",
    "Builder",
    "FunctionType",
    "Index",
    "InputError",
    "Location",
    "MapLayout",
    "MemRefType",
    "Op",
    "PlainType",
    "Program",
    "Region",
    "Strided",
    "TensorType",
    "Type",
    "Value",
    "VectorType",
    "parse",
    "read",
    "run_passes",
    "write",
]
