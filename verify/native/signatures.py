"""The types of a native run: memrefs for the tensors that are left, and one memory space."""

from __future__ import annotations

from functools import cache

from msgspec.structs import replace

from insitu.ir import Attribute, Block, FunctionType, MemRefType, Op, TensorType, Type, Value
from insitu.ir.layouts import fully_dynamic
from insitu.verify.interpret.machine import BRIDGES

_TYPE_ATTRIBUTES = {"func.func": "function_type", "memref.global": "type"}


def for_the_host(module: Op) -> Op:
    """Each tensor is the buffer that it was made from, so every bridge is a cast."""

    @cache
    def values(value: Value) -> Value:
        return replace(value, type=_buffer_type(value.type))

    def block(old: Block) -> Block:
        return Block(tuple(map(values, old.arguments)), tuple(map(converted, old.ops)))

    def converted(op: Op) -> Op:
        operands, results = tuple(map(values, op.operands)), tuple(map(values, op.results))
        if op.name in (*BRIDGES, "tensor.cast", "memref.memory_space_cast"):
            return Op("memref.cast", operands, results, location=op.location)
        if name := _TYPE_ATTRIBUTES.get(op.name):
            type_ = Attribute.of_type(_buffer_type(op.get(name)))
            op = replace(op, attributes=op.attributes.set(name, type_))
        regions = tuple(tuple(map(block, region)) for region in op.regions)
        return replace(op, operands=operands, results=results, regions=regions)

    return converted(module)


def _buffer_type(type_: Type) -> Type:
    if isinstance(type_, FunctionType):
        inputs, results = (tuple(map(_buffer_type, x)) for x in (type_.inputs, type_.results))
        return FunctionType(inputs, results)
    if isinstance(type_, TensorType):
        return MemRefType(type_.shape, type_.element, fully_dynamic(type_.shape))
    if isinstance(type_, MemRefType):  # MLIR lowers no free outside the default space
        return replace(type_, element=_buffer_type(type_.element), space=None)
    return type_
