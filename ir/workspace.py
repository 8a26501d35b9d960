"""The argument attributes by which a function takes its memory from its caller."""

from __future__ import annotations

from math import prod

from insitu.ir.program import Op
from insitu.ir.types import MemRefType, element_bytes

WORKSPACE = "insitu.workspace"  # scratch memory, whose contents on entry are undefined
RESULT = "insitu.result"  # the position of the result that an out-parameter stands for
MAX_SHAPE = "insitu.max_shape"  # the most that each dimension of an argument may be
MAX_VALUE = "insitu.max_value"  # an integer argument lies between 0 and this


def workspaces(function: Op) -> list[int]:
    """The positions of a function's workspace arguments."""
    listed = function.get("arg_attrs")
    rows = listed if isinstance(listed, tuple) else ()
    return [at for at, row in enumerate(rows) if isinstance(row, dict) and WORKSPACE in row]


def workspace_bytes(function: Op) -> int:
    types = (function.get("function_type").inputs[at] for at in workspaces(function))
    return sum(constant_bytes(type_) for type_ in types if isinstance(type_, MemRefType))


def constant_bytes(type_: MemRefType) -> int:
    """The size of a dense buffer, or 0 if that is dynamic."""
    return prod(size or 0 for size in type_.shape or ()) * element_bytes(type_.element)
