"""Moves buffers of a draft to another memory space. Only types change."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from insitu.ir import Attribute, Block, MemRefType, Op, Value
from insitu.ir.types import FunctionType
from insitu.rewrite.program import Draft


def in_space(draft: Draft, buffers: Iterable[Value], space: str) -> Draft:
    """`buffers` must include every value that is tied to one of them."""
    values = {}
    for buffer in buffers:
        assert isinstance(buffer.type, MemRefType)
        values[buffer] = Value(replace(buffer.type, space=space), buffer.location)
    ops: dict[Op, Op] = {}

    def moved(row: tuple[Value, ...]) -> tuple[Value, ...]:
        return tuple([values.get(value, value) for value in row])

    def block_of(block: Block) -> Block:
        arguments, inner = moved(block.arguments), tuple(map(op_of, block.ops))
        is_same = arguments == block.arguments and inner == block.ops
        return block if is_same else Block(arguments, inner)

    def op_of(op: Op) -> Op:
        regions = tuple([tuple(map(block_of, region)) for region in op.regions])
        if regions == op.regions and values.keys().isdisjoint(op.operands + op.results):
            return op
        new = replace(op, operands=moved(op.operands), results=moved(op.results), regions=regions)
        ops[op] = _with_signature(new) if op.name == "func.func" else new
        return ops[op]

    module = op_of(draft.program.module)
    return replace(
        draft,
        program=replace(draft.program, module=module),
        allocations=[ops.get(op, op) for op in draft.allocations],
        priced={ops.get(op, op) for op in draft.priced},
        plugged={ops.get(op, op): offer for op, offer in draft.plugged.items()},
    )


def _with_signature(function: Op) -> Op:
    """With the type that its arguments and returns now have."""
    old = function.get("function_type")
    ends = (block.terminator for block in function.regions[0])
    end = next((op for op in ends if op.name == "func.return"), None)
    results = tuple(value.type for value in end.operands) if end else old.results
    new = FunctionType(tuple(value.type for value in function.body.arguments), results)
    if new == old:
        return function
    attributes = function.attributes.set("function_type", Attribute.of_type(new))
    return replace(function, attributes=attributes)
