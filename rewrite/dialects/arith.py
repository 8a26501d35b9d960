"""Arith and math on whole tensors become linalg ops."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.ir import Builder, Op, TensorType, Value
from insitu.rewrite import emit
from insitu.rewrite.rewriter import Rewrite, Rewriter, vanish


def elementwise(r: Rewriter, op: Op) -> None:
    inputs = r.operands(op)

    def body(b: Builder, elements: Sequence[Value]) -> Sequence[Value]:
        results = tuple(Value(element.type, op.location) for element in elements[len(inputs) :])
        b.ops.append(replace(op, operands=tuple(elements[: len(inputs)]), results=results))
        return results

    emit.structured(r.b, "linalg.generic", inputs, list(map(r.output, op.results)), body)


def _select(r: Rewriter, op: Op) -> None:
    (elementwise if isinstance(op.operands[0].type, TensorType) else Rewriter.rebuild)(r, op)


REWRITES: dict[str, Rewrite] = {"arith.constant": vanish, "arith.select": _select}
