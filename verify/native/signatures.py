"""Turn the tensors that are left in signatures and jumps into memrefs, for a native run."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from insitu.ir import Attribute, Block, FunctionType, MemRefType, Op, TensorType, Type, Value
from insitu.ir.layouts import fully_dynamic
from insitu.verify.interpret.machine import BRIDGES


def without_tensors(module: Op) -> Op:
    """Each tensor is the buffer that it was made from, so every bridge is a cast."""

    @cache
    def values(value: Value) -> Value:
        return replace(value, type=_buffer_type(value.type))

    def block(old: Block) -> Block:
        return Block(tuple(map(values, old.arguments)), tuple(map(converted, old.ops)))

    def converted(op: Op) -> Op:
        operands, results = tuple(map(values, op.operands)), tuple(map(values, op.results))
        if op.name in (*BRIDGES, "tensor.cast"):
            return Op("memref.cast", operands, results, location=op.location)
        if op.name == "func.func":
            signature = Attribute.of_type(_buffer_type(op.get("function_type")))
            op = replace(op, attributes=op.attributes.set("function_type", signature))
        regions = tuple(tuple(map(block, region)) for region in op.regions)
        return replace(op, operands=operands, results=results, regions=regions)

    return converted(module)


def _buffer_type(type_: Type) -> Type:
    if isinstance(type_, FunctionType):
        inputs, results = (tuple(map(_buffer_type, x)) for x in (type_.inputs, type_.results))
        return FunctionType(inputs, results)
    if isinstance(type_, TensorType):
        return MemRefType(type_.shape, type_.element, fully_dynamic(type_.shape))
    return type_
