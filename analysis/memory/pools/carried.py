"""Places outside a loop for a buffer that outlives its trip, where no ring could be made.

A loop may keep such a buffer for any number of trips, but only in the values that are in scope. One
place more than there are such holders leaves one free, which each trip finds by its address.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.memory.pools.lifetimes import Level, Lifetimes
from insitu.analysis.memory.pools.stage import Stage
from insitu.ir.program import Op, Value
from insitu.rules.model.contents import closure
from insitu.rules.schedule import Choice, Schedule, Storage


def place_carried(stage: Stage) -> Schedule:
    if not any(op.name in ops.LOOPS or op.successors for op in stage.ops):
        return Schedule()
    dropped: set[Op] = set()
    storages: dict[Op, list[Storage]] = defaultdict(list)
    choices: dict[Op, Choice] = {}
    for aliases in stage.aliases.values():
        lifetimes = Lifetimes(aliases)
        for alloc in (op for op in aliases.steps if op.name == "memref.alloc"):
            if (level := lifetimes.outermost_left(alloc)) is None:
                continue
            buffer, holders = alloc.result, tuple(_holders(alloc, aliases, lifetimes))
            places: tuple[Value, ...] = (buffer,)
            if holders:
                places = tuple([Value(buffer.type, buffer.location) for _ in (buffer, *holders)])
                choices[alloc] = Choice(buffer, places, holders)
            is_loop = level.parent.name in ops.LOOPS
            anchor = level.parent if is_loop else level.region[0].terminator
            storages[anchor] += [Storage(place, (), alloc.attributes) for place in places]
            dropped.add(alloc)
    return Schedule(
        dropped=frozenset(dropped),
        storages=storages,
        choices=choices,
        hoisted=len(dropped) - len(choices),
        rotated=len(choices),
    )


def _holders(alloc: Op, aliases: Aliases, lifetimes: Lifetimes) -> Iterator[Value]:
    """The values that may be the buffer of an earlier trip, and are used again."""
    later = closure([alloc.result], lambda root: aliases.targets.get(root, ()))
    since = aliases.start[alloc]  # a use after this step may come after the allocation
    for level in lifetimes.levels(alloc):
        before = level.block.ops[: level.block.ops.index(level.op)]
        for value in (*level.block.arguments, *(v for op in before for v in op.results)):
            if value in later and aliases.last_use.get(value, 0) > since:
                yield value
        if len(level.region) > 1:
            since = aliases.start[level.region[0].terminator]
            for value in _from_dominators(level, aliases):
                if value in later and aliases.last_use.get(value, 0) > since:
                    yield value
        if level.parent.name in ops.LOOPS:
            since = aliases.start[level.parent]


def _from_dominators(level: Level, aliases: Aliases) -> Iterator[Value]:
    control, position = aliases.control[level.region[0]], level.region.index(level.block)
    while position:
        position = control.dominator[position]
        block = level.region[position]
        yield from (*block.arguments, *(value for op in block.ops for value in op.results))
