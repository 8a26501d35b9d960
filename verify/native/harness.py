"""An MLIR function that passes fixed arguments to another and writes what comes back to a file."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

import numpy as np
from msgspec.structs import replace

from insitu.ir import INDEX, MemRefType, TensorType, Type, VectorType
from insitu.ir.layouts import fully_dynamic
from insitu.verify.faults import Undecided
from insitu.verify.interpret.buffers import Buffer
from insitu.verify.interpret.dialects.arith import bits_of, unsigned
from insitu.verify.interpret.values import dtype_for, element_of

ENTRY = "insitu_native_entry"
_FILLER = 0x4B  # in undefined elements, and in the gaps between an argument's


class Harness:
    """The file gets an i64, and then for each value that is sent its sizes and its elements."""

    def __init__(self, descriptor: int, alignment: int) -> None:
        self._alignment = alignment  # of the arguments
        self._globals: list[str] = []
        self._lines: list[str] = []
        self._serial = count()
        self._descriptor = self._emit(f"arith.constant {descriptor} : i32")
        self._position = self._emit("arith.constant 0 : i64")
        self.send(self._index(0), INDEX, 0)

    def text(self) -> str:
        declaration = "func.func private @pwrite(i32, i64, i64, i64) -> i64"
        body = (f"func.func @{ENTRY}() {{", *self._lines, "return", "}")
        return "\n".join((declaration, *self._globals, *body))

    def argument(self, buffer: Buffer, type_: Type) -> str:
        """A value of this type with the buffer's contents and, for a memref, its layout."""
        element = _passable(type_)
        cells = np.array(buffer.cells)
        if cells.dtype.kind == "i":  # LLVM expects zeros above the bits of a narrow integer
            cells = unsigned(cells, bits_of(element)).astype(cells.dtype)
        raw = cells.view(np.uint8).reshape(-1, buffer.dtype.itemsize)
        raw[buffer.storage.undefined] = _FILLER
        data, name = raw.tobytes() or b"\0", f"insitu_argument_{len(self._globals)}"
        bytes_, flat = f"memref<{len(data)}xi8>", MemRefType((len(buffer.cells),), element)
        initial = f'dense<"0x{data.hex()}"> {{alignment = {self._alignment}}}'
        self._globals.append(f'memref.global "private" @{name} : {bytes_} = {initial}')
        value = self._emit(f"memref.get_global @{name} : {bytes_}")
        value = self._emit(f"memref.view {value}[{self._index(0)}][] : {bytes_} to {flat}")
        layout = type_.layout if isinstance(type_, MemRefType) else None
        ranked = MemRefType(getattr(type_, "shape", ()), element, layout)
        if isinstance(type_, VectorType):
            ranked = replace(ranked, shape=())
        elif ranked.shape is None:
            ranked = replace(ranked, shape=buffer.shape)
        value = self._emit(
            f"memref.reinterpret_cast {value} to offset: [{buffer.offset}], "
            f"sizes: {list(buffer.shape)}, strides: {list(buffer.strides)} : {flat} to {ranked}"
        )
        if not isinstance(type_, TensorType | MemRefType):
            return self._emit(f"memref.load {value}[] : {ranked}")
        plain = replace(ranked, shape=type_.shape)
        value = self._cast("memref.cast", value, ranked, plain)
        if isinstance(type_, TensorType):
            return self._emit(f"bufferization.to_tensor {value} restrict : {plain} to {type_}")
        return self._cast("memref.memory_space_cast", value, plain, type_)

    def call(self, symbol: str, arguments: Sequence[str], type_: object, results: int) -> list[str]:
        named = f"%result:{results} = " if results else ""
        self._lines.append(f"{named}func.call {symbol}({', '.join(arguments)}) : {type_}")
        return [f"%result#{position}" for position in range(results)]

    def send(self, value: str, type_: Type, rank: int) -> None:
        element = _passable(type_)
        if not isinstance(type_, TensorType | MemRefType):
            dense = MemRefType((), element)
            copy = self._emit(f"memref.alloca() : {dense}")
            self._lines.append(f"memref.store {value}, {copy}[] : {dense}")
            self._write(copy, dense, [])
            return
        dense = MemRefType((None,) * rank, element)
        if isinstance(type_, TensorType):
            ranked = replace(type_, shape=dense.shape)
            value = self._cast("tensor.cast", value, type_, ranked)
            type_ = replace(dense, layout=fully_dynamic(dense.shape))
            value = self._emit(f"bufferization.to_buffer {value} read_only : {ranked} to {type_}")
        plain = replace(type_, space=None)
        value = self._cast("memref.memory_space_cast", value, type_, plain)
        source = replace(dense, layout=fully_dynamic(dense.shape)) if plain.shape is None else plain
        value = self._cast("memref.cast", value, plain, source)
        sizes = [
            self._emit(f"memref.dim {value}, {self._index(d)} : {source}") for d in range(rank)
        ]
        for size in sizes:
            self.send(size, INDEX, 0)
        copy = self._emit(f"memref.alloc({', '.join(sizes)}) {{alignment = 64}} : {dense}")
        self._lines.append(f"memref.copy {value}, {copy} : {source} to {dense}")
        self._write(copy, dense, sizes)

    def _write(self, buffer: str, type_: MemRefType, sizes: Sequence[str]) -> None:
        length = self._index(dtype_for(type_).itemsize)
        for size in sizes:
            length = self._emit(f"arith.muli {length}, {size} : index")
        start = self._emit(f"memref.extract_aligned_pointer_as_index {buffer} : {type_} -> index")
        start, length = (
            self._emit(f"arith.index_cast {x} : index to i64") for x in (start, length)
        )
        operands = f"{self._descriptor}, {start}, {length}, {self._position}"
        self._emit(f"func.call @pwrite({operands}) : (i32, i64, i64, i64) -> i64")
        self._position = self._emit(f"arith.addi {self._position}, {length} : i64")

    def _cast(self, name: str, value: str, old: Type, new: Type) -> str:
        return value if old == new else self._emit(f"{name} {value} : {old} to {new}")

    def _index(self, number: int) -> str:
        return self._emit(f"arith.constant {number} : index")

    def _emit(self, op: str) -> str:
        name = f"%v{next(self._serial)}"
        self._lines.append(f"{name} = {op}")
        return name


def _passable(type_: Type) -> Type:
    """The type of the elements of a memref that can hold the value."""
    element = type_ if isinstance(type_, VectorType) else element_of(type_)
    if isinstance(element, VectorType):
        lanes = dtype_for(element)
        size = dtype_for(MemRefType((), element)).itemsize
        is_padded = len(element.shape) > 1 and size != lanes.itemsize * np.prod(element.shape)
        if lanes.kind == "b" or is_padded:
            raise Undecided(f"a native run cannot pass a {element}")
    return element
