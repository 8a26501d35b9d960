"""What the page shows of one strategy on a single program, beyond its row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from insitu.ir import Program
from insitu.rules.options import Options

if TYPE_CHECKING:
    from insitu._explain.records import Explanation
    from insitu._pipeline import Solved
    from insitu.rules.model.plan import Plan
    from insitu.rules.schedule import Buffer


@dataclass(frozen=True, slots=True, kw_only=True)
class Detail:
    """A later one for the same strategy replaces an earlier one."""

    strategy: str
    buffers: tuple[Buffer, ...] = ()
    explanation: Explanation | None = None
    trouble: str = ""  # why something is missing


def of_plans(plans: Iterable[tuple[str, Solved, Plan]]) -> Iterator[Detail]:
    """All the buffers come first, since an explanation takes searches that may run out of time."""
    from insitu._explain.plan import explain_solved

    waiting = []
    for strategy, solved, plan in plans:
        place = solved.problem.names.listing.place
        buffers = (
            replace(buffer, location=place(buffer.location), last_use=place(buffer.last_use))
            for buffer in plan.schedule.buffers
        )
        waiting.append((detail := Detail(strategy=strategy, buffers=tuple(buffers)), solved))
        yield detail
    for detail, solved in waiting:
        yield replace(detail, explanation=explain_solved(solved, detail.strategy))


def of_output(strategy: str, output: Program, options: Options) -> Detail:
    """Another tool's allocations, each with the lifetime that insitu's planner finds for it."""
    from insitu.analysis.memory import plan_memory

    allocations = [op for op in output.module.walk() if op.name == "memref.alloc"]
    as_it_stands = replace(options, dealloc=False, arena=False)
    schedule = plan_memory(output, allocations, as_it_stands, shares=False)
    return Detail(strategy=strategy, buffers=schedule.buffers)
