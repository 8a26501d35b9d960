"""Puts the graph's tensors, points and uses into the names and lines of the source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import count
from typing import NamedTuple

from clingo import Symbol, SymbolType

from insitu.ir import Location, MemRefType, Op, Value
from insitu.ir.program import is_function
from insitu.rules.ground.timeline import Timeline
from insitu.rules.model.graph import Graph, Node, Point
from insitu.rules.model.naming import Names


class Named(NamedTuple):
    """An SSA value. Names repeat between functions and regions, so its line belongs to it."""

    line: int
    column: int
    name: str
    function: str


class Source:
    def __init__(self, graph: Graph, names: Names) -> None:
        self.graph, self.names, self.listing = graph, names, names.listing
        self.values = dict(self._named(names.written.module, ""))
        self.own_values: defaultdict[Node, list[Named]] = defaultdict(list)
        for value, node in graph.given.items():
            if value in self.values:
                self.own_values[node].append(self.values[value])
        self.numbers = dict(self._numbered())
        self.numbered = {number: value for value, number in self.numbers.items()}
        self.by_number = {number: self.values[value] for value, number in self.numbers.items()}

    def _numbered(self) -> Iterator[tuple[Value, int]]:
        """A value has its tensor's number. Memrefs and scalars come after all the tensors."""
        further, taken = count(len(self.graph.nodes) + 1), set()
        for value in self.values:
            node = self.graph.given.get(value)
            yield value, node.id if node and node not in taken else next(further)
            taken.add(node)

    def _named(self, op: Op, function: str) -> Iterator[tuple[Value, Named]]:
        places = [(value, op.location) for value in op.results]
        blocks = [block for region in op.regions for block in region]
        places += [(value, value.location) for block in blocks for value in block.arguments]
        function = op.get("sym_name") if is_function(op) else function
        for value, location in places:
            if name := self.listing.name(value):
                place = self.listing.place(location)
                yield value, Named(place.line, place.column, name, function)
        for inner in (inner for block in blocks for inner in block.ops):
            yield from self._named(inner, function)

    def stands_for(self, node: Node) -> list[Named]:
        """The value that a tensor is, or that a step within an op is made of, if it has a name."""
        if own := self.own_values.get(node):
            return own
        value = self.names.definition(node)[1]
        return [self.values[value]] if value in self.values else []

    def numbers_of(self, node: Node) -> list[int]:
        return [self._by_name[named][0] for named in self.stands_for(node)]

    def going_by(self, named: Named) -> list[int]:
        """A value's number, and those of the other tensors that stand for it."""
        return self._by_name.get(named, [])

    @cached_property
    def _by_name(self) -> dict[Named, list[int]]:
        found = {named: [number] for number, named in self.by_number.items()}
        for node in self.graph.nodes:
            for named in self.stands_for(node):
                if node.id != found[named][0]:
                    found[named].append(node.id)
        return found

    def node(self, number: Hashable) -> Node | None:
        nodes = self.graph.nodes
        return nodes[number - 1] if isinstance(number, int) and 1 <= number <= len(nodes) else None

    def has_storage(self, value: Value) -> bool:
        return value in self.graph.given or isinstance(value.type, MemRefType)

    def storage_number(self, number: int) -> int:
        """Of a value's tensor, which several values may be, or else of the value."""
        node = self.graph.given.get(self.numbered[number])
        return node.id if node else number

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.graph)

    def writer(self, node: Node, step: int) -> Op:
        return self._writers.get((node, self.timeline.points[step]), node.op)

    @cached_property
    def _writers(self) -> dict[tuple[Node, Point], Op]:
        return {(write.node, write.point): write.op for write in self.graph.writes}

    def line(self, op: Op) -> int:
        return self.listing.place(op.location).line

    def op_at(self, step: int) -> Op:
        return self._ops[min(max(step, 0), len(self._ops) - 1)]

    @cached_property
    def _ops(self) -> list[Op]:
        """For each step. One at which no op does anything belongs to the op before it."""
        graph = self.graph
        found = {x.point: x.op for items in (graph.nodes, graph.uses, graph.writes) for x in items}
        found.update((call.point, op) for op, call in graph.calls.items())
        ops = [graph.program.module]
        for point in self.timeline.points:
            ops.append(found.get(point, ops[-1]))
        return ops[1:]

    def tensor_words(self, node: Node) -> tuple[str, Location]:
        if own := self.own_values.get(node):
            return own[0].name, Location(self.listing.file, own[0].line, own[0].column)
        place = self.names.place(node)
        return f"<{self.names.of(node)} in line {place.line}>", place

    def value_words(self, number: int) -> tuple[str, Location]:
        if named := self.by_number.get(number):
            return named.name, Location(self.listing.file, named.line, named.column)
        return self.tensor_words(self.graph.nodes[number - 1])

    def atom_words(self, atom: Symbol) -> list[tuple[str, Location | None]]:
        return list(map(self.words, atom.arguments))

    def words(self, term: Symbol) -> tuple[str, Location | None]:
        """A term of spec.lp's, and where in the source it stands."""
        kind = term.name if term.type == SymbolType.Function and len(term.arguments) == 1 else ""
        if kind == "t":
            number = term.arguments[0].number
            return self.value_words(number) if number > 0 else (f"<global {-number}>", None)
        if kind == "caller":
            return "<the caller>", None
        if kind == "p":
            return self.step_words(term.arguments[0].number)
        if kind == "u":
            number = term.arguments[0].number
            place = self.listing.place(self.graph.uses[number - 1].op.location)
            return f"<use {number} in line {place.line}>", place
        return str(term), None

    def step_words(self, step: int) -> tuple[str, Location]:
        place = self.listing.place(self.op_at(step).location)
        return f"<step {step} in line {place.line}>", place
