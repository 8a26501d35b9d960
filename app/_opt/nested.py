"""The modules that a nested pipeline runs on."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from insitu.ir import Block, Op, Program


def with_each_nested(
    program: Program, anchors: Sequence[str], convert: Callable[[Program], Program]
) -> Program:
    """Converts each module that the anchors lead to. Each names a child of the one before."""

    def visit(op: Op, anchors: Sequence[str]) -> Op:
        if not anchors:
            is_module = op.name == "builtin.module"
            return convert(replace(program, module=op)).module if is_module else op

        def block_of(block: Block) -> Block:
            ops = (visit(x, anchors[1:]) if anchors[0] in (x.name, "any") else x for x in block.ops)
            return Block(block.arguments, tuple(ops))

        return replace(op, regions=tuple(tuple(map(block_of, region)) for region in op.regions))

    return replace(program, module=visit(program.module, anchors))
