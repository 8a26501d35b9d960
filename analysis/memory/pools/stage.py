"""A buffer program on its way to pools, with what the next schedule needs to know of it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.buffers.aliases import Aliases, find_aliases
from insitu.analysis.memory.plan import plan_memory
from insitu.analysis.memory.policy import Policy
from insitu.analysis.memory.sizes import Sizes
from insitu.ir.call_graph import CallGraph
from insitu.ir.program import Op, Program, Value, is_public
from insitu.ir.types import MemRefType
from insitu.ir.workspace import constant_bytes
from insitu.rewrite.memory import apply_schedule
from insitu.rules.options import Options
from insitu.rules.schedule import Schedule, View


class Stage(Struct, frozen=True, dict=True):
    """A schedule makes ops anew but keeps values, so our allocations go by their results."""

    program: Program
    options: Options
    ours: frozenset[Value]
    schedule: Schedule  # what a report says of all the schedules so far
    unpooled: Program | None = None  # static code as it was while each buffer had an alloc

    @staticmethod
    def of(draft: Program, owned: Collection[Op], options: Options) -> Stage:
        return Stage(draft, options, frozenset(v for op in owned for v in op.results), Schedule())

    @cached_property
    def ops(self) -> list[Op]:
        return list(self.program.module.walk())

    @cached_property
    def owned(self) -> set[Op]:
        """Static code has no allocations but ours."""
        if self.options.static:
            return {op for op in self.ops if op.name == "memref.alloc"}
        return {op for op in self.ops if not self.ours.isdisjoint(op.results)}

    @cached_property
    def calls(self) -> CallGraph:
        return CallGraph(self.program)

    @cached_property
    def aliases(self) -> dict[Op, Aliases]:
        """For each function with a body, callees first."""
        return find_aliases(self.calls)

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(self.program, self.options)

    @cached_property
    def inner(self) -> set[Op]:
        """The functions that may take further arguments, since all their callers are known."""
        calls = self.calls
        return {
            function
            for function, *others in calls.groups
            if not calls.is_recursive([function, *others])
            if function.name == "func.func" and function.regions[0] and not is_public(function)
            if {op.name for op, _ in calls.sites[function]} == {"func.call"}
        }

    def placed(self, policy: Policy, donated: Mapping[str, Sequence[int]]) -> Stage:
        schedule = plan_memory(self.program, self.owned, self.options, policy, donated, frees=False)
        return self._next(schedule, schedule)

    def then(self, schedule: Schedule) -> Stage:
        return self._next(schedule, _relocated(self.schedule, schedule))

    def _next(self, schedule: Schedule, reported: Schedule) -> Stage:
        program = apply_schedule(self.program, schedule)
        if program is self.program:  # the analyses still hold
            stage = replace(self, schedule=reported)
            vars(stage).update(vars(self) | vars(stage))
            return stage
        gone = {value for op in schedule.dropped for value in op.results}
        new = {storage.buffer for row in schedule.storages.values() for storage in row}
        return Stage(program, self.options, (self.ours - gone) | new, reported)


def _relocated(reported: Schedule, later: Schedule) -> Schedule:
    """The report's buffers, once a later schedule has moved their allocations into others."""
    views = {
        view.buffer: view for row in later.views.values() for view in row if isinstance(view, View)
    }
    firsts = {choice.buffer: choice.places[0] for choice in later.choices.values()}
    if not (views or firsts):
        return replace(reported, hoisted=reported.hoisted + later.hoisted)
    numbers: dict[Value, int] = {}
    buffers = []
    for buffer in reported.buffers:
        home = reported.allocations[buffer.allocation]
        home, size, offset = firsts.get(home, home), buffer.size, buffer.offset
        while view := views.get(home):
            home = view.storage
            assert isinstance(home.type, MemRefType)
            offset += later.offsets.get(view.buffer, 0)
            size = constant_bytes(home.type) if view.sizes and view.offset is None else size
        number = numbers.setdefault(home, len(numbers))
        buffers.append(replace(buffer, allocation=number, size=size, offset=offset))
    return replace(
        reported,
        buffers=tuple(buffers),
        allocations=tuple(numbers),
        reused=reported.reused + later.reused,
        hoisted=reported.hoisted + later.hoisted,
        rotated=reported.rotated + later.rotated,
    )
