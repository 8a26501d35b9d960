"""A part of a tensor that a loop reads or updates. One with no dimensions left is a scalar."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from insitu.ir.front_ends.stablehlo.emitter import Emitter
from insitu.ir.program import Index, Value
from insitu.ir.types import TensorType


class Slice(Struct, frozen=True):
    offsets: Sequence[Index]
    sizes: Sequence[Index]
    dropped: Sequence[int]  # dimensions of size 1, which the part does not have

    @staticmethod
    def at(starts: Mapping[int, Index], shape: Sequence[Index], dropped: Sequence[int]) -> Slice:
        """A part of this shape, which starts at 0 in the dimensions that `starts` lacks."""
        dims, kept = range(len(shape) + len(dropped)), iter(shape)
        sizes = [1 if d in dropped else next(kept) for d in dims]
        return Slice([starts.get(d, 0) for d in dims], sizes, dropped)

    @property
    def rank(self) -> int:
        return len(self.sizes) - len(self.dropped)

    def read(self, e: Emitter, whole: Value) -> Value:
        """A scalar stands for a tensor that is filled with it."""
        if not isinstance(whole.type, TensorType):
            return whole
        if not self.rank:
            return e.extract(whole, self.offsets)
        return e.extract_slice(whole, self.offsets, self.sizes, dropped=self.dropped)

    def update(
        self,
        e: Emitter,
        wholes: Sequence[Value],
        inputs: Sequence[Value],
        combine: Callable[[list[Value], list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """Sets this part of each whole, from its old elements and those of the inputs."""
        parts = [self.read(e, whole) for whole in wholes]
        if not self.rank:
            scalars = zip(combine(parts, list(inputs)), wholes, strict=True)
            return [e.insert(scalar, whole, self.offsets) for scalar, whole in scalars]
        tensors = [x for x in inputs if isinstance(x.type, TensorType)]

        def body(given: list[Value]) -> Sequence[Value]:
            read = iter(given)
            new = [next(read) if isinstance(x.type, TensorType) else x for x in inputs]
            return combine(list(read), new)

        loops = range(self.rank)
        accesses = [(x, loops) for x in tensors], [(x, loops) for x in parts]
        pairs = zip(e.generic(self.rank, *accesses, body), wholes, strict=True)
        return [e.insert_slice(part, whole, self.offsets, self.sizes) for part, whole in pairs]
