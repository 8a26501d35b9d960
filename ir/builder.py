"""Collects the ops of a new block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyrsistent import PMap, pmap

from insitu.ir.attributes import Attribute
from insitu.ir.decode import DYNAMIC
from insitu.ir.errors import NOWHERE, Location
from insitu.ir.program import NO_ATTRIBUTES, Block, Index, Op, Region, Value
from insitu.ir.types import INDEX, Type


class Builder:
    """New ops take `location`, which the user moves along as it goes."""

    def __init__(self, location: Location = NOWHERE) -> None:
        self.location = location
        self.ops: list[Op] = []
        self._constants: dict[int, Value] = {}

    def op(
        self,
        name: str,
        operands: Sequence[Value] = (),
        types: Sequence[Type] = (),
        attributes: Mapping[str, Attribute] | None = None,
        regions: Sequence[Region] = (),
    ) -> Op:
        results = tuple([Value(type_, self.location) for type_ in types])
        named = attributes or NO_ATTRIBUTES
        named = named if isinstance(named, PMap) else pmap(named)
        op = Op(name, tuple(operands), results, named, tuple(regions), (), self.location)
        self.ops.append(op)
        return op

    def value(
        self,
        name: str,
        operands: Sequence[Value],
        type_: Type,
        attributes: Mapping[str, Attribute] | None = None,
    ) -> Value:
        """The result of a new op that has one."""
        return self.op(name, operands, [type_], attributes).result

    def index(self, index: Index) -> Value:
        if isinstance(index, Value):
            return index
        if index not in self._constants:
            value = {"value": Attribute.integer(index, INDEX)}
            self._constants[index] = self.value("arith.constant", [], INDEX, value)
        return self._constants[index]

    def block(self, arguments: Sequence[Value] = ()) -> Block:
        return Block(tuple(arguments), tuple(self.ops))


def segment_sizes(*sizes: int) -> dict[str, Attribute]:
    return {"operandSegmentSizes": Attribute.integers(sizes, "i32")}


def split_mixed(indices: Sequence[Index]) -> tuple[Attribute, list[Value]]:
    """The `static_*` attribute and the operands that stand for a list of indices."""
    return static_list(indices), [index for index in indices if isinstance(index, Value)]


def static_list(indices: Sequence[Index | None]) -> Attribute:
    """A `static_*` attribute, with MLIR's mark for each index that is not a constant."""
    return Attribute.integers(index if isinstance(index, int) else DYNAMIC for index in indices)
