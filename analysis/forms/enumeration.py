"""Every order of a block's ops, where those are few."""

from __future__ import annotations

from insitu.analysis.forms.dependences import is_tensor
from insitu.analysis.memory.order.precedence import Order, Precedence
from insitu.ir import Op

_SCALAR_DIALECTS = ("arith", "math", "tensor", "vector", "affine", "index")


def every_order(block: Precedence, most: int) -> list[Order] | None:
    """None if there are more. An op that makes no tensor loses nothing by running at once."""
    choices = {position for position, op in enumerate(block.ops) if _is_a_choice(op)}
    found: list[Order] = []
    pending: list[Order] = [()]
    while pending:
        done, ready = dict.fromkeys(pending.pop()), []
        for position in block.written:
            if position not in done and all(each in done for each in block.before[position]):
                if position in choices:
                    ready.append(position)
                else:
                    done[position] = None
        if not ready:
            found.append(tuple(done))
        if len(found) + len(pending) + len(ready) > most:  # each leads to at least one order
            return None
        pending += [(*done, position) for position in reversed(ready)]
    return found


def _is_a_choice(op: Op) -> bool:
    if op.name in ("tensor.empty", "arith.constant"):
        return False
    makes = any(is_tensor(value) for inner in op.walk() for value in inner.results)
    return makes or op.dialect not in _SCALAR_DIALECTS
