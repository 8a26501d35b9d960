"""The calling convention of JAX and TFLite: an argument keeps its value unless it is donated."""

from __future__ import annotations

from msgspec.structs import replace

from insitu.ir.attributes import Attribute
from insitu.ir.front_ends.passes import rewritten
from insitu.ir.program import Op, is_public
from insitu.ir.types import TensorType

_WRITABLE = "bufferization.writable"
_PAIRINGS = ("tf.aliasing_output", "iree.abi.output")


def with_donation_marked(module: Op, *, protect: bool) -> Op:
    """Says with `bufferization.writable`, which One-Shot reads too, what may be written."""

    def visit(op: Op) -> list[Op]:
        is_entry = op.name == "func.func" and op.regions[0] and is_public(op)
        return [_marked(op, protect) if is_entry else op]

    return rewritten(module, visit)


def _marked(function: Op, protect: bool) -> Op:
    arguments, listed = function.body.arguments, function.attributes.get("arg_attrs")
    rows = [each.entries for each in listed.elements] if listed else [{} for _ in arguments]
    destinations = {
        op.operands[1]
        for op in function.walk()
        if op.name == "bufferization.materialize_in_destination"
    }
    for argument, entries in zip(arguments, rows, strict=True):
        if _WRITABLE in entries or not isinstance(argument.type, TensorType):
            continue
        donor = entries.get("jax.buffer_donor")
        if donor is not None and donor.value is True:
            entries[_WRITABLE] = Attribute("true", True)
        elif protect and argument not in destinations and entries.keys().isdisjoint(_PAIRINGS):
            entries[_WRITABLE] = Attribute("false", False)
    if not any(rows):
        return function
    marks = Attribute.array(map(Attribute.dictionary, rows))
    return replace(function, attributes=function.attributes.set("arg_attrs", marks))
