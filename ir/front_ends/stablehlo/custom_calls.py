"""The custom calls whose meaning JAX documents. Any other is code that insitu does not have.

MLIR does not verify what a custom call takes, so each is lowered only in the form that JAX uses.
"""

from __future__ import annotations

from collections.abc import Sequence

from insitu.ir.front_ends.stablehlo.elements import rank_of, shape_of
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers, refusal
from insitu.ir.front_ends.stablehlo.reductions import dynamic_reduce_window
from insitu.ir.front_ends.stablehlo.sorting import sort, top_k
from insitu.ir.program import Op
from insitu.ir.types import I1, TensorType

_ANNOTATIONS = ("Sharding", "LayoutConstraint", "annotate_device_placement")


@lowers("custom_call")
def _custom_call(e: Lowering, op: Op) -> Sequence[Lowered]:
    target, types = op.get("call_target_name"), [operand.type for operand in op.operands]
    ranks, rank = list(map(rank_of, op.operands)), rank_of(op.results[0]) if op.results else 0
    if target in _ANNOTATIONS and types == [result.type for result in op.results]:
        return [e.unchanged(operand) for operand in op.operands]
    if target == "shape_assertion" and types[:1] == [TensorType((), I1)] and not op.results:
        e.require(e.element(op.operands[0]), str(op.get("error_message", target)))
        return ()
    if target == "mhlo.topk" and rank and ranks == [rank] and len(op.results) == 2:
        k = shape_of(op.results[0])[-1]
        if k is not None and _setting(op, "mhlo.attributes", "largest") in (None, True):
            return top_k(e, op, k)
    if target == "stablehlo.dynamic_top_k" and rank and ranks == [rank, 0] and len(op.results) == 2:
        return top_k(e, op, e.element_as_index(op.operands[1]))

    count = len(op.results)
    inputs_and_inits = [rank] * count + [0] * count
    if op.regions and list(map(rank_of, op.body.arguments)) == [0] * 2 * count:
        returned = len(op.body.terminator.operands)
        lists = [shape_of(operand) for operand in op.operands[2 * count :]]
        has_inputs = rank and ranks[: 2 * count] == inputs_and_inits
        if target == "stablehlo.dynamic_reduce_window" and has_inputs and returned == count:
            if lists == [(rank,)] * 4 + [(rank, 2)]:
                return dynamic_reduce_window(e, op)
        elif target == "ApproxTopK" and has_inputs and returned == 1 and not lists:
            return _approximate_top_k(e, op)
    raise refusal(op, f"insitu does not know what @{target} does")


def _setting(op: Op, dictionary: str, name: str) -> object:
    settings = op.get(dictionary)
    return settings.get(name) if isinstance(settings, dict) else None


def _approximate_top_k(e: Lowering, op: Op) -> Sequence[Lowered]:
    """On a CPU, XLA sorts, and so is exact."""
    shape, axis = shape_of(op.results[0]), _setting(op, "mhlo.backend_config", "reduction_dim")
    if not isinstance(axis, int) or axis not in range(len(shape)) or shape[axis] is None:
        raise refusal(op, "it does not say how many elements to take, or along what")
    sizes = e.extents(op.operands[0])
    sizes[axis] = shape[axis] or 0
    return [e.extract_slice(x, [0] * len(sizes), sizes) for x in sort(e, op, axis)]
