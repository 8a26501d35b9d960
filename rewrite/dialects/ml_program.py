"""Globals."""

from __future__ import annotations

from insitu.ir import UNIT, Attribute, MemRefType, Op
from insitu.rewrite.rewriter import Rewrite, Rewriter, vanish


def _global(r: Rewriter, op: Op) -> None:
    tensor, value = op.get("type"), op.attributes.get("value")
    attributes = dict(op.attributes.discard("value").discard("is_mutable"))
    space = tensor.encoding if r.graph.options.use_encoding_for_memory_space else None
    attributes["type"] = Attribute.of_type(MemRefType(tensor.shape, tensor.element, None, space))
    if value is not None and value.is_elements:
        attributes["initial_value"] = value.without_encoding()
    elif value is None and "is_mutable" in op.attributes:
        attributes["initial_value"] = UNIT
    if "is_mutable" not in op.attributes:
        attributes["constant"] = UNIT
    r.b.op("memref.global", [], [], attributes)


REWRITES: dict[str, Rewrite] = {
    "ml_program.global": _global,
    "ml_program.global_load": vanish,
    "ml_program.global_load_const": vanish,
    "ml_program.global_store": vanish,
}
