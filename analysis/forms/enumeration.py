"""Every order of a block's ops, where those are few."""

from __future__ import annotations

from heapq import heappop, heappush

from insitu.analysis.forms.dependences import is_tensor
from insitu.analysis.memory.order.precedence import Order, Precedence
from insitu.ir import Op

_SCALAR_DIALECTS = ("arith", "math", "tensor", "vector", "affine", "index")


def every_order(block: Precedence, most: int) -> list[Order] | None:
    """None if there are more. An op that makes no tensor loses nothing by running at once."""
    choices = {position for position, op in enumerate(block.ops) if _is_a_choice(op)}
    found: list[Order] = []
    pending: list[Order] = [()]
    after = block.after()
    while pending:
        done, ready = _up_to_a_choice(block, after, choices, pending.pop())
        if not ready:
            found.append(tuple(done))
        if len(found) + len(pending) + len(ready) > most:  # each leads to at least one order
            return None
        pending += [(*done, position) for position in reversed(ready)]
    return found


def _up_to_a_choice(
    block: Precedence, after: list[list[int]], choices: set[int], start: Order
) -> tuple[list[int], list[int]]:
    """An order that goes on from `start` until several ops could come next, and those ops."""
    done, waiting = list(start), [len(row) for row in block.before]
    for later in (later for position in start for later in after[position]):
        waiting[later] -= 1
    left = set(block.written).difference(start)
    ready = sorted((position in choices, position) for position in left if not waiting[position])
    while len(ready) == 1 or (ready and not ready[0][0]):
        done.append(heappop(ready)[1])
        for later in after[done[-1]]:
            waiting[later] -= 1
            if not waiting[later]:
                heappush(ready, (later in choices, later))
    return done, sorted(position for _, position in ready)


def _is_a_choice(op: Op) -> bool:
    if op.name in ("tensor.empty", "arith.constant"):
        return False
    makes = any(is_tensor(value) for inner in op.walk() for value in inner.results)
    return makes or op.dialect not in _SCALAR_DIALECTS
