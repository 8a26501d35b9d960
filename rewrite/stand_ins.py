"""Memory planning knows no op of a plugin's, so it works on stand-ins that are swapped back last.

A draft allocates, copies and frees with memref's ops. A plugin's own op goes under the name of one
that only accesses its buffers, or that views one. Otherwise they would all count as escaped.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.ir import Attribute, Block, Builder, InputError, MemRefType, Op, Program, Value
from insitu.rewrite.splicing import check_built, returned, splice
from insitu.rules.model.registry import Registry
from insitu.rules.schedule import ACCESS, VIEW

_TRUE_NAME = "insitu.name"
# Memory planning knows what these do, or rightly assumes the worst.
_STANDARD = ("affine", "arith", "bufferization", "builtin", "func", "linalg", "memref", "scf")


def disguised(ops: Sequence[Op], of: Op, outputs: Sequence[Value], *, aliases: bool) -> list[Op]:
    """The ops that a plugin built for one op. Its buffers are held until the last has run."""
    if aliases:
        found = [_as(VIEW, op) if _is_view(op) else op for op in ops]
    else:
        trusted = {block for region in of.regions for block in region}
        found = [_accessing(op, trusted) for op in ops]
    held = _memrefs([*of.operands, *outputs])
    return [*found, Op(ACCESS, tuple(held), location=of.location)]


def _memrefs(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if isinstance(value.type, MemRefType)]


def _is_view(op: Op) -> bool:
    sides = op.operands, op.results
    single = all(side and _memrefs(side) == [side[0]] for side in sides)
    return single and not op.regions and op.dialect not in _STANDARD


def _accessing(op: Op, trusted: set[Block]) -> Op:
    def within(block: Block) -> Block:
        if block in trusted or not block.ops:
            return block
        inner = (_accessing(each, trusted) for each in block.ops[:-1])
        return Block(block.arguments, (*inner, block.terminator))

    op = replace(op, regions=tuple(tuple(map(within, region)) for region in op.regions))
    return op if op.dialect in _STANDARD or _memrefs(op.results) else _as(ACCESS, op)


def _as(name: str, op: Op) -> Op:
    attributes = op.attributes.set(_TRUE_NAME, Attribute.string(op.name))
    return replace(op, name=name, attributes=attributes)


def with_own_ops(program: Program, registry: Registry) -> Program:
    """The finished program, with each plugin's ops under their names and its replacements made."""
    if not (registry.models or registry.replacements):
        return program

    def block_of(block: Block) -> Block:
        return Block(block.arguments, tuple(new for op in block.ops for new in swapped(op)))

    def swapped(op: Op) -> Sequence[Op]:
        if op.regions:
            op = replace(op, regions=tuple(tuple(map(block_of, r)) for r in op.regions))
        if op.name in (ACCESS, VIEW):
            name, attributes = op.get(_TRUE_NAME), op.attributes.discard(_TRUE_NAME)
            return [replace(op, name=name, attributes=attributes)] if name else []
        return _replaced(op, program, registry) if op.name in registry.replacements else [op]

    return replace(program, module=swapped(program.module)[0])


def _replaced(op: Op, program: Program, registry: Registry) -> list[Op]:
    b, who = Builder(op.location), f"the replacement of '{op.name}'"
    made = returned(registry.replacements[op.name](b, op), len(op.results), who, b)
    check_built(b, program, op.operands, made, who)
    for wanted, found in zip(op.results, made, strict=True):
        if found.type != wanted.type:
            raise InputError(op.location, f"{who} gave a {found.type} in place of a {wanted.type}")
    splice(b, dict(zip(op.results, made, strict=True)))
    return b.ops
