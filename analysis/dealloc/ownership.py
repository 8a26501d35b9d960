"""Where each allocation is freed: after the last use of its owner, and of all that borrow it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import Struct, field

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases, Exposure
from insitu.analysis.buffers.ops import FOREIGN, is_buffer, successor_rows
from insitu.analysis.dealloc.liveness import Liveness
from insitu.analysis.dealloc.owners import NOT_OURS, Join, OpenOwners, Owner, until_stable
from insitu.ir.call_graph import CallGraph
from insitu.ir.program import Block, Op, Region, Value
from insitu.rules.schedule import Point, Release, Schedule


class Settlement(Struct):
    """What one block frees, and between which steps each root that may own something holds it."""

    releases: list[tuple[Point, Release]] = field(default_factory=list)
    holdings: list[tuple[Value, int, int]] = field(default_factory=list)


class Ownership:
    """Loops and recursion are gone through again until nothing new is learnt about them."""

    def __init__(
        self,
        graph: CallGraph,
        aliases_in: Mapping[Op, Aliases],
        owned: Collection[Op],
        layout: Schedule,
    ) -> None:
        self.graph, self.owned, self.layout = graph, owned, layout
        self.returns: dict[Op, Join] = {}
        self.functions: dict[Op, FunctionOwnership] = {}
        for group in graph.groups:
            defined = [function for function in group if function in aliases_in]
            for function in defined:
                calls = [op for op, _ in graph.sites[function] if op.name == "func.call"]
                self.returns[function] = Join(ops.exits(function.regions[0]), calls)
                self.functions[function] = FunctionOwnership(self, aliases_in[function])
            recursive = graph.is_recursive(group)
            if recursive:
                self._assume_results(defined, aliases_in)
            for _ in until_stable([self.returns[function] for function in defined]):
                for function in defined:
                    self.functions[function].settle()
                if not recursive:
                    break

    def _assume_results(self, group: list[Op], aliases_in: Mapping[Op, Aliases]) -> None:
        """A first guess for recursive calls. A wrong one costs a flag and no more."""
        steps = [op for function in group for op in aliases_in[function].steps]
        callees = {self.graph.callee.get(op) for op in steps if op.name == "func.call"}
        fresh = any(op.name in ops.ALLOCATIONS for op in steps) or not callees <= set(group)
        for function in group:
            arguments = function.body.arguments
            for position, sources in enumerate(aliases_in[function].summary().sources):
                lenders = [arguments[source] for source in sources]
                owns = fresh and not lenders
                self.returns[function].note(position, owns, () if owns else [*lenders, FOREIGN])


class FunctionOwnership:
    def __init__(self, whole: Ownership, aliases: Aliases) -> None:
        self.settlements: dict[Block, Settlement] = {}
        self.joins: dict[tuple[Op | Block, int], Join] = {}
        # What nothing here frees since it escapes, each with the callee that gave it, if any.
        self.given_up: dict[Value, Op | None] = {}
        self._whole, self._aliases, self._layout = whole, aliases, whole.layout
        self._liveness = Liveness(aliases, whole.layout)
        self._owners = {
            a: Owner({a: False}) for a in aliases.function.body.arguments if is_buffer(a)
        }

    def settle(self) -> None:
        function = self._aliases.function
        self._region(function.regions[0], [], self._whole.returns[function], None)

    def _region(
        self,
        region: Region,
        owners: list[Owner],
        exit_: Join | None,
        arrival: Sequence[Value] | None,
    ) -> None:
        """`arrival` is the row of values that the region's exits send to, if it is known here."""
        edges = self._edges(region) if len(region) > 1 else {}
        for _ in until_stable(edges.values()):
            for block in self._aliases.blocks(region):
                if not block.ops:
                    continue
                entering = owners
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
                    row += self._aliases.returned.get(end, ())
                    releases += self._send(exit_, end, row, left)
                elif end.name == "scf.reduce" and end.regions:
                    # No free can follow a terminator, but its last region ends the iteration.
                    releases += self._free(left, end.regions[-1][0].terminator)
                elif not targets:
                    releases += self._free(left, end)

    def _edges(self, region: Region) -> dict[Block, Join]:
        if (region[1], -1) not in self.joins:
            self.joins.update({(block, -1): Join([], [block]) for block in region[1:]})
            for block in region:
                for position, target in enumerate(block.terminator.successors):
                    self.joins[region[target], -1].sent[block.terminator, position] = []
        return {block: self.joins[block, -1] for block in region[1:]}

    def _block(self, block: Block, entering: list[Owner], kept: list[Value]) -> dict[Owner, int]:
        """Settle the owners that end within the block, and give those that reach its end."""
        aliases, last = self._aliases, len(block.ops) - 1
        settlement = self.settlements[block] = Settlement()
        uses = self._liveness.last_uses(block)
        uses = {**uses, **dict.fromkeys(kept, last)} if kept else uses
        scope, since = OpenOwners(), dict[Owner, int]()

        def add(owners: Iterable[Owner], time: int, step: int) -> None:
            for owner in owners:
                self._owners.update(dict.fromkeys(owner.owns, owner))
                scope.add(owner, max(time, *(uses.get(root, time) for root in owner.owns)))
                since[owner] = step

        def close(owners: Iterable[Owner], step: int) -> None:
            for owner in owners:
                roots = [root for root, owns in owner.owns.items() if owns is not False]
                settlement.holdings += [(root, since[owner], step) for root in roots]

        first = aliases.start[block.ops[0]]
        turns = self._layout.turns.get(block, {})
        add([*entering, *(self._borrower(*turn) for turn in turns.items())], -1, first)
        settlement.releases += self._free(scope.expire(-1), block.ops[0])
        for time, op in enumerate(block.ops):
            step = aliases.start[op]
            for storage in self._layout.storages.get(op, ()):
                add(self._fresh(storage.buffer, ours=True), time, step)
            moved: Collection[Owner] = ()
            if op.regions and (op.results or op not in aliases.plain):
                moved = self._moving(op, scope.ending(time)) if time < last else {}
                add(self._nested(op, moved, settlement, time == last), time, aliases.end(op) + 1)
            elif time < last and op not in self._layout.dropped and any(map(is_buffer, op.results)):
                add(self._results(op), time, step + (op.name == "func.call"))
            if time < last and (ended := scope.expire(time)):
                freed = [owner for owner in ended if owner not in moved]
                settlement.releases += self._free(freed, block.ops[time + 1])
                close(freed, aliases.end(op))
                close(moved, step)
        close(scope.users, aliases.end(block.terminator))
        return scope.users

    def _results(self, op: Op) -> list[Owner]:
        if op.name in ops.ALLOCATIONS:
            return self._fresh(op.result, ours=op in self._whole.owned)
        if op.name in ops.VIEWS or not any(self._is_root(value) for value in op.results):
            return []
        callee = self._whole.graph.callee.get(op) if op.name == "func.call" else None
        if callee is not None and callee in self._whole.returns:
            return self._returned(op, callee)
        if op in self._whole.owned:  # a call of an external function that gives its results away
            results = filter(is_buffer, op.results)
            return [owner for result in results for owner in self._fresh(result, ours=True)]
        lenders = [*filter(is_buffer, op.operands), *self._aliases.held.get(op, ())]
        lenders += [] if op.name == "arith.select" else [FOREIGN]
        return [self._borrower(value, lenders) for value in op.results if self._is_root(value)]

    def _fresh(self, buffer: Value, *, ours: bool) -> list[Owner]:
        # Unlike a tensor's buffer, the program's own may be meant for an external function to keep.
        limit = Exposure.ESCAPED if ours else Exposure.LENT
        if self._aliases.exposure.get(buffer, 0) < limit:
            return [Owner({buffer: True})]
        if ours:
            self.given_up[buffer] = None
        return []

    def _returned(self, call: Op, callee: Op) -> list[Owner]:
        operands = dict(zip(callee.body.arguments, call.operands, strict=True))
        row = [value if self._is_root(value) else None for value in call.results]
        owners = []
        for owns, names in self._whole.returns[callee].receive(call, row):
            lenders = [operands.get(name, FOREIGN) for name in names]
            if any(self._aliases.exposure.get(root) == Exposure.ESCAPED for root in owns):
                self.given_up.update({root: callee for root in owns if owns[root] is not False})
                owns, lenders = dict.fromkeys(owns, False), [*lenders, FOREIGN]
            owners.append(Owner(owns, self._lenders(lenders)))
        return owners

    def _moving(self, op: Op, ending: list[Owner]) -> dict[Owner, None]:
        """Those of the owners that end at a loop or branch which it takes over, lenders first."""
        if not ending:
            return {}
        staying: Collection[Value] = ()
        if op.name in ops.LOOPS:
            staying = self._liveness.captured(op)
        elif op.name not in ops.BRANCHES or any(len(region) != 1 for region in op.regions):
            return {}
        needed, moving = set[Owner](), []
        for owner in ending:
            if owner in needed or any(root in staying for root in owner.owns):
                needed.update(owner.lenders)
            else:
                moving.append(owner)
        return dict.fromkeys(reversed(moving))

    def _nested(
        self, op: Op, moved: Collection[Owner], settlement: Settlement, is_last: bool
    ) -> list[Owner]:
        if is_last or not (op.name in ops.LOOPS or op.name in ops.BRANCHES):
            for region in () if op in self._aliases.plain else op.regions:
                self._region(region, [], None, None)
            return []
        junctions = ops.junctions(op)
        for number, junction in enumerate(junctions):
            if (op, number) not in self.joins:
                senders, receivers = dict(junction.senders), dict(junction.receivers)
                self.joins[op, number] = Join(senders, receivers)
        joins = [self.joins[op, number] for number in range(len(junctions))]
        if op.name in ops.BRANCHES:
            for region in op.regions:
                self._region(region, list(moved), joins[0], op.results)
        else:
            rows = [junction.receivers[0][1] for junction in junctions]
            inits = self._merging(junctions[0].senders[0][1], rows[0])
            settlement.releases += self._send(joins[0], op, inits, moved)
            for _ in until_stable(joins[:1]):
                for number, region in enumerate(op.regions):
                    owners = self._receive(joins[number], region[0], rows[number])
                    following = (number + 1) % len(joins)
                    self._region(region, owners, joins[following], rows[following])
        results = self._receive(joins[-1], op, op.results)
        # An earlier round may have noted a lender that has since been taken over.
        return [Owner(c.owns, tuple([x for x in c.lenders if x not in moved])) for c in results]

    def _merging(self, sent: Sequence[Value], arrival: Sequence[Value]) -> list[Value]:
        """The row without the values that arrive as mere views of what is already there."""
        pairs = zip(sent, arrival, strict=True)
        return [value if self._is_root(target) else FOREIGN for value, target in pairs]

    def _send(
        self, join: Join, point: Point, row: Sequence[Value], settled: Collection[Owner]
    ) -> list[tuple[Point, Release]]:
        roots = map(self._liveness.root, row)
        owned_by = [(root, self._owners.get(root, NOT_OURS)) for root in roots]
        return [(point, release) for release in join.send(point, owned_by, settled)]

    def _receive(self, join: Join, receiver: Op | Block, row: Sequence[Value]) -> list[Owner]:
        roots = [value if self._is_root(value) else None for value in row]
        return [Owner(owns, self._lenders(names)) for owns, names in join.receive(receiver, roots)]

    def _borrower(self, value: Value, lenders: Iterable[Value]) -> Owner:
        return Owner({value: False}, self._lenders(lenders))

    def _lenders(self, values: Iterable[Value]) -> tuple[Owner, ...]:
        roots = map(self._liveness.root, values)
        return tuple(dict.fromkeys(self._owners.get(root, NOT_OURS) for root in roots))

    def _is_root(self, value: Value) -> bool:
        return is_buffer(value) and self._aliases.root(value) is value

    @staticmethod
    def _free(owners: Iterable[Owner], point: Point) -> list[tuple[Point, Release]]:
        pairs = (pair for owner in owners for pair in owner.owns.items())
        return [(point, Release(root, owns)) for root, owns in pairs if owns is not False]
