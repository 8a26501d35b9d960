"""A program's own ops and values as facts for the dominance and liveness of spec.lp."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import pairwise

from clingo import Symbol

from insitu.ir import Block, Location, Op, Region, Value
from insitu.ir.program import is_function
from insitu.rules.query.source import Source

_POINTS = {"before": "before", "after": "after", "u": "use in"}


class ControlFacts:
    """An op uses its operands at `before(N)`, and has defined its results at `after(N)`."""

    def __init__(self, source: Source) -> None:
        self._source, self._scopes = source, source.graph.scopes
        self._module = source.graph.program.module
        self.ops = list(self._module.walk())
        self.values = list(source.values)
        self._op_numbers = {op: number for number, op in enumerate(self.ops)}
        self._value_numbers = {value: number for number, value in enumerate(self.values)}
        self._parents: dict[Op | Value, Op] = {}
        self._users: dict[Value, list[Op]] = {}
        self._blocks: dict[Block, int] = {}
        for op in self.ops:
            self._parents.update(dict.fromkeys(op.results, op))
            for value in op.operands:
                self._users.setdefault(value, []).append(op)
            for block in (block for region in op.regions for block in region):
                self._blocks[block] = len(self._blocks)
                self._parents.update(dict.fromkeys([*block.arguments, *block.ops], op))

    def ops_near(self, value: Value) -> list[Op]:
        """Those of its function, but for the ops of regions that hold no tensor."""
        op = self._parents[value]
        while not is_function(op) and op in self._parents:
            op = self._parents[op]
        blocks = (block for inner in op.walk() for region in inner.regions for block in region)
        return [inner for block in blocks if block in self._scopes for inner in block.ops]

    def of(self, values: Collection[Value], ops: Collection[Op] = ()) -> list[str]:
        """For some values, and their uses among some ops. Other ops are passed over."""
        kept: set[Op] = set()
        users = [op for value in values if ops for op in self._users.get(value, ())]
        for op in (*map(self._parents.__getitem__, values), *ops, *users):
            while op not in kept:
                kept.add(op)
                op = self._parents.get(op, op)
        lines = ["entry(before(0)).", *self._op(self._module, kept, set(values))]
        for value in values if ops else ():
            term = f"t({self._value_numbers[value]})"
            for op in self._users.get(value, ()):
                number = self._op_numbers[op]
                lines.append(f"uses(u({number},{term}),before({number}),{term}).")
        return lines

    def _op(self, op: Op, kept: set[Op], values: set[Value]) -> Iterator[str]:
        number = self._op_numbers[op]
        yield f"next(before({number}),after({number}))."
        yield from self._defines(f"after({number})", op.results, values)
        scopes = [self._scopes.get(region[0]) for region in op.regions if region]
        repeats = any(scope and scope.loop for scope in scopes)
        starts = [f"start({self._blocks[region[0]]})" for region in op.regions if region]
        for region in op.regions if op in kept else ():
            exits = [f"after({number})", *starts * repeats]
            yield from self._region(region, exits, kept, values)
        yield from (f"next(before({number}),{start})." for start in starts if op in kept)

    def _region(
        self, region: Region, exits: list[str], kept: set[Op], values: set[Value]
    ) -> Iterator[str]:
        for block in region:
            points = [start := f"start({self._blocks[block]})"]
            yield from self._defines(start, block.arguments, values)
            for op in filter(kept.__contains__, block.ops):
                points += f"before({self._op_numbers[op]})", f"after({self._op_numbers[op]})"
                yield from self._op(op, kept, values)
            yield from (f"next({a},{b})." for a, b in [*pairwise(points)][::2])
            following = block.terminator.successors if block.ops else ()
            targets = [f"start({self._blocks[region[position]]})" for position in following]
            yield from (f"next({points[-1]},{target})." for target in targets or exits)

    def _defines(self, point: str, defined: Collection[Value], values: set[Value]) -> Iterator[str]:
        numbers = (self._value_numbers[value] for value in defined if value in values)
        return (f"defines({point},t({number}))." for number in numbers)

    def words(self, term: Symbol) -> tuple[str, Location | None]:
        if not str(term).endswith(")"):
            return str(term), None
        number, listing = term.arguments[0].number, self._source.listing
        if term.name == "t":
            named = self._source.values[self.values[number]]
            return named.name, Location(listing.file, named.line, named.column)
        if term.name == "start":
            block = list(self._blocks)[number]
            place = listing.place(block.ops[0].location) if block.ops else None
            return f"<the block of line {place.line}>" if place else "<an empty block>", place
        place = listing.place(self.ops[number].location)
        return f"<{_POINTS[term.name]} line {place.line}>", place
