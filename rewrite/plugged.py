"""Rewrites the ops that plugins describe, and checks what a plugin builds."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.ir import Builder, InputError, MemRefType, Op, Type, Value
from insitu.ir.builder import segment_sizes
from insitu.ir.properties import with_properties
from insitu.rewrite import emit
from insitu.rewrite.rewriter import Rewriter
from insitu.rewrite.splicing import check_built, returned, splice
from insitu.rewrite.stand_ins import disguised
from insitu.rules.model.buffer_types import satisfies
from insitu.rules.model.effects import Alias, Effects, New, Update


def rewrite_plugged(r: Rewriter, op: Op) -> None:
    model, given = r.graph.registry.models[op.name], r.graph.given
    effects = model.effects(op)
    kinds = dict(zip((v for v in op.results if v in given), effects.results, strict=True))
    operands = list(r.operands(op))
    for position, type_ in effects.operand_types.items():
        operands[position] = emit.cast(r.b, operands[position], type_)
    outputs = [
        emit.cast(r.b, r.output(value), kind.buffer_type or r.type(given[value]))
        for value, kind in kinds.items()
        if isinstance(kind, New) and not kind.owns_buffer
    ]
    owed = [value for value in op.results if value not in kinds or _is_owed(kinds[value])]
    results = [Value(r.type(given[v]) if v in given else v.type, v.location) for v in owed]
    handed = replace(
        with_properties(op), operands=tuple(operands), results=tuple(results), regions=r.regions(op)
    )

    b, who = Builder(op.location), f"the rewrite of '{op.name}'"
    made = returned((model.rewrite or _same_op)(b, handed, outputs), len(owed), who, b)
    check_built(b, r.graph.program, [*operands, *outputs], made, who, handed.regions)
    for value, result, found in zip(owed, results, made, strict=True):
        if not _may_stand(r, value, result.type, found.type):
            raise InputError(op.location, f"{who} gave a {found.type} in place of a {result.type}")
    splice(b, {value: found for value, found in zip(owed, made, strict=True) if value not in given})
    r.b.ops += disguised(b.ops, handed, outputs, aliases=_aliases(effects))
    for value, found in zip(owed, made, strict=True):
        if value in given:
            r.bind(given[value], found)


def _is_owed(kind: Update | New | Alias) -> bool:
    """True if only the op's rewrite can make this result's buffer."""
    return isinstance(kind, Alias) or (isinstance(kind, New) and kind.owns_buffer)


def _aliases(effects: Effects) -> bool:
    return any(isinstance(kind, Alias) for kind in effects.results)


def _same_op(b: Builder, op: Op, outputs: Sequence[Value]) -> Sequence[Value]:
    attributes = dict(op.attributes)
    if outputs and "operandSegmentSizes" in attributes:
        attributes |= segment_sizes(*op.get("operandSegmentSizes"), *[1] * len(outputs))
    types = [value.type for value in op.results]
    return b.op(op.name, [*op.operands, *outputs], types, attributes, op.regions).results


def _may_stand(r: Rewriter, value: Value, wanted: Type, found: Type) -> bool:
    if found == wanted or value not in r.graph.given:
        return found == wanted
    if kind := r.graph.registry.own_buffer(value.type):
        return kind.is_compatible(value.type, found)
    if not (isinstance(found, MemRefType) and isinstance(wanted, MemRefType)):
        return False
    alike = found.shape == wanted.shape and found.element == wanted.element
    return alike and satisfies(found, wanted)
