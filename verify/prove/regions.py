"""Regions and their blocks. A cycle of blocks is a loop that carries its entries' arguments."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from insitu.ir import INDEX, Block, MemRefType, Op, Region, TensorType, Type, Value
from insitu.ir.dense import to_array
from insitu.verify.faults import Stop, Undecided
from insitu.verify.prove.choices import both, equal, negated, truth
from insitu.verify.prove.flow import Edge, Passage, meet, resume, selected
from insitu.verify.prove.invariants import follow
from insitu.verify.prove.loops import Cycle, describe
from insitu.verify.prove.marks import match_attributes, match_terminator
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.record import Loop
from insitu.verify.prove.run import Run, Val
from insitu.verify.prove.tensors import filled
from insitu.verify.prove.terms import Term

_EXITS = ("yield", "return", "condition", "in_parallel", "reduce")
_OUT = -1  # where the terminators that leave a region lead


def run_cycle(run: Run, cycle: Cycle) -> dict[Hashable, Edge]:
    return describe(run, cycle) if run.is_source else follow(run, cycle)


def captured(run: Run, ops: Iterable[Op]) -> list[Memref]:
    if (key := tuple(ops)) not in run.captures:
        run.captures[key] = _from_outside(key)
    return [found for x in run.captures[key] if isinstance(found := run.values.get(x), Memref)]


def _from_outside(ops: Iterable[Op]) -> list[Value]:
    inner = [each for op in ops for each in op.walk()]
    own = {value for op in inner for value in op.results}
    own.update(
        x for op in inner for region in op.regions for block in region for x in block.arguments
    )
    return list(dict.fromkeys(value for op in inner for value in op.operands if value not in own))


def run_region(run: Run, region: Region, arguments: Sequence[Val] = ()) -> list[Any]:
    """The operands of the terminator that leaves it."""
    if len(region) == 1 and region[0].terminator.name.endswith(_EXITS):
        return _run_block(run, region[0], arguments)
    flow = _Flow(run, region)
    flow.arriving[0] = [Edge(run.state, list(arguments))]
    flow.visit(set(range(len(region))), [0])
    return resume(run, meet(flow.arriving.get(_OUT, [])))


def _run_block(run: Run, block: Block, arguments: Sequence[Val]) -> list[Any]:
    run.values.update(zip(block.arguments, arguments, strict=True))
    for op in block.ops[:-1]:
        match_attributes(run, op)
        run.execute(op)
        if run.state.guard == 0:
            return []
    match_terminator(run, block.terminator)
    return [run.values[value] for value in block.terminator.operands]


@dataclass
class _Flow:
    run: Run
    region: Region
    heads: Sequence[int] = ()  # of the cycle whose trip this is: edges to them end the trip
    arriving: dict[int, list[Edge]] = field(default_factory=dict)

    def visit(self, blocks: set[int], starts: Sequence[int]) -> None:
        """Run these blocks, each after all that lead to it."""
        pending = {block: self.arriving.pop(block, []) for block in starts}
        for members in self._components(blocks, starts):
            entering = {
                b: pending.get(b, []) if b in starts else self.arriving.pop(b, []) for b in members
            }
            edges = {block: edge for block in members if (edge := meet(entering[block]))}
            if not edges:
                continue
            if len(members) == 1 and members[0] not in self._successors(members[0], blocks):
                self._pass_through(members[0], edges[members[0]])
            else:
                self._cycle(members, edges, blocks)

    def _successors(self, block: int, blocks: set[int]) -> list[int]:
        following = self.region[block].terminator.successors
        return [other for other in following if other in blocks and other not in self.heads]

    def _components(self, blocks: set[int], starts: Sequence[int]) -> list[list[int]]:
        """The strongly connected components, sources first, by Kosaraju's two searches."""
        finished, seen, before = list[int](), set[int](), dict[int, list[int]]()
        path = [(-1, iter(starts))]
        while path:
            block, rest = path[-1]
            if (other := next(rest, None)) is None:
                finished.append(path.pop()[0])
                continue
            before.setdefault(other, []).append(block)
            if other not in seen:
                seen.add(other)
                path.append((other, reversed(self._successors(other, blocks))))
        found = []
        for block in reversed(finished):
            if block in seen:
                members = [block]
                seen.remove(block)
                for member in members:
                    members += (new := [x for x in dict.fromkeys(before[member]) if x in seen])
                    seen.difference_update(new)
                found.append(sorted(members))
        return found

    def _pass_through(self, position: int, edge: Edge) -> None:
        run, block = self.run, self.region[position]
        operands = _run_block(run, block, resume(run, edge))
        if run.state.guard == 0:
            return
        outer, run.op = run.op, block.terminator
        try:
            left: Term = 1
            for when, target, values in _ways_out(run, block.terminator, operands):
                state, left = run.state.fork(both(left, when)), both(left, negated(when))
                self.arriving.setdefault(target, []).append(Edge(state, values))
        except Stop as stop:
            raise stop.at(run.op.location) from None
        finally:
            run.op = outer

    def _cycle(self, members: list[int], edges: dict[int, Edge], blocks: set[int]) -> None:
        run, region = self.run, self.region
        outside = [region[b].terminator for b in blocks if b not in members]
        heads = [b for b in members if b in edges or any(b in op.successors for op in outside)]
        heads = heads if len(edges) > 1 else list(edges)
        types = [INDEX] * (len(heads) > 1) + [x.type for b in heads for x in region[b].arguments]
        kept = _used_outside(region, members)

        def packed(arriving: dict[int, Edge]) -> Edge | None:
            """Several entries share one list of values, behind a number that tells them apart."""
            rows = []
            for at, edge in ((at, arriving[b]) for at, b in enumerate(heads) if b in arriving):
                values: list[Any] = [at] * (len(heads) > 1)
                for b in heads:
                    absent = [_absent(run, x.type) for x in region[b].arguments]
                    values += edge.values if b == heads[at] else absent
                rows.append(Edge(edge.state, values))
            return meet(rows)

        def trip(loop: Loop, values: list[Any]) -> Passage:
            flow, start = _Flow(run, region, heads), int(len(heads) > 1)
            left: Term = 1
            for at, head in enumerate(heads):
                when = left if head == heads[-1] else both(left, equal(values[0], at))
                count, left = len(region[head].arguments), both(left, negated(when))
                flow.arriving[head] = [Edge(run.state.fork(when), values[start : start + count])]
                start += count
            for value in kept:
                run.values.pop(value, None)
            flow.visit(set(members), heads)
            met = {b: edge for b, each in flow.arriving.items() if (edge := meet(each))}
            later = [run.values.get(value) for value in kept]
            exits: dict[Hashable, Edge] = {
                b: Edge(x.state, [*x.values, *later]) for b, x in met.items() if b not in heads
            }
            return Passage(packed(met), exits)

        inits = resume(run, packed(edges))
        ops = [op for block in members for op in region[block].ops]
        own = {x for block in members for x in region[block].arguments}
        for value in own:
            run.values.pop(value, None)
        kind = "entries" if len(heads) > 1 else "blocks"
        outer, run.op = run.op, region[heads[0]].terminator
        try:
            exits = run_cycle(
                run, Cycle(kind, region[heads[0]], (), inits, types, trip, captured(run, ops))
            )
        except Stop as stop:
            raise stop.at(run.op.location) from None
        finally:
            run.op = outer
        last: list[Any] = [None] * len(kept)
        for target, edge in exits.items():
            assert isinstance(target, int)
            count = len(edge.values) - len(kept)
            self.arriving.setdefault(target, []).append(Edge(edge.state, edge.values[:count]))
            pairs = zip(edge.values[count:], last, strict=True)
            last = [selected(edge.state.guard, *pair) for pair in pairs]
        run.values.update(zip(kept, last, strict=True))


