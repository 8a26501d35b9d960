"""Where each allocation is freed: after the last use of its owner, and of all that borrow it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from insitu.analysis.memory import ops
from insitu.analysis.memory.claims import NOT_OURS, Claim, Meeting, Scope
from insitu.analysis.memory.flow import FOREIGN, Exposure, Flow, successor_rows
from insitu.analysis.memory.layout import Layout
from insitu.analysis.memory.liveness import Liveness
from insitu.analysis.memory.ops import is_buffer
from insitu.ir.call_graph import CallGraph
from insitu.ir.program import Block, Op, Region, Value
from insitu.rules.schedule import Point, Release


@dataclass(slots=True)
class Settlement:
    """What one block frees, and between which steps each root that may own something holds it."""

    releases: list[tuple[Point, Release]] = field(default_factory=list)
    holdings: list[tuple[Value, int, int]] = field(default_factory=list)


class Ownership:
    """Loops and recursion are gone through again until nothing new is learnt about them."""

    def __init__(
        self, graph: CallGraph, flows: Mapping[Op, Flow], owned: Collection[Op], layout: Layout
    ) -> None:
        self.graph, self.owned, self.layout = graph, owned, layout
        self.returns: dict[Op, Meeting] = {}
        self.functions: dict[Op, FunctionOwnership] = {}
        for group in graph.groups:
            defined = [function for function in group if function in flows]
            for function in defined:
                calls = [op for op, _ in graph.sites[function] if op.name == "func.call"]
                self.returns[function] = Meeting(ops.exits(function.regions[0]), calls)
                self.functions[function] = FunctionOwnership(self, flows[function])
            recursive = graph.is_recursive(group)
            if recursive:
                self._assume_results(defined, flows)
            known = -1
            while known != (known := sum(self.returns[f].changes for f in defined)):
                for function in defined:
                    self.functions[function].settle()
                if not recursive:
                    break

    def _assume_results(self, group: list[Op], flows: Mapping[Op, Flow]) -> None:
        """A first guess for recursive calls. A wrong one costs a flag and no more."""
        steps = [op for function in group for op in flows[function].steps]
        callees = {self.graph.callee.get(op) for op in steps if op.name == "func.call"}
        fresh = any(op.name in ops.ALLOCATIONS for op in steps) or not callees <= set(group)
        for function in group:
            arguments = function.body.arguments
            for position, sources in enumerate(flows[function].summary().sources):
                lenders = [arguments[source] for source in sources]
                owns = fresh and not lenders
                self.returns[function].note(position, owns, () if owns else [*lenders, FOREIGN])


class FunctionOwnership:
    def __init__(self, whole: Ownership, flow: Flow) -> None:
        self.settlements: dict[Block, Settlement] = {}
        self.meetings: dict[tuple[Op | Block, int], Meeting] = {}
        self._whole, self._flow, self._layout = whole, flow, whole.layout
        self._liveness = Liveness(flow, whole.layout)
        self._claims = {a: Claim({a: False}) for a in flow.function.body.arguments if is_buffer(a)}

    def settle(self) -> None:
        function = self._flow.function
        self._region(function.regions[0], [], self._whole.returns[function], None)

    def _region(
        self,
        region: Region,
        claims: list[Claim],
        exit_: Meeting | None,
        arrival: Sequence[Value] | None,
    ) -> None:
        """`arrival` is the row of values that the region's exits send to, if it is known here."""
        edges = self._edges(region) if len(region) > 1 else {}
        known = -1
        while known != (known := sum(meeting.changes for meeting in edges.values())):
            for block in self._flow.blocks(region):
                if not block.ops:
                    continue
                entering = claims
                if block is not region[0]:
                    row = [*self._liveness.live_in(region, block), *block.arguments]
                    entering = self._receive(edges[block], block, row)
                end = block.terminator
                targets = list(successor_rows(end, region)) if end.successors else []
                kept = [v for target, _ in targets for v in self._liveness.live_in(region, target)]
                left = self._block(block, entering, kept)
                releases = self.settlements[block].releases
                for position, (target, passed) in enumerate(targets):
                    live = list(self._liveness.live_in(region, target))
                    row = [*live, *self._merging(passed, target.arguments)]
                    releases += self._send(edges[target], (end, position), row, left)
                if exit_ and end.name in ops.EXITS:
                    sent = end.operands[end.name == "scf.condition" :]
                    row = self._merging(sent, arrival) if arrival is not None else list(sent)
                    releases += self._send(exit_, end, row, left)
                elif not targets:
                    releases += self._free(left, end)

    def _edges(self, region: Region) -> dict[Block, Meeting]:
        if (region[1], -1) not in self.meetings:
            self.meetings.update({(block, -1): Meeting([], [block]) for block in region[1:]})
            for block in region:
                for position, target in enumerate(block.terminator.successors):
                    self.meetings[region[target], -1].sent[block.terminator, position] = []
        return {block: self.meetings[block, -1] for block in region[1:]}

    def _block(self, block: Block, entering: list[Claim], kept: list[Value]) -> dict[Claim, int]:
        """Settle the claims that end within the block, and give those that reach its end."""
        flow, last = self._flow, len(block.ops) - 1
        settlement = self.settlements[block] = Settlement()
        uses = self._liveness.last_uses(block)
        uses = {**uses, **dict.fromkeys(kept, last)} if kept else uses
        scope, since = Scope(), dict[Claim, int]()

        def add(claims: Iterable[Claim], time: int, step: int) -> None:
            for claim in claims:
                self._claims.update(dict.fromkeys(claim.owns, claim))
                scope.add(claim, max(time, *(uses.get(root, time) for root in claim.owns)))
                since[claim] = step

        def close(claims: Iterable[Claim], step: int) -> None:
            for claim in claims:
                owners = [root for root, owns in claim.owns.items() if owns is not False]
                settlement.holdings += [(root, since[claim], step) for root in owners]

        first = flow.start[block.ops[0]]
        turns = self._layout.turns.get(block, {})
        add([*entering, *(self._borrower(*turn) for turn in turns.items())], -1, first)
        settlement.releases += self._free(scope.expire(-1), block.ops[0])
        for time, op in enumerate(block.ops):
            step = flow.start[op]
            for storage in self._layout.storages.get(op, ()):
                add(self._fresh(storage.buffer, ours=True), time, step)
            moved: Collection[Claim] = ()
            if op.regions and (op.results or op not in flow.plain):
                moved = self._moving(op, scope.ending(time)) if time < last else {}
                add(self._nested(op, moved, settlement, time == last), time, flow.end(op) + 1)
            elif time < last and op not in self._layout.dropped and any(map(is_buffer, op.results)):
                add(self._results(op), time, step + (op.name == "func.call"))
            if time < last and (ended := scope.expire(time)):
                freed = [claim for claim in ended if claim not in moved]
                settlement.releases += self._free(freed, block.ops[time + 1])
                close(freed, flow.end(op))
                close(moved, step)
        close(scope.users, flow.end(block.terminator))
        return scope.users

    def _results(self, op: Op) -> list[Claim]:
        if op.name in ops.ALLOCATIONS:
            return self._fresh(op.result, ours=op in self._whole.owned)
        if op.name in ops.VIEWS or not any(self._is_root(value) for value in op.results):
            return []
        callee = self._whole.graph.callee.get(op) if op.name == "func.call" else None
        if callee is not None and callee in self._whole.returns:
            return self._returned(op, callee)
        lenders = list(filter(is_buffer, op.operands))
        lenders += [] if op.name == "arith.select" else [FOREIGN]
        return [self._borrower(value, lenders) for value in op.results if self._is_root(value)]

    def _fresh(self, buffer: Value, *, ours: bool) -> list[Claim]:
        # Unlike a tensor's buffer, the program's own may be meant for an external function to keep.
        limit = Exposure.ESCAPED if ours else Exposure.LENT
        return [Claim({buffer: True})] if self._flow.exposure.get(buffer, 0) < limit else []

    def _returned(self, call: Op, callee: Op) -> list[Claim]:
        operands = dict(zip(callee.body.arguments, call.operands, strict=True))
        row = [value if self._is_root(value) else None for value in call.results]
        claims = []
        for owns, names in self._whole.returns[callee].receive(call, row):
            lenders = [operands.get(name, FOREIGN) for name in names]
            if any(self._flow.exposure.get(root) == Exposure.ESCAPED for root in owns):
                owns, lenders = dict.fromkeys(owns, False), [*lenders, FOREIGN]
            claims.append(Claim(owns, self._lenders(lenders)))
        return claims

    def _moving(self, op: Op, ending: list[Claim]) -> dict[Claim, None]:
        """Those of the claims that end at a loop or branch which it takes over, lenders first."""
        if not ending:
            return {}
        staying: Collection[Value] = ()
        if op.name in ops.LOOPS:
            staying = self._liveness.captured(op)
        elif op.name not in ops.BRANCHES or any(len(region) != 1 for region in op.regions):
            return {}
        needed, moving = set[Claim](), []
        for claim in ending:
            # The views of an arena have addresses of their own, which no release may compare.
            if claim in needed or any(r in staying or r in self._layout.arenas for r in claim.owns):
                needed.update(claim.lenders)
            else:
                moving.append(claim)
        return dict.fromkeys(reversed(moving))

    def _nested(
        self, op: Op, moved: Collection[Claim], settlement: Settlement, is_last: bool
    ) -> list[Claim]:
        if is_last or not (op.name in ops.LOOPS or op.name in ops.BRANCHES):
            for region in () if op in self._flow.plain else op.regions:
                self._region(region, [], None, None)
            return []
        junctions = ops.junctions(op)
        for number, junction in enumerate(junctions):
            if (op, number) not in self.meetings:
                senders, receivers = dict(junction.senders), dict(junction.receivers)
                self.meetings[op, number] = Meeting(senders, receivers)
        meetings = [self.meetings[op, number] for number in range(len(junctions))]
        if op.name in ops.BRANCHES:
            for region in op.regions:
                self._region(region, list(moved), meetings[0], op.results)
        else:
            rows = [junction.receivers[0][1] for junction in junctions]
            inits = self._merging(junctions[0].senders[0][1], rows[0])
            settlement.releases += self._send(meetings[0], op, inits, moved)
            known = -1
            while known != (known := meetings[0].changes):
                for number, region in enumerate(op.regions):
                    claims = self._receive(meetings[number], region[0], rows[number])
                    following = (number + 1) % len(meetings)
                    self._region(region, claims, meetings[following], rows[following])
        results = self._receive(meetings[-1], op, op.results)
        # An earlier round may have noted a lender that has since been taken over.
        return [Claim(c.owns, tuple([x for x in c.lenders if x not in moved])) for c in results]

    def _merging(self, sent: Sequence[Value], arrival: Sequence[Value]) -> list[Value]:
        """The row without the values that arrive as mere views of what is already there."""
        pairs = zip(sent, arrival, strict=True)
        return [value if self._is_root(target) else FOREIGN for value, target in pairs]

    def _send(
        self, meeting: Meeting, point: Point, row: Sequence[Value], settled: Collection[Claim]
    ) -> list[tuple[Point, Release]]:
        roots = map(self._liveness.root, row)
        claimed = [(root, self._claims.get(root, NOT_OURS)) for root in roots]
        return [(point, release) for release in meeting.send(point, claimed, settled)]

    def _receive(self, meeting: Meeting, receiver: Op | Block, row: Sequence[Value]) -> list[Claim]:
        roots = [value if self._is_root(value) else None for value in row]
        return [
            Claim(owns, self._lenders(names)) for owns, names in meeting.receive(receiver, roots)
        ]

    def _borrower(self, value: Value, lenders: Iterable[Value]) -> Claim:
        return Claim({value: False}, self._lenders(lenders))

    def _lenders(self, values: Iterable[Value]) -> tuple[Claim, ...]:
        roots = map(self._liveness.root, values)
        return tuple(dict.fromkeys(self._claims.get(root, NOT_OURS) for root in roots))

    def _is_root(self, value: Value) -> bool:
        return is_buffer(value) and self._flow.root(value) is value

    @staticmethod
    def _free(claims: Iterable[Claim], point: Point) -> list[tuple[Point, Release]]:
        owners = (pair for claim in claims for pair in claim.owns.items())
        return [(point, Release(root, owns)) for root, owns in owners if owns is not False]
