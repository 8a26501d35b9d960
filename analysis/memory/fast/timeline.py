"""An estimate of when each buffer is live, on one line of steps for the whole module.

It knows nothing of what a schedule shares, hoists or pads, so it only guides the choice.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec import Struct, field

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases, find_aliases
from insitu.ir.call_graph import CallGraph
from insitu.ir.program import Op, Value, is_public

Lifetime = tuple[Value, int, int]  # a buffer, and its first and last step

_MOST_SPLICED = 5_000  # lifetimes in one function, past which a callee counts apart


class Timeline(Struct):
    steps: int = 0
    lifetimes: list[Lifetime] = field(default_factory=list)

    def append(self, other: Timeline) -> None:
        shift = self.steps
        self.lifetimes += [(v, first + shift, last + shift) for v, first, last in other.lifetimes]
        self.steps += other.steps


def timeline(calls: CallGraph, wanted: Mapping[Value, object]) -> Timeline:
    """Of those of the values that hold a new buffer. Each call stands for its callee's steps."""
    lines: dict[Op, Timeline] = {}
    apart = dict.fromkeys(filter(is_public, calls.functions))
    for function, aliases in find_aliases(calls).items():
        line, positions = Timeline(), []
        for op in aliases.steps:
            positions.append(line.steps)
            line.steps += 1
            callee = calls.callee.get(op)
            if callee and callee in lines and lines[callee].lifetimes:
                if len(line.lifetimes) + len(lines[callee].lifetimes) <= _MOST_SPLICED:
                    line.append(lines[callee])
                else:
                    apart[callee] = None
        positions.append(line.steps)
        for value, first, last in _lifetimes(aliases):
            if value in wanted and first <= last:
                line.lifetimes.append((value, positions[first], positions[last + 1] - 1))
        lines[function] = line
    whole = Timeline()
    for function in apart:
        whole.append(lines.get(function, Timeline()))
    return whole


def _lifetimes(aliases: Aliases) -> Iterator[Lifetime]:
    """A buffer that leaves a branch or a callee goes on as that op's result."""
    owners = (op for op in aliases.steps if op.regions and op not in aliases.plain)
    for region in (region for op in owners for region in op.regions if region):
        blocks = aliases.blocks(region)
        end = aliases.end(blocks[-1].ops[-1]) if blocks[-1].ops else 0
        for block in blocks:
            for op in block.ops:
                for value in _new_buffers(op, aliases):
                    last = min(aliases.reach[value], end)
                    last = max(last, aliases.end(aliases.enclosing(block, last)))
                    is_alloc = op.name in ops.ALLOCATIONS
                    yield value, aliases.start[op] if is_alloc else aliases.end(op) + 1, last


def _new_buffers(op: Op, aliases: Aliases) -> list[Value]:
    roots = [value for value in op.results if ops.is_buffer(value) and aliases.root(value) is value]
    if op.name in ops.ALLOCATIONS or op.name == "func.call":
        return roots
    if op.name not in ops.BRANCHES:
        return []
    start = aliases.start[op]
    return [v for v in roots if any(aliases.born.get(s, 0) > start for s in aliases.sources[v])]
