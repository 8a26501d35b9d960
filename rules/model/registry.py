"""Which ops and types insitu knows: the built-in dialects, and what plugins add."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct, field

from insitu.ir import Builder, MemRefType, Op, PlainType, Type, Value
from insitu.rules.model.effects import Effects

Move = Callable[[Any], Iterable[Any]]  # from a survey to offers, both of which rest on this module
# Both build ops, and return the values that stand for the op's results.
OwnRewrite = Callable[[Builder, Op, Sequence[Value]], Sequence[Value] | None]
Replacement = Callable[[Builder, Op], Sequence[Value] | None]


class Declared(Struct, frozen=True):
    """An op that its effects describe in full."""

    effects: Callable[[Op], Effects]
    rewrite: OwnRewrite | None = None  # a plugin's; by default, the same op on buffers


class TensorLike(Struct, frozen=True, kw_only=True):
    """A type of a user's own that bufferizes as tensors do."""

    buffer_type: Callable[[Type], Type]
    is_compatible: Callable[[Type, Type], bool]  # whether a buffer type may stand for it too
    # These take the buffer type, and go unused where that is a memref.
    allocate: Callable[[Builder, Type], Value]
    copy: Callable[[Builder, Value, Value], None]  # from a source to a target
    size: Callable[[Type], int]  # in bytes


class Registry(Struct):
    models: dict[str, Declared] = field(default_factory=dict)
    types: dict[str, TensorLike] = field(default_factory=dict)  # by name, as in `!my.grid`
    replacements: dict[str, Replacement] = field(default_factory=dict)  # by the op replaced
    moves: dict[str, Move] = field(default_factory=dict)  # those that the options leave on

    def tensor_like(self, type_: Type) -> TensorLike | None:
        if self.types and isinstance(type_, PlainType):
            return self.types.get(type_.text.partition("<")[0])
        return None

    def own_buffer(self, type_: Type) -> TensorLike | None:
        """The kind of a type whose buffers are not memrefs."""
        kind = self.tensor_like(type_)
        return None if not kind or isinstance(kind.buffer_type(type_), MemRefType) else kind
