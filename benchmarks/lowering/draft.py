"""A program that is being drawn, op by op, from the values that it has so far."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import jax
import ml_dtypes
import numpy as np

Array = np.ndarray[Any, Any]
SIGNED, UNSIGNED = ("int8", "int16", "int32", "int64"), ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("float16", "bfloat16", "float32", "float32", "float64")
ORDERED = ("bool", *INTEGERS, *FLOATS)
ANY = (*ORDERED, "complex64")
# No subnormal numbers, which XLA flushes to zero.
_EDGES = (np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 127.5, -129.0, 256.0, 65504.0)
_EDGES += (2.0**31, -(2.0**31), 2.0**32, 2.0**63, 1e30, -1e30)


@dataclass(frozen=True, eq=False)
class Value:
    shape: tuple[int, ...]
    dtype: str
    is_exact: bool = True  # any right lowering gives these very numbers

    @property
    def rank(self) -> int:
        return len(self.shape)


class Draft:
    def __init__(self, seed: int) -> None:
        self.dice = Random(seed)
        self.arguments: list[Array] = []
        self.results: list[Value] = []
        self._parameters: list[Value] = []
        self._steps: list[tuple[Callable[..., Any], Sequence[Value], Sequence[Value]]] = []

    def function(self, *arguments: Any) -> list[Any]:
        known = dict(zip(self._parameters, arguments, strict=True))
        for step, operands, results in self._steps:
            found = jax.tree.leaves(step(*(known[operand] for operand in operands)))
            known.update(zip(results, found, strict=True))
        return [known[result] for result in self.results]

    def add(self, step: Callable[..., Any], *operands: Value, is_exact: bool = True) -> None:
        """`step` runs again when the program is traced, so it must draw nothing itself."""
        given = (jax.ShapeDtypeStruct(x.shape, _dtype(x.dtype)) for x in operands)
        found = jax.tree.leaves(jax.eval_shape(step, *given))
        results = [Value(x.shape, x.dtype.name, is_exact or x.dtype.kind in "biu") for x in found]
        self._steps.append((step, operands, results))
        self.results += results

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def numbers(self, least: int, most: int, count: int) -> tuple[int, ...]:
        return tuple(self.dice.randint(least, most) for _ in range(count))

    def subset(self, items: Sequence[int]) -> tuple[int, ...]:
        return tuple(item for item in items if self.chance(0.5))

    def shuffled(self, items: Sequence[int]) -> tuple[int, ...]:
        return tuple(self.dice.sample(items, len(items)))

    def shape(self, least_rank: int = 0, *, may_be_empty: bool = False) -> tuple[int, ...]:
        least = 0 if may_be_empty and self.chance(0.1) else 1
        return self.numbers(least, 5, self.dice.randint(least_rank, 3))

    def operand(
        self, dtypes: Sequence[str] = ANY, least_rank: int = 0, *, may_be_empty: bool = False
    ) -> Value:
        """An earlier value that fits, or else a new argument."""
        fitting = [
            x
            for x in (*self._parameters, *self.results)
            if x.is_exact and x.dtype in dtypes and least_rank <= x.rank <= 4
            if (may_be_empty or 0 not in x.shape) and np.prod(x.shape) <= 200
        ]
        if fitting and self.chance(0.7):
            return self.dice.choice(fitting)
        shape = self.shape(least_rank, may_be_empty=may_be_empty)
        return self.fresh(shape, self.dice.choice(dtypes))

    def fresh(self, shape: Sequence[int], dtype: str, *, is_tame: bool = False) -> Value:
        """Tame floats are small multiples of a half, whose sums are the same in any order."""
        count = int(np.prod(shape))
        if self.chance(0.1):
            return self.given([self._element(dtype, is_tame)] * count, shape, dtype)
        return self.given([self._element(dtype, is_tame) for _ in range(count)], shape, dtype)

    def indices(self, shape: Sequence[int], size: int, dtype: str) -> Value:
        """Most are in range or just outside it."""
        limits = np.iinfo(dtype)
        near = range(max(-2, limits.min), size + 2)
        choices = [*near, *near, *range(size), *range(size), limits.min, limits.max]
        return self.given(self.dice.choices(choices, k=int(np.prod(shape))), shape, dtype)

    def given(self, elements: Sequence[Any], shape: Sequence[int], dtype: str) -> Value:
        """An argument, or now and then a constant."""
        with np.errstate(all="ignore"):
            array = np.array(elements, _dtype(dtype)).reshape(shape)
        value = Value(tuple(shape), dtype)
        if self.chance(0.15):
            # The barrier keeps XLA's constant folder, which has faults of its own, out of the test.
            self._steps.append((lambda: jax.lax.optimization_barrier(array), (), [value]))
        else:
            self.arguments.append(array)
            self._parameters.append(value)
        return value

    def _element(self, dtype: str, is_tame: bool) -> Any:
        dice = self.dice
        if dtype == "bool":
            return self.chance(0.5)
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            edges = [limits.min, limits.max, limits.max // 2 + 1, limits.bits, max(limits.min, -1)]
            return dice.choice(edges) if self.chance(0.3) else dice.randint(max(limits.min, -4), 4)
        if dtype == "complex64":
            return complex(dice.randint(1, 6), dice.choice([-3, -1, 1, 2])) / 2
        return dice.choice(_EDGES) if not is_tame and self.chance(0.3) else dice.randint(-6, 6) / 2


def _dtype(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
