"""What a program does with its own memrefs: where each points, and which ops read and write it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from insitu.ir import MemRefType, Op, TensorType, Value
from insitu.ir.program import is_function
from insitu.rules.extract.memref_aliases import MemrefAliases, memrefs_among
from insitu.rules.extract.program_index import ProgramIndex
from insitu.rules.ground.windows import ANYWHERE, SAME, Fit, Windows
from insitu.rules.model.graph import UNSET, Graph, Node, Scope
from insitu.rules.model.views import Collapse, Expand, Slice, View

_CASTS = ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
_RESHAPES = ("memref.collapse_shape", "memref.expand_shape")
_CARRIERS = ("scf", "cf", "func")  # these dialects pass a memref on as it is
_CARRYING = ("arith.select", "affine.for", "affine.if", "affine.yield", "memref.alloca_scope")
_NO_ACCESS = {
    *(*_CASTS, *_RESHAPES, *_CARRYING, "memref.subview", "memref.transpose", "memref.view"),
    *("memref.reinterpret_cast", "memref.dim", "memref.rank", "memref.dealloc", "memref.prefetch"),
    *("memref.extract_strided_metadata", "memref.extract_aligned_pointer_as_index"),
    *("memref.alloca_scope.return", "memref.distinct_objects", "vector.type_cast"),
    *("bufferization.to_tensor", "bufferization.dealloc", "builtin.unrealized_conversion_cast"),
}
_LOADS = {
    *("memref.load", "affine.load", "affine.vector_load", "vector.load", "vector.transfer_read"),
    *("vector.maskedload", "vector.gather", "vector.expandload", "bufferization.clone"),
}
_STORES = {
    *("memref.store", "affine.store", "affine.vector_store", "vector.store", "vector.scatter"),
    *("vector.transfer_write", "vector.maskedstore", "vector.compressstore"),
    "bufferization.materialize_in_destination",
}


class Access(NamedTuple):
    memref: Value
    op: Op


class Memrefs:
    """The order of ops plays no part here: a memref may be any that is ever passed to it."""

    def __init__(self, graph: Graph, windows: Windows) -> None:
        self._graph, self._windows = graph, windows
        self._index = ProgramIndex(graph.program, graph.registry)
        self._aliases = MemrefAliases(self._index, trusts_restrict=True)
        self.definitions = {
            v: self._index.definitions[v] for v in memrefs_among([*self._index.definitions])
        }

    def view(self, memref: Value) -> tuple[Value, Fit] | None:
        """The memref that it always is a view of, and how it lies there."""
        op = self.definitions[memref]
        if op.name not in (*_CASTS, *_RESHAPES, "memref.subview", "memref.transpose"):
            return None
        source, types = op.operands[0], (op.operands[0].type, memref.type)
        old, new = (each.shape if isinstance(each, MemRefType) else None for each in types)
        view: View
        if op.name in _CASTS:
            # Windows may leave out the unit dimensions of a constant shape, which a cast may hide.
            has_units = any(shape and None not in shape and 1 in shape for shape in (old, new))
            return source, ANYWHERE if old != new and has_units else SAME
        if old is None or new is None or op.name == "memref.transpose":
            return source, ANYWHERE
        if op.name == "memref.subview":
            names = ("static_offsets", "static_sizes", "static_strides")
            offsets, sizes, strides = map(op.mixed, names, op.segments()[1:])
            view = Slice(offsets, sizes, strides, new)
        elif op.name == "memref.collapse_shape":
            view = Collapse(op.get("reassociation"), old, new)
        else:
            sizes = op.mixed("static_output_shape", op.operands[1:])
            view = Expand(op.get("reassociation"), sizes, new)
        node = self._as_tensor(memref)
        node.base, node.view = self._as_tensor(source), view
        return source, self._windows.fit(node)

    def _as_tensor(self, memref: Value) -> Node:
        assert isinstance(memref.type, MemRefType)
        type_ = TensorType(memref.type.shape, memref.type.element)
        scope = Scope(self._graph.program.module.body, None, UNSET)
        return Node(0, type_, self.definitions[memref], scope, UNSET)

    def origins(self, memref: Value) -> tuple[list[Value], bool]:
        """The memrefs that it may come from, and whether it is then one of them unchanged."""
        op = self.definitions[memref]
        is_carried = op.dialect in _CARRIERS or op.name in _CARRYING or is_function(op)
        is_external = op.name.startswith("func.call") and not self._body_of(op)
        return self._aliases.made_from(memref), is_carried and not is_external

    def _body_of(self, op: Op) -> Op | None:
        callee = self._index.lookup(op, op.get("callee")) if op.name == "func.call" else None
        return callee if callee and callee.regions[0] else None

    @cached_property
    def accesses(self) -> tuple[list[Access], list[Access]]:
        """The reads and the writes. A call makes those that its callee makes."""
        reads, writes, calls = [], [], []
        for op in self._graph.program.ops:
            if callee := self._body_of(op):
                calls.append((op, callee))
            elif memrefs_among(op.operands):
                read, written = _accessed(op)
                reads += [Access(memref, op) for memref in read]
                writes += [Access(memref, op) for memref in written]
        return [*reads, *self._through(calls, reads)], [*writes, *self._through(calls, writes)]

    def _through(self, calls: list[tuple[Op, Op]], direct: list[Access]) -> Iterator[Access]:
        memrefs = {access.memref for access in direct} if calls else ()
        reached = {source for memref in memrefs for source in self._aliases.sources(memref)}
        for call, callee in calls:
            for operand, parameter in zip(call.operands, callee.body.arguments, strict=True):
                if parameter in reached:
                    yield Access(operand, call)


def _accessed(op: Op) -> tuple[list[Value], list[Value]]:
    """The memrefs that an op reads and writes. One that is not known may do both."""
    memrefs = memrefs_among(op.operands)
    if op.name in _NO_ACCESS or (op.dialect in _CARRIERS and not op.name.startswith("func.call")):
        return [], []
    if op.name in _LOADS:
        return memrefs, []
    if op.name in _STORES:
        return [], memrefs[-1:]
    if op.name == "memref.copy":
        return memrefs[:1], memrefs[1:]
    if op.name == "memref.reshape":
        return memrefs[1:], []
    if op.indexing_maps is None:
        return memrefs, memrefs
    used = {value for inner in op.walk() for value in inner.operands}
    pairs = zip(op.operands, op.body.arguments, strict=False)
    read = [operand for operand, argument in pairs if argument in used]
    outputs = op.operands[len(op.operands) - len(op.body.terminator.operands) :]
    return memrefs_among(read), memrefs_among(outputs)
