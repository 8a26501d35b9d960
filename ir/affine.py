"""Affine maps as expression trees."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct


class Dim(Struct, frozen=True):
    position: int


class Symbol(Struct, frozen=True):
    position: int


class Binary(Struct, frozen=True):
    operator: str  # a key of OPERATORS
    left: AffineExpr
    right: AffineExpr


AffineExpr = int | Dim | Symbol | Binary

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": lambda left, right: -(-left // right),
}


class AffineMap(Struct, frozen=True, dict=True):
    dims: int
    symbols: int
    results: tuple[AffineExpr, ...]

    def apply(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """The results for the dimensions and then the symbols, which may be ints or arrays."""
        return tuple(self._evaluate(result, inputs) for result in self.results)

    @cached_property
    def projection(self) -> tuple[int, ...] | None:
        """The dimension behind each result, if every result is a different plain dimension."""
        positions = tuple(result.position for result in self.results if isinstance(result, Dim))
        return positions if len(set(positions)) == len(self.results) else None

    @property
    def is_permutation(self) -> bool:
        return self.projection is not None and len(self.results) == self.dims

    def _evaluate(self, expr: AffineExpr, inputs: Sequence[Any]) -> Any:
        match expr:
            case Dim(position):
                return inputs[position]
            case Symbol(position):
                return inputs[self.dims + position]
            case Binary(name, left, right):
                return OPERATORS[name](self._evaluate(left, inputs), self._evaluate(right, inputs))
        return expr
