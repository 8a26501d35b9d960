"""Liveness and dominance of a program's own values, as spec.lp defines them, from any one end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from insitu.ir import Block, MemRefType, Op, Region, Value
from insitu.ir.dominance import ControlFlow
from insitu.ir.program import is_function
from insitu.rules.model.contents import closure
from insitu.rules.query.source import Source

Point = Block | tuple[Op, bool]  # the start of a block, or the moment before or after an op
_RUN_ONCE = ("scf.if", "scf.index_switch", "scf.execute_region", "affine.if", "memref.alloca_scope")


class Liveness:
    """An op uses its operands before it runs, and has defined its results after."""

    def __init__(self, source: Source) -> None:
        self._source, self._scopes = source, source.graph.scopes
        self.successors: defaultdict[Point, list[Point]] = defaultdict(list)
        self._predecessors: defaultdict[Point, list[Point]] = defaultdict(list)
        self.definitions: dict[Value, Point] = {}
        self.users: defaultdict[Value, list[Op]] = defaultdict(list)
        self.lines: dict[Op, int] = {}  # of the ops of each block that holds a tensor or a memref
        self.ops_at: defaultdict[int, list[Op]] = defaultdict(list)
        self._ranges: dict[Value, dict[Point, Op]] = {}
        for op in source.graph.program.ops:
            self._add(op)

    def _add(self, op: Op) -> None:
        self._edge((op, False), (op, True))
        self._define(op.results, (op, True))
        for value in filter(self._source.has_storage, op.operands):
            self.users[value].append(op)
        starts: list[Point] = [region[0] for region in op.regions if region]
        is_entered = not is_function(op) and op.name != "builtin.module"
        exits = [(op, True), *(starts if self._repeats(op) else ())] if is_entered else []
        for start in starts if is_entered else ():
            self._edge((op, False), start)
        for region in op.regions:
            for block in region:
                self._add_block(block, region, exits)

    def _add_block(self, block: Block, region: Region, exits: Sequence[Point]) -> None:
        self._define(block.arguments, block)
        last: Point = block
        for op in block.ops:
            self._edge(last, (op, False))
            last = op, True
        following = [region[at] for at in block.terminator.successors] if block.ops else []
        for target in following or exits:
            self._edge(last, target)
        values = (value for op in block.ops for value in (*op.operands, *op.results))
        if block in self._scopes or any(isinstance(value.type, MemRefType) for value in values):
            for op in block.ops:
                self.lines[op] = self._source.line(op)
                self.ops_at[self.lines[op]].append(op)

    def _repeats(self, op: Op) -> bool:
        scopes = [self._scopes.get(region[0]) for region in op.regions if region]
        if any(scopes):
            return any(scope and scope.loop for scope in scopes)
        return op.name not in _RUN_ONCE

    def _edge(self, here: Point, there: Point) -> None:
        self.successors[here].append(there)
        self._predecessors[there].append(here)

    def _define(self, values: Sequence[Value], point: Point) -> None:
        self.definitions.update(dict.fromkeys(filter(self._source.has_storage, values), point))

    def range_of(self, value: Value) -> dict[Point, Op]:
        """The points at which a value is live, each with a user that lies ahead."""
        if value not in self._ranges:
            found: dict[Point, Op] = {(op, False): op for op in self.users.get(value, ())}
            pending, definition = list(found), self.definitions.get(value)
            while pending:
                point = pending.pop()
                for earlier in self._predecessors[point] if point != definition else ():
                    if earlier not in found:
                        found[earlier] = found[point]
                        pending.append(earlier)
            self._ranges[value] = found
        return self._ranges[value]

    def ops_within(self, value: Value) -> Iterator[tuple[Op, Op]]:
        """The ops after which a value is live, each with a user that lies ahead."""
        for point, user in self.range_of(value).items():
            if isinstance(point, tuple) and point[1] and point[0] in self.lines:
                yield point[0], user

    def live_after(self, op: Op) -> Iterator[Value]:
        here: Point = op, True
        ahead = closure(self.successors[here], self.successors.__getitem__)
        behind = closure([here], self._predecessors.__getitem__) if here in ahead else set()
        users = (point[0] for point in ahead if isinstance(point, tuple) and not point[1])
        for value in {value for user in users for value in user.operands} & self.definitions.keys():
            # A definition dominates its uses. So only one that lies ahead can come between.
            definition = self.definitions[value]
            if definition not in ahead or (definition in behind and here in self.range_of(value)):
                yield value


class Dominators:
    """A tree of the places at which values are defined. Each function has a root of its own."""

    def __init__(self, source: Source) -> None:
        self._groups: list[Sequence[Value]] = []
        self._parents: list[int | None] = []
        self._children: defaultdict[int | None, list[int]] = defaultdict(list)
        self._places: dict[Value, int] = {}
        self._add(source.graph.program.module, None)

    def _add(self, op: Op, above: int | None) -> None:
        for region in filter(None, op.regions):
            flow, ends = ControlFlow(region), dict[int, int | None]()
            for position in flow.order:
                entry = None if is_function(op) else above
                last = ends[flow.dominator[position]] if position else entry
                last = self._define(region[position].arguments, last)
                for inner in region[position].ops:
                    self._add(inner, last)
                    last = self._define(inner.results, last)
                ends[position] = last

    def _define(self, values: Sequence[Value], above: int | None) -> int | None:
        if not values:
            return above
        place = len(self._groups)
        self._groups.append(values)
        self._parents.append(above)
        self._children[above].append(place)
        self._places.update(dict.fromkeys(values, place))
        return place

    @cached_property
    def _spans(self) -> dict[int, range]:
        """In an order in which all that a place dominates follows it at once."""
        sizes = [1] * len(self._groups)
        for place in reversed(range(len(sizes))):
            if (parent := self._parents[place]) is not None:
                sizes[parent] += sizes[place]
        spans: dict[int, range] = {}
        for above in (None, *range(len(sizes))):
            start = 0 if above is None else spans[above].start + 1
            for place in self._children.get(above, ()):
                spans[place] = range(start, start := start + sizes[place])
        return spans

    def dominates(self, value: Value, other: Value) -> bool:
        if value not in self._places or other not in self._places:
            return False
        one, two = self._spans[self._places[value]], self._spans[self._places[other]]
        return one != two and two.start in one

    def above(self, value: Value, *, immediately: bool = False) -> Iterator[Value]:
        place = self._places.get(value)
        while place is not None and (place := self._parents[place]) is not None:
            yield from self._groups[place]
            if immediately:
                return

    def below(self, value: Value) -> Iterator[Value]:
        first = self._children[self._places[value]] if value in self._places else []
        for place in closure(first, lambda each: self._children.get(each, ())):
            yield from self._groups[place]
