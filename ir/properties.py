"""The properties of an unregistered op, which MLIR's bindings show only in print."""

from __future__ import annotations

import re
from typing import Any

from iree.compiler import ir as mlir
from msgspec.structs import replace

from insitu.ir.attributes import Attribute
from insitu.ir.bindings import generic_ops
from insitu.ir.errors import InputError
from insitu.ir.program import Block, Op

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_HEAD = re.compile(rf'[^"]*{_STRING}\([^)]*\)(?:\[[^\]]*\])? <')
_TOKEN = re.compile(rf"{_STRING}|[{{}}]")


def with_properties(op: Op, *, whole: bool = False) -> Op:
    """The op with its `<{...}>` among its attributes, which a parser that knows the op accepts.

    With `whole`, properties that are no dictionary, and so would be lost, raise InputError.
    """
    if op.origin is None:
        return op
    with generic_ops():
        text, context = _printed(op.origin[0]), op.origin[0].context
        found = _dictionary(text)
        if whole and not found and _HEAD.match(text):
            cause = f"portable bytecode cannot hold the properties of '{op.name}': write text"
            raise InputError(op.location, cause)
        entries = Attribute(mlir.Attribute.parse(found, context)).entries if found else {}
    return replace(op, attributes=op.attributes.update(entries), origin=None)


def with_all_properties(op: Op) -> Op:
    """As `with_properties`, for the ops within this one too."""
    regions = tuple(
        tuple(Block(b.arguments, tuple(map(with_all_properties, b.ops))) for b in region)
        for region in op.regions
    )
    return with_properties(replace(op, regions=regions) if regions else op, whole=True)


def hidden_flags(raw: Any) -> tuple[str, ...]:
    """Those that are set, of the properties that a registered op does not show as attributes."""
    found = _dictionary(_printed(raw))
    entries = Attribute(mlir.Attribute.parse(found, raw.context)).entries if found else {}
    hidden = ((name, x) for name, x in entries.items() if name not in raw.attributes)
    return tuple(f"{name} = {x.text}" for name, x in hidden if x.value)


def _printed(raw: Any) -> str:
    # Printing an op in its place would number every value of its function.
    alone = raw.clone(False).operation
    text = alone.get_asm(
        print_generic_op_form=True, use_local_scope=True, assume_verified=True, skip_regions=True
    )
    alone.erase()
    return str(text)


def _dictionary(text: str) -> str | None:
    head, depth = _HEAD.match(text), 0
    if head is None or not text.startswith("{", head.end()):
        return None
    for token in _TOKEN.finditer(text, head.end()):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            return text[head.end() : token.end()]
    return None
