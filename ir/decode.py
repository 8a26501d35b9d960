"""From the objects of MLIR's bindings to plain Python values."""

from __future__ import annotations

from typing import Any

from iree.compiler import ir as mlir

from insitu.ir.affine import AffineExpr, AffineMap, Binary, Dim, Symbol
from insitu.ir.types import (
    FunctionType,
    Layout,
    MapLayout,
    MemRefType,
    PlainType,
    Strided,
    TensorType,
    Type,
    VectorType,
)

DYNAMIC = -(2**63)  # marks a `?` in shapes, and an operand in `static_offsets` and the like

_OPERATORS = {
    mlir.AffineAddExpr: "+",
    mlir.AffineMulExpr: "*",
    mlir.AffineModExpr: "mod",
    mlir.AffineFloorDivExpr: "floordiv",
    mlir.AffineCeilDivExpr: "ceildiv",
}
_NUMBER_ARRAYS = (mlir.DenseI64ArrayAttr, mlir.DenseI32ArrayAttr, mlir.DenseBoolArrayAttr)


def decode_type(raw: Any) -> Type:
    if isinstance(raw, mlir.RankedTensorType):
        return TensorType(_known(raw.shape), decode_type(raw.element_type), _text(raw.encoding))
    if isinstance(raw, mlir.UnrankedTensorType):
        return TensorType(None, decode_type(raw.element_type))
    if isinstance(raw, mlir.MemRefType):
        element = decode_type(raw.element_type)
        return MemRefType(_known(raw.shape), element, _layout(raw), _text(raw.memory_space))
    if isinstance(raw, mlir.UnrankedMemRefType):
        return MemRefType(None, decode_type(raw.element_type), None, _text(raw.memory_space))
    if isinstance(raw, mlir.VectorType):
        scalable = frozenset(d for d, scales in enumerate(raw.scalable_dims) if scales)
        return VectorType(tuple(raw.shape), decode_type(raw.element_type), scalable)
    if isinstance(raw, mlir.FunctionType):
        inputs, results = map(decode_type, raw.inputs), map(decode_type, raw.results)
        return FunctionType(tuple(inputs), tuple(results))
    return PlainType(str(raw))


def decode_attribute(raw: Any) -> Any:
    """A Python value for the builtin kinds of attribute, and the text of any other."""
    raw = raw.maybe_downcast()
    if isinstance(raw, (mlir.BoolAttr, mlir.IntegerAttr, mlir.FloatAttr)):
        return raw.value
    if isinstance(raw, mlir.StringAttr):
        return raw.value_bytes.decode(errors="surrogateescape")
    if isinstance(raw, mlir.FlatSymbolRefAttr):
        return raw.value
    if isinstance(raw, mlir.SymbolRefAttr):
        return tuple(raw.value)
    if isinstance(raw, _NUMBER_ARRAYS):
        return tuple(raw)
    if isinstance(raw, mlir.ArrayAttr):
        return tuple(map(decode_attribute, raw))
    if isinstance(raw, mlir.DictAttr):
        return {entry.name: decode_attribute(entry.attr) for entry in raw}
    if isinstance(raw, mlir.TypeAttr):
        return decode_type(raw.value)
    if isinstance(raw, mlir.AffineMapAttr):
        results = tuple(map(_expression, raw.value.results))
        return AffineMap(raw.value.n_dims, raw.value.n_symbols, results)
    if isinstance(raw, mlir.UnitAttr):
        return True
    return str(raw)


def _expression(raw: Any) -> AffineExpr:
    if mlir.AffineDimExpr.isinstance(raw):
        return Dim(mlir.AffineDimExpr(raw).position)
    if mlir.AffineSymbolExpr.isinstance(raw):
        return Symbol(mlir.AffineSymbolExpr(raw).position)
    for kind, name in _OPERATORS.items():
        if kind.isinstance(raw):
            return Binary(name, _expression(kind(raw).lhs), _expression(kind(raw).rhs))
    return int(mlir.AffineConstantExpr(raw).value)


def _layout(memref: Any) -> Layout:
    layout = memref.layout
    if isinstance(layout, mlir.StridedLayoutAttr):
        return Strided(_known(layout.strides), _known([layout.offset])[0])
    if memref.affine_map == mlir.AffineMap.get_identity(memref.rank, memref.context):
        return None
    try:
        strides, offset = memref.get_strides_and_offset()
    except RuntimeError:  # the map is not a sum of strides
        return MapLayout(str(layout))
    return MapLayout(str(layout), Strided(_known(strides), _known([offset])[0]))


def _known(sizes: list[int]) -> tuple[int | None, ...]:
    return tuple(None if size == DYNAMIC else size for size in sizes)


def _text(raw: Any) -> str | None:
    return None if raw is None else str(raw)
