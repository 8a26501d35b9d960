"""The ops that allocate and copy."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from msgspec.structs import replace
from pyrsistent import PMap, pmap

from insitu.ir import (
    Attribute,
    Builder,
    Index,
    InputError,
    MemRefType,
    Op,
    Strided,
    Type,
    Value,
    layouts,
)
from insitu.ir.builder import segment_sizes
from insitu.ir.types import I8, element_bytes
from insitu.rewrite import emit
from insitu.rewrite.splicing import check_built
from insitu.rules.model.graph import Graph, Node
from insitu.rules.model.registry import TensorLike
from insitu.rules.model.views import static


class Storage:
    def __init__(self, graph: Graph) -> None:
        self._options, self._registry = graph.options, graph.registry
        self._program = graph.program
        self.allocations: list[Op] = []
        self._alignment = {"alignment": Attribute.integer(self._options.buffer_alignment)}
        self._attributes: dict[int, PMap[str, Attribute]] = {}

    def alignment(self) -> dict[str, Attribute]:
        return self._alignment if self._options.buffer_alignment else {}

    def allocate(self, b: Builder, node: Node, type_: Type, sizes: Sequence[Index]) -> Value:
        if kind := self._registry.own_buffer(node.type):
            return self._own(b, kind, node, type_)
        assert isinstance(type_, MemRefType)
        if self._registry.tensor_like(node.type):
            sizes = [size or 0 for size in type_.shape or ()]
        strided = layouts.strides_of(type_) if type_.layout else None
        if strided is None:
            return self._plain(b, type_, sizes)
        dense = replace(type_, layout=None)
        if layouts.fits(dense, type_):
            return emit.cast(b, self._plain(b, dense, sizes), type_)
        return self._with_gaps(b, type_, strided, sizes)

    def allocate_bytes(self, b: Builder, type_: Type) -> Value:
        """Room for a dense buffer of static shape, aligned as its elements need."""
        assert isinstance(type_, MemRefType)
        width = element_bytes(type_.element)
        size = width * prod(size or 0 for size in type_.shape or ())
        alignment = Attribute.integer(max(self._options.buffer_alignment, width))
        row = MemRefType((size,), I8, None, type_.space)
        attributes = {"alignment": alignment} | segment_sizes(0, 0)
        self.allocations.append(b.op("memref.alloc", [], [row], attributes))
        return self.allocations[-1].result

    def _own(self, b: Builder, kind: TensorLike, node: Node, type_: Type) -> Value:
        own, who = Builder(b.location), f"`allocate` of {node.type}"
        buffer = kind.allocate(own, type_)
        if not isinstance(buffer, Value) or buffer.type != type_:
            raise InputError(b.location, f"{who} must return a value of type {type_}")
        check_built(own, self._program, [], [buffer], who)
        b.ops += own.ops
        return buffer

    def _plain(self, b: Builder, type_: MemRefType, sizes: Sequence[Index]) -> Value:
        shape = type_.shape or ()
        dynamic = [b.index(size) for size, known in zip(sizes, shape, strict=True) if known is None]
        if len(dynamic) not in self._attributes:
            self._attributes[len(dynamic)] = pmap(self.alignment() | segment_sizes(len(dynamic), 0))
        self.allocations.append(
            b.op("memref.alloc", dynamic, [type_], self._attributes[len(dynamic)])
        )
        return self.allocations[-1].result

    def _with_gaps(
        self, b: Builder, type_: MemRefType, layout: Strided, sizes: Sequence[Index]
    ) -> Value:
        """LLVM allocates dense buffers only, so the layout is laid over one that is long enough."""
        span: Index = 1
        behind: Index = 0  # how far negative strides reach back from the first element
        for size, stride in zip(sizes, layout.strides, strict=True):
            last = emit.compute(b, "max", emit.compute(b, "-", size, 1), 0)
            reach = emit.compute(b, "*", last, abs(stride or 0))
            span = emit.compute(b, "+", span, reach)
            behind = emit.compute(b, "+", behind, reach if (stride or 0) < 0 else 0)
        start = behind if layout.offset is None else layout.offset
        least = behind if isinstance(behind, int) else 0
        if layouts.may_coincide(type_) or (isinstance(start, int) and start < least):
            raise InputError(b.location, f"no allocation can hold each element of a {type_}")
        strides: list[Index] = []
        for size, stride in zip(reversed(sizes), reversed(layout.strides), strict=True):
            strides.insert(0, b.index(span) if stride is None else stride)
            span = emit.compute(b, "*", span, size if stride is None else 1)
        length = [emit.compute(b, "+", span, layout.offset or 0)]
        line = self._plain(b, replace(type_, shape=static(length), layout=None), length)
        offset = b.index(start) if layout.offset is None else start
        shape = zip(sizes, type_.shape or (), strict=True)
        extents = [b.index(size) if known is None else known for size, known in shape]
        return emit.strided_op(
            b, "memref.reinterpret_cast", line, [[offset], extents, strides], type_
        )

    def copy(self, b: Builder, node: Node, source: Value, target: Value) -> None:
        if kind := self._registry.own_buffer(node.type):
            own = Builder(b.location)
            kind.copy(own, source, target)
            check_built(own, self._program, [source, target], [], f"`copy` of {node.type}")
            b.ops += own.ops
        elif node.sizes is not None and self._copies_in_loops(source, target):
            emit.structured(b, "linalg.copy", [source], [target], lambda _, elements: elements[:1])
        else:
            b.op("memref.copy", [source, target])

    def _copies_in_loops(self, source: Value, target: Value) -> bool:
        """Slices are strided, and MLIR's runtime copies those with a call for each element."""
        is_strided = any(getattr(each.type, "layout", None) for each in (source, target))
        return self._options.copy_op == "linalg.copy" or (self._program.is_split and is_strided)
