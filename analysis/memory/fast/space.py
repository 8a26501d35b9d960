"""The fast space, as types spell it."""

from __future__ import annotations

from insitu.ir import InputError, MemRefType, Program, Value
from insitu.ir.writer import parse_type


def spelled(space: str, program: Program) -> str:
    """Raises InputError if MLIR takes no such attribute as a memory space."""
    type_ = parse_type(f"memref<i8, {space}>", program)
    if not isinstance(type_, MemRefType) or type_.space is None:
        raise InputError(program.module.location, f"fast-memory: {space} cannot be a memory space")
    return type_.space


def name_of(space: str) -> str:
    """A numbered space is the same whatever the type of its number."""
    return space.partition(" : ")[0] if space[0].isdigit() else space


def is_in(value: Value, space: str) -> bool:
    found = value.type.space if isinstance(value.type, MemRefType) else None
    return found is not None and name_of(found) == name_of(space)
