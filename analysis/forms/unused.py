"""The ops whose results nothing uses, and which have no other effect."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from insitu.analysis.forms.dependences import has_effect, is_tensor
from insitu.analysis.forms.editing import VIEWS
from insitu.ir import Op

# Unused, these cost nothing as they are.
_LAZY = frozenset(
    {"arith.constant", "linalg.fill", "tensor.splat", "tensor.empty", "tensor.dim", "tensor.rank"}
    | {"tensor.cast", *VIEWS}
)


def unused_ops(ops: Sequence[Op]) -> set[Op]:
    """Also those that only such ops use. As in MLIR, a loop that may not end has no effect."""
    uses = Counter([value for op in ops for value in op.operands])
    pending = [op for op in ops if op.results and op.results[0] not in uses]
    makers = {value: op for op in ops for value in op.results} if pending else {}
    found: set[Op] = set()
    while pending:
        op = pending.pop()
        if op in found or any(uses[value] for value in op.results):
            continue
        if any(map(has_effect, op.walk())):
            continue
        for each in (each for each in op.walk() if each not in found):
            found.add(each)
            uses.subtract(each.operands)
            pending += [makers[value] for value in each.operands if value in makers]
    return found


def may_cost(op: Op) -> bool:
    """True if an unused op may move bytes, hold a buffer, or keep a tensor from being written."""
    return op.name not in _LAZY and any(map(is_tensor, (*op.operands, *op.results)))
