"""The custom calls whose meaning JAX documents. Any other is code that insitu does not have."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers, refusal
from insitu.ir.front_ends.stablehlo.reductions import dynamic_reduce_window
from insitu.ir.front_ends.stablehlo.sorting import approximate_top_k, top_k
from insitu.ir.program import Op

_ANNOTATIONS = ("Sharding", "LayoutConstraint", "annotate_device_placement")


@lowers("custom_call")
def _custom_call(e: Lowering, op: Op) -> Sequence[Lowered]:
    target = op.get("call_target_name")
    if target == "shape_assertion" and op.operands and not op.results:
        e.require(e.element(op.operands[0]), op.get("error_message", "a shape assertion fails"))
        return ()
    if target == "stablehlo.dynamic_top_k" and len(op.operands) == len(op.results) == 2:
        return top_k(e, op, e.element_as_index(op.operands[1]))
    if (
        target == "stablehlo.dynamic_reduce_window"
        and op.regions
        and len(op.operands) == 2 * len(op.results) + 5
    ):
        return dynamic_reduce_window(e, op)
    if target == "ApproxTopK" and op.regions and len(op.operands) == 2 * len(op.results):
        return approximate_top_k(e, op)
    if target in _ANNOTATIONS and [x.type for x in op.operands] == [x.type for x in op.results]:
        return [e.unchanged(operand) for operand in op.operands]
    raise refusal(op, f"insitu does not know what @{target} does")
