"""Drops the promises that hold of a function on tensors, but not of its buffer form.

Such a function reads and writes its arguments' memory, allocates, and may return an argument.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pyrsistent import PMap

from insitu.ir import Attribute, Op
from insitu.rules.extract.arguments import PAIRINGS
from insitu.rules.model.graph import Guard, Node, Signature
from insitu.rules.options import Options

_OF_FUNCTIONS = frozenset(
    {
        *("readnone", "readonly", "writeonly", "memory", "memory_effects", "argmemonly"),
        *("inaccessiblememonly", "inaccessiblemem_or_argmemonly", "speculatable", "nofree"),
    }
)
_OF_BUFFERS = frozenset(
    f"llvm.{name}"
    for name in ("readnone", "readonly", "writeonly", "nocapture", "returned", "noalias")
)


def true_of_buffers(op: Op, signature: Signature, options: Options) -> PMap[str, Attribute]:
    """The attributes of a function, or of a call of it."""
    attributes = op.attributes
    for name in op.attributes:
        if name.removeprefix("llvm.") in _OF_FUNCTIONS:
            attributes = attributes.discard(name)
    if isinstance(op.get("passthrough"), tuple):
        kept = [x for x in attributes["passthrough"].elements if _key(x) not in _OF_FUNCTIONS]
        attributes = attributes.set("passthrough", Attribute.array(kept))
    if signature.keeps_tensors:
        return attributes
    arguments = [_false_of_argument(node, signature, options) for node in signature.parameters]
    results = [_OF_BUFFERS if node else () for node in signature.exits]
    for name, false in (("arg_attrs", arguments), ("res_attrs", results)):
        if name in attributes:
            attributes = attributes.set(name, _without(attributes[name], false))
    return attributes


def _key(passed: Attribute) -> object:
    """An entry of `passthrough` is a name, or a name with a value."""
    return passed.value[0] if isinstance(passed.value, tuple) and passed.value else passed.value


def _false_of_argument(
    node: Node | None, signature: Signature, options: Options
) -> Collection[str]:
    if node is None:
        return ()
    false = _OF_BUFFERS
    if node.guard is Guard.READ_ONLY:
        false -= {"llvm.readonly"}
    if signature.op.regions[0] and not node.incoming:  # only outside callers vouch for it
        false -= {"llvm.noalias"}
    return false.union(PAIRINGS) if options.results_owned else false


def _without(listed: Attribute, false: Sequence[Collection[str]]) -> Attribute:
    rows = list(listed.elements)
    for position, names in enumerate(false):
        entries = rows[position].entries
        kept = {name: entry for name, entry in entries.items() if name not in names}
        if len(kept) < len(entries):
            rows[position] = Attribute.dictionary(kept)
    return Attribute.array(rows)
