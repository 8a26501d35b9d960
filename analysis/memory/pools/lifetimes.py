"""Between which steps of its function a buffer must keep its bytes to itself."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases
from insitu.ir.program import Block, Op, Region


class Level(Struct, frozen=True):
    """An op, with the block that it stands in and the op that holds that."""

    op: Op
    block: Block
    region: Region
    parent: Op


class Lifetimes:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases

    @cached_property
    def _levels(self) -> dict[Op, Level]:
        return {
            op: Level(op, block, region, parent)
            for parent in self._aliases.function.walk()
            for region in parent.regions
            for block in region
            for op in block.ops
        }

    @cached_property
    def _cyclic(self) -> set[Block]:
        """The blocks that lie on a cycle, and the entry blocks of their regions."""
        found: set[Block] = set()
        for entry, control in self._aliases.control.items():
            region = self._levels[entry.terminator].region
            for members in control.cycles().values():
                found.update(region[position] for position in (0, *members))
        return found

    def levels(self, op: Op) -> Iterator[Level]:
        """From the op outwards, up to its function."""
        while level := self._levels.get(op):
            yield level
            op = level.parent

    def block(self, op: Op) -> Block:
        return self._levels[op].block

    def repeats(self, level: Level) -> bool:
        """True if the block is the body of a sequential loop, or lies on a cycle."""
        is_on_cycle = level.block in self._cyclic and level.block is not level.region[0]
        return is_on_cycle or level.parent.name in ops.LOOPS

    def may_run(self, op: Op) -> bool:
        return op in self._aliases.start

    def may_repeat(self, op: Op) -> bool:
        return any(self.repeats(level) for level in self.levels(op))

    def outermost_left(self, alloc: Op) -> Level | None:
        """The outermost level that repeats, and whose trip the buffer outlives."""
        aliases = self._aliases
        reach = aliases.reach[alloc.result]
        left = [
            level
            for level in self.levels(alloc)
            if self.repeats(level) and reach >= aliases.start[level.block.terminator]
        ]
        return left[-1] if left else None

    def arms_left(self, alloc: Op) -> dict[Op, Region]:
        """By branch, the arm that makes the buffer and yields it, from the inside out."""
        aliases = self._aliases
        reach = aliases.reach[alloc.result]
        return {
            level.parent: level.region
            for level in self.levels(alloc)
            if level.parent.name in ops.BRANCHES and reach > aliases.end(level.parent)
        }

    def span(self, alloc: Op) -> tuple[int, int]:
        """For a buffer that outlives no trip. What a loop uses, it needs until its last trip."""
        aliases = self._aliases
        start, user = aliases.start[alloc], aliases.steps[aliases.reach[alloc.result]]
        end, own = aliases.end(user), {level.region[0]: level for level in self.levels(alloc)}
        for level in self.levels(user):
            entry = level.region[0]
            stays = entry in own and own[entry].block is level.block
            if entry in self._cyclic and not stays:  # steps do not tell what runs in between
                start = min(start, aliases.start[entry.terminator])
                end = max(end, aliases.end(level.parent))
            if entry in own:
                break
            if level.parent.name not in ops.BRANCHES:
                end = max(end, aliases.end(level.parent))
        return start, end
