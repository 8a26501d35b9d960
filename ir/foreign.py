"""Programs that other Python packages hold. They are known by their shape, and never imported."""

from __future__ import annotations

from typing import Any, Protocol, TypeGuard

from msgspec.structs import replace

from insitu.ir.errors import InputError, Location
from insitu.ir.program import Program
from insitu.ir.reader import parse


class Module(Protocol):
    """A module or an operation of any package's MLIR bindings."""

    @property
    def operation(self) -> Any: ...


class Lowered(Protocol):
    """What `jax.jit(f).lower(...)` gives."""

    def compiler_ir(self, dialect: str | None = None) -> Any: ...


def is_jax_lowered(source: object) -> TypeGuard[Lowered]:
    return callable(getattr(source, "compiler_ir", None))


def adopt(source: object) -> Program | None:
    """A copy of the program in a Module or in a Lowered. Else None."""
    if isinstance(source, type):
        return None
    if is_jax_lowered(source):
        return adopt(source.compiler_ir("stablehlo"))
    operation = getattr(source, "operation", None)
    if operation is None or not hasattr(operation, "get_asm"):
        return None
    # Each package has its own build of MLIR, and generic text is what any two agree on best.
    text = operation.get_asm(binary=True, enable_debug_info=True, print_generic_op_form=True)
    name = "<module>"
    if operation.parent is not None:
        raise InputError(Location(name), f"this '{operation.name}' is a part: pass its module")
    return replace(parse(text, name), parsed=None)  # the user has never seen that text