def _used_outside(region: Region, members: Sequence[int]) -> list[Value]:
    blocks = [region[at] for at in members]
    own = [x for b in blocks for x in (*b.arguments, *(r for op in b.ops for r in op.results))]
    others = (op for at, block in enumerate(region) if at not in members for op in block.ops)
    used = {value for op in others for inner in op.walk() for value in inner.operands}
    return [value for value in own if value in used]


def _absent(run: Run, type_: Type) -> Val:
    if isinstance(type_, TensorType) and run.is_source:
        return filled(tuple(size or 0 for size in type_.shape or ()), 0)
    return Memref(()) if isinstance(type_, TensorType | MemRefType) else 0


def _ways_out(run: Run, op: Op, operands: list[Any]) -> list[tuple[Term, int, list[Any]]]:
    """The first whose condition holds is taken."""
    if op.name == "cf.br":
        return [(1, op.successors[0], operands)]
    if op.name == "cf.cond_br":
        end, taken = 1 + op.get("operandSegmentSizes")[1], truth(run.control(operands[0]))
        return [(taken, op.successors[0], operands[1:end]), (1, op.successors[1], operands[end:])]
    if op.name == "cf.switch":
        listed = to_array(op.attributes["case_values"]) if "case_values" in op.attributes else None
        flag, start = run.control(operands[0]), 1 + op.get("operandSegmentSizes")[1]
        ways, default = [], operands[1:start]
        numbers = [] if listed is None else listed.tolist()
        for number, target, count in zip(
            numbers, op.successors[1:], op.get("case_operand_segments"), strict=True
        ):
            ways.append((equal(flag, int(number)), target, operands[start : start + count]))
            start += count
        return [*ways, (1, op.successors[0], default)]
    if op.name.endswith(_EXITS) and not op.successors:
        return [(1, _OUT, operands)]
    if op.name.endswith(".unreachable"):
        run.expect(0, "this is never reached")
        return []
    raise Undecided(f"the prover does not know '{op.name}'")
