"""Why no order keeps below a number of bytes, and the validator that checks that on every run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from insitu.analysis.memory.order.relaxation import Held, Moment, Relaxation
from insitu.analysis.memory.order.states import States
from insitu.ir.errors import InternalError


class Cut(Struct, frozen=True):
    """At one moment, whichever tasks have run by then, so many bytes are live.

    To free bytes takes their readers, and those take their predecessors, which make other bytes.
    The flow sends each byte that could be freed to a task that would then have made one.
    """

    bytes: int
    moment: Moment
    freed: Mapping[tuple[int, int], int]  # from held bytes, to a reader or to their maker
    passed: Mapping[tuple[int, int], int]  # from a task, to one that it must follow
    live: tuple[Held, ...]  # under the tasks that leave the fewest


class DeadEnd(Struct, frozen=True):
    """Below so many bytes, an order that sets out from one end never leaves these states."""

    bytes: int
    is_backward: bool
    states: frozenset[int]


Witness = Cut | DeadEnd


def validate(relaxation: Relaxation, witness: Witness) -> None:
    if isinstance(witness, Cut):
        holds = witness.bytes <= _least_at_cut(relaxation, witness)
    else:
        holds = _is_dead_end(States(relaxation), witness)
    if not holds:
        raise InternalError(f"the witness does not show that {witness.bytes:,} bytes are live")


def _least_at_cut(relaxation: Relaxation, cut: Cut) -> int:
    """Negative if the flow is not a flow."""
    now, tasks = cut.moment, relaxation.tasks
    done, waiting = relaxation.ancestors(tasks[now.task].after), relaxation.descendants([now.task])
    least, room = relaxation.own_bytes(now), Counter[int]()
    for number, held in enumerate(relaxation.held):
        pending = set(held.readers) - done
        if now.is_writing and now.task not in held.keepers:
            pending.discard(now.task)
        is_made = held.maker in done or held.maker is None or now == Moment(held.maker, True)
        if not pending or (held.maker in waiting and not is_made):
            continue
        takers = pending
        if is_made:
            least += held.size
        elif held.maker is not None:
            room[held.maker] += held.size
            takers = {*pending, held.maker}
        if pending.isdisjoint(waiting):
            sent = {task: max(cut.freed.get((number, task), 0), 0) for task in takers}
            least -= max(held.size - sum(sent.values()), 0)
            room.subtract(sent)
    for (task, earlier), amount in cut.passed.items():
        if amount < 0 or earlier not in tasks[task].after:
            return -1
        room[task] += amount
        room[earlier] -= amount
    return least if min(room.values(), default=0) >= 0 else -1


def _is_dead_end(states: States, witness: DeadEnd) -> bool:
    is_backward, limit = witness.is_backward, witness.bytes - 1
    start, goal = (states.last, 0) if is_backward else (0, states.last)
    for state in witness.states:
        live, ready = states.live(state), states.ready(state, is_backward)
        steps = [step for n in ready if (step := states.step(state, live, n, is_backward, limit))]
        within = [step for step in steps if step.state in witness.states]
        if len(within) < len(steps) and all(step.live > live for step in within):
            return False
    return start in witness.states and goal not in witness.states
