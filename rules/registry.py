"""Which ops and types insitu knows: the built-in dialects, and what plugins add."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from insitu.ir import Builder, Op, Type, Value
from insitu.rules.effects import Effects

if TYPE_CHECKING:
    from insitu.rules.describer import Describer


@dataclass(frozen=True, slots=True)
class Declared:
    """An op that its effects describe in full."""

    effects: Callable[[Op], Effects]


# Ops that steer control, or that are made of several steps, describe themselves step by step.
Model = Declared | Callable[["Describer", Op], None]


@dataclass(frozen=True, slots=True, kw_only=True)
class TensorLike:
    """A type of a user's own that bufferizes as tensors do."""

    matches: Callable[[Type], bool]
    buffer_type: Callable[[Type], Type]
    allocate: Callable[[Builder, Type], Value]  # from the buffer type
    copy: Callable[[Builder, Value, Value], None]  # from a source to a target
    size: Callable[[Type], int]  # in bytes
    # Whether a buffer type may stand for a tensor type. By default only `buffer_type`'s may.
    is_compatible: Callable[[Type, Type], bool] | None = None


@dataclass
class Registry:
    models: dict[str, Model] = field(default_factory=dict)
    types: list[TensorLike] = field(default_factory=list)

    def tensor_like(self, type_: Type) -> TensorLike | None:
        return next((kind for kind in self.types if kind.matches(type_)), None)
