"""Dead arguments that the caller has given up, as storage for other buffers."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import islice

from msgspec import Struct

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases, Exposure
from insitu.analysis.memory.sizes import Sizes
from insitu.analysis.memory.slots import Slot, slot_of
from insitu.ir.alignment import listed_alignments
from insitu.ir.call_graph import CallGraph
from insitu.ir.indices import Term
from insitu.ir.program import Block, Op, Value
from insitu.ir.types import I8, MemRefType, element_bytes
from insitu.rules.model.graph import Graph, Node

_MOST_TRIED = 256  # donors for one buffer, so that many arguments do not make this quadratic


def donated_parameters(graph: Graph, calls: CallGraph) -> dict[Op, dict[int, Node]]:
    """By function and position. A caller within the program relies on what its callee writes."""
    names = Counter(function.get("sym_name") for function in calls.functions)
    found = {}
    for function in calls.functions if "reuse" in graph.options.moves else ():
        signature = graph.signatures.get(function)
        if signature and function.regions[0] and not calls.sites[function]:
            row = {
                n: node for n, node in enumerate(signature.parameters) if node and not node.guard
            }
            if row and names[function.get("sym_name")] == 1:
                found[function] = row
    return found


def aligned_enough(function: Op, positions: Iterable[int], alignment: int) -> list[int]:
    """An argument is aligned as its elements are, unless `llvm.align` promises more."""
    promised = dict(enumerate(listed_alignments(function, "arg_attrs")))
    found = []
    for position in positions:
        element = getattr(function.body.arguments[position].type, "element", I8)
        is_scalar = not str(element).startswith("complex")  # which is aligned as its parts are
        natural = min(element_bytes(element), 8) if is_scalar else 1
        if max(promised.get(position, 1), natural) >= alignment:
            found.append(position)
    return found


class _Donor(Struct):
    argument: Value
    size: int
    taken: list[tuple[int, int]]  # first and last steps, in order


class Donors:
    """A donor holds one buffer at a time, of its own element type and no larger than itself."""

    def __init__(
        self, aliases: Aliases, positions: Iterable[int], sizes: Sizes, *, holds_results: bool
    ) -> None:
        self.hosted: list[tuple[Slot, Value]] = []
        self._kept: dict[Value, tuple[Block, int]] = {}  # where each is defined, and its last step
        self._aliases, self._sizes, self._holds_results = aliases, sizes, holds_results
        self._body = aliases.function.body
        self._shelves: dict[Hashable, list[_Donor]] = defaultdict(list)
        arguments = (self._body.arguments[position] for position in positions)
        for argument in sorted(filter(self._can_host, arguments), key=sizes.bytes):
            last = self._last(self._body, aliases.reach.get(argument, 0))
            self._kept[argument] = self._body, last
            donor = _Donor(argument, sizes.bytes(argument), [(0, last)])
            self._shelves[_shelf(argument.type, sizes.formulas(argument))].append(donor)

    def host_allocations(self, owned: Collection[Op]) -> None:
        """The largest go first. Among buffers of one size, going by time leaves the fewest out."""
        found = self._candidates([self._body], owned) if self._shelves else ()
        for slot, block, last in sorted(found, key=lambda row: -row[0].size):
            if self._host(slot, last):
                self._kept[slot.alloc.result] = block, last

    def host(self, slot: Slot) -> bool:
        """For a slot of the function's own block."""
        return bool(self._shelves) and self._host(slot, self._last(self._body, slot.end))

    def lends(self, root: Value, loop: Op, end: int) -> bool:
        """True if a root of the loop's own block lives in a donor that it keeps up to that step."""
        if root not in self._kept:
            return False
        block, last = self._kept[root]
        is_beside = self._aliases.enclosing(block, self._aliases.start[loop]) is loop
        return is_beside and last >= end and self._may_hold(end)

    def _may_hold(self, last: int) -> bool:
        return self._holds_results or last < self._aliases.start[self._body.terminator]

    def _host(self, slot: Slot, last: int) -> bool:
        if slot.mixed or not self._may_hold(last):
            return False
        donors = self._shelves.get(_shelf(slot.type, slot.formulas), [])
        smallest = 0 if slot.formulas else bisect_left(donors, slot.size, key=lambda d: d.size)
        for donor in islice(donors, smallest, smallest + _MOST_TRIED):
            later = bisect_left(donor.taken, (last + 1,))
            if donor.taken[later - 1][1] < slot.start:
                insort(donor.taken, (slot.start, last))
                self.hosted.append((slot, donor.argument))
                return True
        return False

    def _candidates(
        self, path: list[Block], owned: Collection[Op]
    ) -> Iterator[tuple[Slot, Block, int]]:
        """`path` leads from the innermost loop's block, or the function's, through branches."""
        aliases = self._aliases
        for op in path[-1].ops:
            if op in owned and (slot := slot_of(op, aliases, self._sizes)):
                homes = (b for b in reversed(path) if slot.end < aliases.start[b.terminator])
                home = next(homes, self._body if path[0] is self._body else None)
                if home and slot.end < len(aliases.steps):
                    yield slot, path[-1], self._last(home, slot.end)
            elif op.name in ops.LOOPS or op.name in ops.BRANCHES:
                for (block,) in (region for region in op.regions if len(region) == 1):
                    inner = [block] if op.name in ops.LOOPS else [*path, block]
                    yield from self._candidates(inner, owned)

    def _last(self, block: Block, step: int) -> int:
        """The end of the block's op that holds the step. A terminator stands for all the rest."""
        if step >= self._aliases.start[block.terminator]:
            return len(self._aliases.steps) - 1
        return step and self._aliases.end(self._aliases.enclosing(block, step))

    def _can_host(self, argument: Value) -> bool:
        type_ = argument.type
        is_dense = isinstance(type_, MemRefType) and type_.shape is not None and not type_.layout
        return is_dense and self._aliases.exposure.get(argument) != Exposure.ESCAPED


def _shelf(type_: object, formulas: tuple[Term, ...]) -> Hashable:
    assert isinstance(type_, MemRefType)
    return (type_, formulas) if formulas else (type_.element, type_.space)
