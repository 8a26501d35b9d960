"""Builds the ops of arith, tensor, linalg and scf that StableHLO is lowered to."""

from __future__ import annotations

import operator
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np

from insitu.ir.attributes import Attribute
from insitu.ir.builder import Builder, segment_sizes, split_mixed
from insitu.ir.dense import dtype_of
from insitu.ir.front_ends.stablehlo.elements import element_of, kind_of, part_of, shape_of
from insitu.ir.program import Index, Op, Region, Value
from insitu.ir.types import I1, INDEX, TensorType, Type

Scalar = Value | float  # a number takes the type of the value beside it
Body = Callable[[list[Value]], Sequence[Value]]  # from a block's arguments to what it yields
# A tensor, and for each of its dimensions the loop or the affine expression that indexes it.
Access = tuple[Value, Sequence[int | str]]

_PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}
_FOLDERS: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divui": operator.floordiv,
    "maxsi": max,
}
attribute = cache(Attribute)  # equal attributes are one object, which MLIR parses once


def tensor_type(sizes: Sequence[Index], element: Type) -> TensorType:
    return TensorType(tuple(size if isinstance(size, int) else None for size in sizes), element)


class Emitter(Builder):
    """New ops go to the end of the block that is being built."""

    def __init__(self) -> None:
        super().__init__()
        self._built = ChainMap[Hashable, Value]()

    @contextmanager
    def new_block(self) -> Iterator[None]:
        outer = self.ops, self._built
        self.ops, self._built = [], self._built.new_child()
        yield
        self.ops, self._built = outer

    def region(self, types: Sequence[Type], body: Body, terminator: str) -> Region:
        with self.new_block():
            arguments = [Value(type_, self.location) for type_ in types]
            self.op(terminator, body(arguments))
            return (self.block(arguments),)

    def once(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """What was built under this key in this block or one around it, or else a new value."""
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]

    # Scalars

    def constant(self, number: float, type_: Type) -> Value:
        kind = kind_of(type_)
        if kind == "complex":
            parts = [self.constant(part, part_of(type_)) for part in (number, 0)]
            return self.value("complex.create", parts, type_)
        if kind == "float":
            array = np.asarray(float(number)).astype(dtype_of(type_))
            text = hex(int(array.view(f"u{array.itemsize}")))
        else:
            text = str(int(number))
        return self.value("arith.constant", [], type_, {"value": attribute(f"{text} : {type_}")})

    def index(self, index: Index) -> Value:
        return index if isinstance(index, Value) else self.constant(index, INDEX)

    def _alike(self, operands: Sequence[Scalar]) -> list[Value]:
        type_ = next(x.type for x in operands if isinstance(x, Value))
        return [x if isinstance(x, Value) else self.constant(x, type_) for x in operands]

    def apply(self, name: str, *operands: Scalar) -> Value:
        """An op whose operands and result have one type. A bare name is one of arith's."""
        values = self._alike(operands)
        return self.value(name if "." in name else f"arith.{name}", values, values[0].type)

    def cast(self, name: str, value: Value, type_: Type) -> Value:
        return value if value.type == type_ else self.value(f"arith.{name}", [value], type_)

    def compare(self, predicate: str, left: Scalar, right: Scalar) -> Value:
        values = self._alike([left, right])
        name = "arith.cmpf" if kind_of(values[0].type) == "float" else "arith.cmpi"
        code = attribute(f"{_PREDICATES[name].split().index(predicate)} : i64")
        return self.value(name, values, I1, {"predicate": code})

    def select(self, condition: Value, chosen: Scalar, other: Scalar) -> Value:
        values = self._alike([chosen, other])
        return self.value("arith.select", [condition, *values], values[0].type)

    def negate(self, condition: Value) -> Value:
        return self.apply("xori", condition, 1)

    def all_of(self, conditions: Sequence[Value]) -> Value:
        result = self.constant(1, I1)
        for condition in conditions:
            result = self.apply("andi", result, condition)
        return result

    def calculate(self, name: str, first: Index, *others: Index) -> Index:
        """Arithmetic on sizes and indices, which stay numbers where they can."""
        for other in others:
            if isinstance(first, int) and isinstance(other, int):
                first = _FOLDERS[name](first, other)
            else:
                first = self.apply(name, first, other)
        return first

    def linearized(self, indices: Sequence[Value], sizes: Sequence[int]) -> Value:
        """An element's position in row-major order."""
        position = self.index(0)
        for index, size in zip(indices, sizes, strict=True):
            position = self.apply("addi", self.apply("muli", position, size), index)
        return position

    # Tensors

    def sizes(self, tensor: Value) -> list[Index]:
        return [
            self.value("tensor.dim", [tensor, self.index(d)], INDEX) if size is None else size
            for d, size in enumerate(shape_of(tensor))
        ]

    def empty(self, sizes: Sequence[Index], element: Type) -> Value:
        return self.value("tensor.empty", split_mixed(sizes)[1], tensor_type(sizes, element))

    def fill(self, sizes: Sequence[Index], scalar: Value) -> Value:
        target = self.empty(sizes, scalar.type)
        body = self.region([scalar.type] * 2, lambda given: given[:1], "linalg.yield")
        return self.op(
            "linalg.fill", [scalar, target], [target.type], segment_sizes(1, 1), [body]
        ).result

    def from_elements(self, scalars: Sequence[Value], sizes: Sequence[int]) -> Value:
        return self.value("tensor.from_elements", scalars, tensor_type(sizes, scalars[0].type))

    def retyped(self, tensor: Value, type_: Type) -> Value:
        """The same tensor, under a type that knows more or fewer of its sizes."""
        return tensor if tensor.type == type_ else self.value("tensor.cast", [tensor], type_)

    def extract(self, tensor: Value, indices: Sequence[Index]) -> Value:
        return self.value("tensor.extract", [tensor, *map(self.index, indices)], element_of(tensor))

    def insert(self, scalar: Value, tensor: Value, indices: Sequence[Index]) -> Value:
        return self.value("tensor.insert", [scalar, tensor, *map(self.index, indices)], tensor.type)

    def extract_slice(
        self,
        tensor: Value,
        offsets: Sequence[Index],
        sizes: Sequence[Index],
        strides: Sequence[Index] = (),
        *,
        dropped: Sequence[int] = (),
    ) -> Value:
        kept = [size for d, size in enumerate(sizes) if d not in dropped]
        type_ = tensor_type(kept, element_of(tensor))
        return self._slice("tensor.extract_slice", [tensor], type_, offsets, sizes, strides)

    def insert_slice(
        self,
        part: Value,
        whole: Value,
        offsets: Sequence[Index],
        sizes: Sequence[Index],
        strides: Sequence[Index] = (),
    ) -> Value:
        tensors = [part, whole]
        return self._slice("tensor.insert_slice", tensors, whole.type, offsets, sizes, strides)

    def _slice(
        self,
        name: str,
        tensors: list[Value],
        type_: Type,
        offsets: Sequence[Index],
        sizes: Sequence[Index],
        strides: Sequence[Index],
    ) -> Value:
        lists = {"offsets": offsets, "sizes": sizes, "strides": strides or [1] * len(sizes)}
        operands, counts, attributes = list(tensors), [1] * len(tensors), {}
        for key, indices in lists.items():
            attributes[f"static_{key}"], dynamic = split_mixed(indices)
            operands += dynamic
            counts.append(len(dynamic))
        return self.value(name, operands, type_, attributes | segment_sizes(*counts))

    # Structured ops

    def generic(
        self,
        loops: int,
        inputs: Sequence[Access],
        inits: Sequence[Access],
        body: Body,
        name: str = "linalg.generic",
    ) -> list[Value]:
        """The loops that index no init are reductions. A named op must have these very maps."""
        accesses = [*inputs, *inits]
        tensors = [tensor for tensor, _ in accesses]
        if any(0 in shape_of(tensor) for tensor in tensors):
            return tensors[len(inputs) :]
        attributes = segment_sizes(len(inputs), len(inits))
        if name == "linalg.generic":
            kinds = ("parallel" if loop in inits[0][1] else "reduction" for loop in range(loops))
            iterators = ", ".join(f"#linalg.iterator_type<{kind}>" for kind in kinds)
            maps = ", ".join(_affine_map(loops, indices) for _, indices in accesses)
            attributes["indexing_maps"] = attribute(f"[{maps}]")
            attributes["iterator_types"] = attribute(f"[{iterators}]")
        region = self.region([element_of(tensor) for tensor in tensors], body, "linalg.yield")
        types = [tensor.type for tensor, _ in inits]
        return list(self.op(name, tensors, types, attributes, [region]).results)

    def counters(self, loops: int) -> list[Value]:
        """Where the loops of the enclosing structured op have got to."""
        dimensions = ({"dim": attribute(f"{loop} : i64")} for loop in range(loops))
        return [self.value("linalg.index", [], INDEX, dimension) for dimension in dimensions]

    def tabulate(
        self, sizes: Sequence[Index], element: Type, at: Callable[[list[Value]], Value]
    ) -> Value:
        """A tensor from a function of its indices. With no sizes, the scalar."""
        rank = len(sizes)
        if not rank:
            return at([])
        init = self.empty(sizes, element), range(rank)
        return self.generic(rank, [], [init], lambda _: [at(self.counters(rank))])[0]

    def map(self, tensor: Value, element: Type, function: Callable[[Value], Value]) -> Value:
        loops = range(len(shape_of(tensor)))
        init = self.empty(self.sizes(tensor), element), loops
        return self.generic(len(loops), [(tensor, loops)], [init], lambda x: [function(x[0])])[0]

    # Control flow

    def loop(
        self, start: Value, stop: Value, carried: Sequence[Value], body: Body
    ) -> Sequence[Value]:
        """`body` takes the counter, and then what is carried."""
        types = [value.type for value in carried]
        bounds = [start, stop, self.constant(1, start.type)]
        region = self.region([start.type, *types], body, "scf.yield")
        return self.op("scf.for", [*bounds, *carried], types, None, [region]).results

    def branch(
        self,
        name: str,
        choice: Value,
        types: Sequence[Type],
        arms: Sequence[Body],
        attributes: Mapping[str, Attribute] | None = None,
    ) -> Op:
        regions = [self.region([], arm, "scf.yield") for arm in arms]
        return self.op(name, [choice], types, attributes, regions)

    def require(self, condition: Value, message: str) -> None:
        self.op("cf.assert", [condition], [], {"msg": Attribute.string(message)})


def _affine_map(loops: int, indices: Sequence[int | str]) -> str:
    names = ", ".join(f"d{loop}" for loop in range(loops))
    results = ", ".join(f"d{index}" if isinstance(index, int) else index for index in indices)
    return f"affine_map<({names}) -> ({results})>"
