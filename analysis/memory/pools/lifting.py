"""A buffer that a callee would allocate and return is provided by each of its callers.

It is then a buffer like any other of theirs, which can share storage, join a ring or be pooled.
"""

from __future__ import annotations

from collections import defaultdict

from msgspec import Struct

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases, Exposure
from insitu.analysis.memory.pools.adoption import refusal
from insitu.analysis.memory.pools.lifetimes import Lifetimes
from insitu.analysis.memory.pools.stage import Stage
from insitu.ir.program import Op, Value
from insitu.rules.model.contents import closure
from insitu.rules.schedule import Point, Schedule, Storage, Workspace

_MOST_LIFTED = 1_024  # from one function, since each level of calls may double them


class _Room(Struct, frozen=True):
    """Storage for what a function may return at these positions."""

    buffer: Value
    alloc: Op
    positions: frozenset[int]


def lift_results(stage: Stage) -> Schedule:
    if not stage.inner:
        return Schedule()
    rooms: dict[Op, list[_Room]] = {}
    dropped: set[Op] = set()
    storages: dict[Op, list[Storage]] = defaultdict(list)
    passed: dict[Point, list[Value]] = defaultdict(list)
    for function, aliases in stage.aliases.items():
        lifter = _Lifter(stage, aliases)
        for op in aliases.steps:
            if op.name == "memref.alloc" and op in stage.owned and not op.operands:
                if lifter.lift(op, op, op.result, [op.result]):
                    dropped.add(op)
            elif op.name == "func.call":
                for room in rooms.get(stage.calls.callee.get(op, op), ()):
                    buffer = Value(room.buffer.type, op.location)
                    passed[op].append(buffer)
                    roots = [op.results[position] for position in room.positions]
                    if not lifter.lift(op, room.alloc, buffer, roots):
                        storages[op].append(Storage(buffer, (), room.alloc.attributes))
        rooms[function] = lifter.rooms
    # A call that cannot run must still fit its callee's new type.
    for function, row in rooms.items():
        for call, _ in stage.calls.sites[function] if row else ():
            if call not in passed:
                passed[call] = [Value(room.buffer.type, call.location) for room in row]
                pairs = zip(passed[call], row, strict=True)
                storages[call] = [Storage(new, (), room.alloc.attributes) for new, room in pairs]
    # They promise no alignment, since a donated argument may serve.
    workspaces = {f: [Workspace(room.buffer) for room in row] for f, row in rooms.items() if row}
    return Schedule(
        dropped=frozenset(dropped), storages=storages, passed=passed, workspaces=workspaces
    )


class _Lifter:
    def __init__(self, stage: Stage, aliases: Aliases) -> None:
        self.rooms: list[_Room] = []
        self._aliases, self._is_static = aliases, stage.options.static
        self._lifetimes = Lifetimes(aliases)
        self._positions: dict[Value, set[int]] = defaultdict(set)
        exits = ops.exits(aliases.function.regions[0]) if aliases.function in stage.inner else ()
        for end in exits:
            for position, value in enumerate(end.operands):
                for root in closure([aliases.root(value)], lambda x: aliases.sources.get(x, ())):
                    self._positions[root].add(position)

    def lift(self, site: Op, alloc: Op, buffer: Value, values: list[Value]) -> bool:
        """`values` are those of the function that the buffer may be."""
        aliases = self._aliases
        roots = list(map(aliases.root, values))
        positions = frozenset(at for root in roots for at in self._positions.get(root, ()))
        if not positions or self._lifetimes.may_repeat(site):
            return False
        if self._is_static and len(self.rooms) >= _MOST_LIFTED:
            name = aliases.function.get("sym_name")
            cause = f"@{name} may return any of over {_MOST_LIFTED:,} buffers"
            raise refusal(buffer.location, cause)
        if not self._is_static:  # where the callee can go on allocating, it does unless all gain
            escapes = any(aliases.exposure.get(root) == Exposure.ESCAPED for root in roots)
            is_sure = self._lifetimes.block(site) is aliases.function.body
            if escapes or not is_sure or len(self.rooms) >= _MOST_LIFTED:
                return False
        self.rooms.append(_Room(buffer, alloc, positions))
        return True
