"""Checks the ops that a plugin has built, and fits them into a program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from insitu.ir import Attribute, Block, Builder, InputError, Op, Program, Region, Value
from insitu.ir.writer import is_attribute, parse_type


def returned(found: object, count: int, who: str, b: Builder) -> list[Value]:
    values = [] if found is None else found
    if not isinstance(values, list | tuple) or not all(isinstance(v, Value) for v in values):
        raise InputError(b.location, f"{who} must return a list of values, not {found!r}")
    if len(values) != count:
        raise InputError(b.location, f"{who} returned {len(values)} values, not {count}")
    return list(values)


def check_built(
    b: Builder,
    program: Program,
    inputs: Sequence[Value],
    made: Sequence[Value],
    who: str,
    own_regions: Sequence[Region] = (),
) -> None:
    """What MLIR's verifier would never get to see. `own_regions` are not the plugin's work."""
    trusted = {block for region in own_regions for block in region}
    known, used = set(inputs), list(made)
    for op in _built(b.ops, trusted):
        defined = [*op.results, *(v for r in op.regions for block in r for v in block.arguments)]
        known.update(defined)
        used += op.operands
        if not isinstance(op.name, str) or "." not in op.name:
            raise InputError(b.location, f"{who} built an op named {op.name!r}, in no dialect")
        for value in defined:
            if parse_type(str(value.type), program) != value.type:
                cause = f"{who} gave '{op.name}' the type {value.type!r}, which MLIR does not have"
                raise InputError(b.location, cause)
        for name, attribute in op.attributes.items():
            if not isinstance(attribute, Attribute) or not is_attribute(attribute, program):
                cause = f"{who} set '{name}' of '{op.name}' to {attribute!r}, not to an attribute"
                raise InputError(b.location, cause)
    for value in used:
        if not isinstance(value, Value) or value not in known:
            raise InputError(b.location, f"{who} used {value!r}, which it was not given or made")


def _built(ops: Sequence[Op], trusted: set[Block]) -> Iterator[Op]:
    for op in ops:
        yield op
        for block in (block for region in op.regions for block in region):
            if block not in trusted:
                yield from _built(block.ops, trusted)


def splice(b: Builder, stand_for: Mapping[Value, Value]) -> None:
    """Make the ops define the keys, which later ops already use, in place of their values."""
    fresh = {value for op in b.ops for value in op.results}
    renames: dict[Value, Value] = {}
    for wanted, found in stand_for.items():
        if found in fresh and found not in renames:
            renames[found] = wanted
        elif found is not wanted:
            name = "builtin.unrealized_conversion_cast"  # to the same type, which folds away
            renames[b.value(name, [found], wanted.type)] = wanted
    if renames:
        b.ops[:] = [_renamed(op, renames) for op in b.ops]


def _renamed(op: Op, renames: Mapping[Value, Value]) -> Op:
    """An op that does not change stays the same object, as the draft's allocations must."""
    regions = tuple(tuple(_renamed_block(block, renames) for block in r) for r in op.regions)
    operands = tuple(renames.get(value, value) for value in op.operands)
    results = tuple(renames.get(value, value) for value in op.results)
    if (operands, results, regions) == (op.operands, op.results, op.regions):
        return op
    return replace(op, operands=operands, results=results, regions=regions)


def _renamed_block(block: Block, renames: Mapping[Value, Value]) -> Block:
    ops = tuple(_renamed(op, renames) for op in block.ops)
    return block if ops == block.ops else Block(block.arguments, ops)
