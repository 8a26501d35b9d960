"""Which roots each block uses, once the layout has moved buffers into their storage."""

from __future__ import annotations

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.buffers.ops import is_buffer
from insitu.ir.indices import unknowns
from insitu.ir.program import Block, Op, Region, Value
from insitu.rules.schedule import Schedule


class Liveness:
    def __init__(self, aliases: Aliases, layout: Schedule) -> None:
        self._aliases, self._layout = aliases, layout
        self._blocks: dict[Block, tuple[dict[Value, int], set[Value]]] = {}
        self._live_in: dict[Block, dict[Value, None]] = {}

    def root(self, value: Value) -> Value:
        root = self._aliases.root(value)
        return self._layout.homes.get(root, root)

    def last_uses(self, block: Block) -> dict[Value, int]:
        """The position of the last op in the block that uses each root, or holds a use of it."""
        return self._scan(block)[0]

    def captured(self, op: Op) -> dict[Value, None]:
        """The roots from outside the op that its regions use."""
        scans = [
            self._scan(block) for region in op.regions for block in self._aliases.blocks(region)
        ]
        inner = {root for _, defined in scans for root in defined}
        return {root: None for uses, _ in scans for root in uses if root not in inner}

    def live_in(self, region: Region, block: Block) -> dict[Value, None]:
        """The roots from other blocks of the region that are needed on entering this one."""
        if block not in self._live_in:
            self._solve(region)
        return self._live_in[block]

    def _solve(self, region: Region) -> None:
        control = self._aliases.control[region[0]]
        homes = {root: n for n in control.order for root in self._scan(region[n])[1]}
        for argument in self._aliases.function.body.arguments:  # they are the caller's
            homes.pop(argument, None)
        self._live_in.update({block: {} for block in region})
        for position in control.order:
            for root in self.last_uses(region[position]):
                pending = [position] if root in homes else []
                while pending:
                    at = pending.pop()
                    if at != homes[root] and root not in self._live_in[region[at]]:
                        self._live_in[region[at]][root] = None
                        pending += control.predecessors[at]

    def _scan(self, block: Block) -> tuple[dict[Value, int], set[Value]]:
        if block in self._blocks:
            return self._blocks[block]
        layout, turns = self._layout, self._layout.turns.get(block, {})
        uses = {self.root(buffer): 0 for ring in turns.values() for buffer in ring}
        defined = {*block.arguments, *turns}
        for position, op in enumerate(block.ops):
            for storage in layout.storages.get(op, ()):
                defined.add(storage.buffer)
                for unknown in (value for size in storage.sizes for value in unknowns(size)):
                    if unknown in layout.dimensions:
                        uses[self.root(layout.dimensions[unknown][0])] = position
            if op in layout.dropped:
                uses[self.root(op.result)] = position
            else:
                defined.update(filter(is_buffer, op.results))
            for value in (*op.operands, *self._aliases.held.get(op, ())):
                if is_buffer(value):
                    uses[self.root(value)] = position
            if op.regions and op not in self._aliases.plain:
                uses.update(dict.fromkeys(self.captured(op), position))
        self._blocks[block] = uses, defined
        return uses, defined
