"""The part of a buffer program that decides what is allocated and freed: a backward slice."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from insitu.analysis.buffers import ops
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.trips import comparison
from insitu.ir.dominance import ControlFlow
from insitu.ir.indices import Indices, Term, counters, unknowns
from insitu.ir.program import Block, Op, Value
from insitu.ir.types import I1

SAME_ALLOCATION = frozenset({*ops.VIEWS, "memref.extract_aligned_pointer_as_index"})
_EVENTS = frozenset({*ops.ALLOCATIONS, "memref.dealloc", "func.call"})
_FOLLOWED = frozenset(f"arith.{name}" for name in ("andi", "ori", "xori", "select", "cmpi"))


class Slice:
    """Add callees before their callers. Regions that hold a `watched` op are kept too."""

    def __init__(self, frequencies: Frequencies, indices: Indices, watched: Collection[Op]) -> None:
        self._frequencies, self._indices, self._watched = frequencies, indices, watched
        self.needed: set[Value] = set()
        self.ops: dict[Block, list[Op]] = {}  # with the terminator only if its regions matter
        self.captured: dict[Op, list[Value]] = {}  # what an op's regions need from outside
        self.control: dict[Block, ControlFlow] = {}  # of each region of several blocks, by entry
        self.sizes: dict[Op, int] = {}  # of each function and kept op with regions, in kept ops
        self._varying: set[Value] = set()

    def add(self, function: Op) -> None:
        self._regions(function, repeats=False)

    def is_condition(self, flag: Value) -> bool:
        """True if something depends on it, and it has one value in a call of its function."""
        return flag in self.needed and flag not in self._varying

    def _regions(self, op: Op, *, repeats: bool) -> dict[Value, None]:
        """Gives the values from outside that the regions need."""
        needs: dict[Value, None] = {}
        for region in op.regions:
            blocks: Sequence[Block] = region
            cyclic: set[Block] = set()
            if len(region) > 1:
                control = self.control[region[0]] = ControlFlow(region)
                blocks = [region[position] for position in control.order]
                cyclic = {region[n] for members in control.cycles().values() for n in members}
            for block in reversed(blocks):
                self._block(block, needs, repeats=repeats or block in cyclic)
        blocks = [block for region in op.regions for block in region]
        self.sizes[op] = 1 + sum(len(self.ops.get(block, ())) for block in blocks)
        return needs

    def _block(self, block: Block, needs: dict[Value, None], *, repeats: bool) -> None:
        kept = []
        for op in reversed(block.ops):
            is_wanted = op.name in _EVENTS or not needs.keys().isdisjoint(op.results)
            only_ends = op is block.ops[-1] and not (op.regions and self._has_events(op))
            if only_ends:
                found = self._inputs(op, filter(_is_followed, op.operands))
            elif op.regions and (is_wanted or self._has_events(op)):
                loops = op.name in ops.LOOPS or bool(counters(op))
                self.captured[op] = list(self._regions(op, repeats=repeats or loops))
                found = [*self.captured[op], *self._inputs(op, filter(_is_followed, op.operands))]
            elif is_wanted:
                found = self._inputs(op, self._operands(op))
            else:
                continue
            if not only_ends:
                kept.append(op)
            self._define(op.results, needs, repeats)
            needs.update(dict.fromkeys(found))
            self.needed.update(found)
        self._define(block.arguments, needs, repeats)
        self.ops[block] = kept[::-1]

    def _has_events(self, op: Op) -> bool:
        return any(inner.name in _EVENTS or inner in self._watched for inner in op.walk())

    def _define(self, values: Sequence[Value], needs: dict[Value, None], repeats: bool) -> None:
        for value in values:
            needs.pop(value, None)
        if repeats:
            self._varying.update(values)

    def _operands(self, op: Op) -> Sequence[Value]:
        if op.name in SAME_ALLOCATION or op.name == "memref.dealloc":
            return op.operands[:1]
        if op.name == "func.call":
            callee = self._frequencies.call_graph.callee.get(op)
            if callee not in self.sizes:
                return ()
            pairs = zip(op.operands, callee.body.arguments, strict=True)
            return [value for value, parameter in pairs if parameter in self.needed]
        return op.operands if op.name in _FOLLOWED else ()

    def _inputs(self, op: Op, operands: Iterable[Value]) -> list[Value]:
        """The operands, and the unknowns in the formulas that running the op evaluates."""
        found = list(operands)
        terms: list[Term] = []
        if op.name in ops.ALLOCATIONS:
            terms += self._frequencies.extents.byte_factors(op.result)
        elif op.name == "scf.index_switch":
            terms += op.operands
        elif op.name == "func.call":
            terms += [value for value in found if not _is_followed(value)]
        elif op.name == "arith.cmpi":
            terms.append(comparison(op.result, self._indices) or 0)
        elif op.regions:
            terms += [bound for c in counters(op) for bound in (c.start, c.stop, c.step)]
        return found + [value for term in terms for value in unknowns(self.formula(term))]

    def formula(self, term: Term) -> Term:
        return self._frequencies.extents.resolve(self._indices.expand(term))


def _is_followed(value: Value) -> bool:
    return ops.is_buffer(value) or value.type == I1
