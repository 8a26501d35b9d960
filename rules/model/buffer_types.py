"""The buffer type that a tensor gets when nothing else decides it."""

from __future__ import annotations

from functools import lru_cache

from msgspec.structs import replace

from insitu.ir import MemRefType, Strided, TensorType, Type, layouts
from insitu.rules.model.graph import Graph, Node

ANY_SPACE = "any"  # in a wanted type, until the tensor's own space is known


def allocated_type(graph: Graph, node: Node) -> Type:
    """The type of a new buffer for the tensor."""
    if kind := graph.registry.tensor_like(node.type):
        return kind.buffer_type(node.type)
    assert isinstance(node.type, TensorType)
    return _plain_buffer(node.type, node.space)


@lru_cache(layouts.MOST_REMEMBERED)
def _plain_buffer(tensor: TensorType, space: str | None) -> MemRefType:
    """Equal types are then mostly one object, which is quick to compare and to write."""
    return MemRefType(tensor.shape, tensor.element, None, space)


def dense_type(tensor: Type, *, any_offset: bool = False) -> MemRefType:
    """For an op that needs its elements in row-major order, without gaps."""
    assert isinstance(tensor, TensorType) and tensor.shape is not None
    strides = layouts.dense(tensor.shape).strides
    layout = Strided(strides, None) if any_offset and strides and None not in strides else None
    return MemRefType(tensor.shape, tensor.element, layout, ANY_SPACE)


def converted(graph: Graph, node: Node, conversion: str) -> Type:
    """The type at a boundary, under one of One-Shot's layout conversions."""
    buffer = allocated_type(graph, node)
    has_layouts = isinstance(node.type, TensorType)  # a plugin's type has one buffer type
    if has_layouts and isinstance(buffer, MemRefType) and conversion != "identity-layout-map":
        return replace(buffer, layout=layouts.fully_dynamic(buffer.shape))
    return buffer


def satisfies(actual: Type, wanted: Type) -> bool:
    """True if a cast is all that a buffer needs to pass for the wanted type."""
    if isinstance(actual, MemRefType) and isinstance(wanted, MemRefType):
        return actual.space == wanted.space and layouts.fits(actual, wanted)
    return actual == wanted
