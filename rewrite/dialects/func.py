"""Functions, returns and calls."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.ir import UNIT, Attribute, FunctionType, Op, Type, Value
from insitu.rewrite import emit
from insitu.rewrite.promises import true_of_buffers
from insitu.rewrite.rewriter import Rewrite, Rewriter
from insitu.rules.extract.arguments import PAIRINGS, function_type
from insitu.rules.model.graph import Node, Signature

_NO_MARKS = Attribute.dictionary({})
_OUT_MARK = Attribute.dictionary({"bufferize.result": UNIT})


def _types(r: Rewriter, types: Sequence[Type], nodes: Sequence[Node | None]) -> list[Type]:
    return [r.type(node) if node else type_ for type_, node in zip(types, nodes, strict=True)]


def _function_type(r: Rewriter, signature: Signature) -> FunctionType:
    old, outs = function_type(signature.op), signature.outs
    inputs = (*_types(r, old.inputs, signature.parameters), *map(r.type, outs.values()))
    results = _types(r, old.results, signature.exits)
    return FunctionType(inputs, tuple(t for i, t in enumerate(results) if i not in outs))


def function(r: Rewriter, op: Op) -> None:
    signature = r.graph.signatures[op]
    attributes = true_of_buffers(op, signature, r.graph.options)
    body = r.region(op.regions[0], list(signature.outs.values()))
    if not signature.keeps_tensors and isinstance(op.get("function_type"), FunctionType):
        attributes = attributes.set(
            "function_type", Attribute.of_type(_function_type(r, signature))
        )
    if signature.outs:
        given = attributes.get("arg_attrs")
        marks = given.elements if given else [_NO_MARKS] * len(signature.parameters)
        marks = [*(_renumbered(m, signature) for m in marks), *[_OUT_MARK] * len(signature.outs)]
        attributes = attributes.set("arg_attrs", Attribute.array(marks))
    new = replace(op, attributes=attributes, regions=(body,))
    r.b.ops.append(_without_outs(new, signature))


def _renumbered(marks: Attribute, signature: Signature) -> Attribute:
    """An argument's attributes, with its paired result counted among those that are left."""
    entries = marks.entries
    for name in PAIRINGS:
        if name in entries and type(result := entries[name].value) is int:
            gone = sum(position < result for position in signature.outs)
            entries[name] = Attribute.integer(result - gone, entries[name].type)
    return Attribute.dictionary(entries)


def _without_outs(op: Op, signature: Signature) -> Op:
    if not signature.outs or "res_attrs" not in op.attributes:
        return op
    marks = (
        m for i, m in enumerate(op.attributes["res_attrs"].elements) if i not in signature.outs
    )
    return replace(op, attributes=op.attributes.set("res_attrs", Attribute.array(marks)))


def leave(r: Rewriter, op: Op) -> None:
    """A tensor that no jump takes has gone into the caller's buffer."""
    kept = [
        r.operand(op, position)
        for position, value in enumerate(op.operands)
        if value not in r.graph.given or (op, position) in r.graph.taken
    ]
    r.b.ops.append(replace(op, operands=tuple(kept)))


def _call(r: Rewriter, op: Op) -> None:
    call = r.graph.calls[op]
    type_ = _function_type(r, call.callee)
    buffers = [*r.operands(op), *map(r.buffer, call.outs.values())]
    operands = [emit.cast(r.b, v, t) for v, t in zip(buffers, type_.inputs, strict=True)]
    positions = [i for i in range(len(op.results)) if i not in call.outs]
    results = {
        i: Value(result, op.location) if i in call.results else op.results[i]
        for i, result in zip(positions, type_.results, strict=True)
    }
    attributes = true_of_buffers(op, call.callee, r.graph.options)
    attributes = attributes.discard("arg_attrs") if call.outs else attributes
    new = replace(
        op, operands=tuple(operands), results=tuple(results.values()), attributes=attributes
    )
    r.b.ops.append(_without_outs(new, call.callee))
    is_external = not call.callee.op.regions[0]
    if is_external and call.results and r.graph.options.results_owned:
        r.storage.allocations.append(r.b.ops[-1])
    for position, node in call.results.items():
        r.bind(node, results[position])


REWRITES: dict[str, Rewrite] = {"func.call": _call}
