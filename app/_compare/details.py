"""What the page shows of one strategy on a single program, beyond its row.

Time is counted in the ops of the source, so that all strategies share one axis.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from insitu._compare.request import on_the_heap
from insitu.ir import InputError, Op, Program
from insitu.ir.program import is_function
from insitu.rules.options import Options

if TYPE_CHECKING:
    from insitu._bufferized import Bufferized
    from insitu._explain.results import Audit, Explanation
    from insitu.rules.model.graph import Node
    from insitu.rules.schedule import Buffer


class Step(NamedTuple):
    """One op of the source."""

    line: int
    live: int  # the most bytes, while the output does that op's work


@dataclass(frozen=True, slots=True, kw_only=True)
class Detail:
    """A later one for the same strategy replaces an earlier one."""

    strategy: str
    steps: Mapping[str, Sequence[Step]] = field(default_factory=dict)  # by function
    buffers: tuple[Buffer, ...] = ()
    explanation: Explanation | None = None  # of one of insitu's plans
    audit: Audit | None = None  # or of another tool's copies
    trouble: str = ""  # why something is missing


class Planned(NamedTuple):
    strategy: str
    done: Bufferized
    freed: Program
    order: Sequence[Node] | None = None  # the user's own


def of_plans(plans: Iterable[Planned]) -> Iterator[Detail]:
    """All the buffers come first, since an explanation takes searches that may run out of time."""
    from insitu._explain.plan import explain_plan

    waiting = []
    for plan in plans:
        problem = plan.done._planned.problem
        source = problem.names.written
        by_location = {id(op.location): op for op in source.module.walk()}
        origins = {op: by_location.get(id(op.location)) for op in plan.freed.module.walk()}
        options, buffers = problem.graph.options, plan.done.report.buffers
        detail = _timed(plan.strategy, source, plan.freed, origins, options, buffers)
        waiting.append((detail, plan))
        yield detail
    for detail, plan in waiting:
        yield dataclasses.replace(
            detail, explanation=explain_plan(plan.done, plan.order, widen=True)
        )


def of_output(
    strategy: str, source: Program, output: Program, freed: Program, options: Options
) -> Iterator[Detail]:
    """Another tool's allocations, each with the lifetime that insitu's planner finds for it."""
    from insitu._explain.alignment import origins
    from insitu._explain.audit import audit
    from insitu.analysis.memory import Policy, plan_memory

    allocations = [op for op in freed.module.walk() if op.name == "memref.alloc"]
    as_it_stands = dataclasses.replace(on_the_heap(options), dealloc=False)
    buffers = plan_memory(freed, allocations, as_it_stands, Policy()).buffers
    yield (detail := _timed(strategy, source, freed, origins(source, freed), options, buffers))
    try:
        yield dataclasses.replace(detail, audit=audit(source, output, options))
    except InputError as error:  # insitu refuses the program
        yield dataclasses.replace(detail, trouble=str(error))


def _timed(
    strategy: str,
    source: Program,
    freed: Program,
    origins: Mapping[Op, Op | None],
    options: Options,
    buffers: Iterable[Buffer],
) -> Detail:
    """`origins` has the source's op for those of the output."""
    from insitu._explain.alignment import steps_of
    from insitu.analysis.cost.measure import live_by_op
    from insitu.ir.listing import Listing

    live: dict[Op | None, int] = {}
    for op, amount in live_by_op(freed, options).items():
        # An allocation or a free may bear the location of an op far away.
        if op.name not in ("memref.alloc", "memref.dealloc") and _touches_memory(op):
            live[origins.get(op)] = max(live.get(origins.get(op), 0), amount)
    place = Listing(source).place
    steps: dict[str, list[Step]] = {}
    positions: dict[Op | None, int] = {}
    for function in filter(is_function, source.module.walk()):
        row = steps[function.get("sym_name")] = []
        for op in steps_of(function):
            positions[op] = len(row)
            row.append(Step(place(op.location).line, live.get(op, row[-1].live if row else 0)))
    located = {id(op.location): origin for op, origin in origins.items() if origin in positions}

    def timed(buffer: Buffer) -> Iterator[Buffer]:
        first, last = (located.get(id(end)) for end in (buffer.location, buffer.last_use))
        if first and last and buffer.function in steps:
            start, stop = sorted((positions[first], positions[last]))
            made, used = place(first.location), place(last.location)
            yield replace(buffer, first_step=start, last_step=stop, location=made, last_use=used)

    return Detail(
        strategy=strategy, steps=steps, buffers=tuple(b for x in buffers for b in timed(x))
    )


def _touches_memory(op: Op) -> bool:
    """A view may have been made long before its turn."""
    from insitu.analysis.buffers.ops import VIEWS, is_buffer

    return op.name not in VIEWS and any(map(is_buffer, op.operands))
