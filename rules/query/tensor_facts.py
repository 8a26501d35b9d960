"""The public relations that a graph states outright, whatever the plan."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from insitu.rules.engine.syntax import Row, printable
from insitu.rules.ground.local_facts import control_edges, loops_around
from insitu.rules.model.graph import Guard, Need, Node, Use
from insitu.rules.query.relations import VERSION
from insitu.rules.query.source import Source

Size = Callable[[Node], int]


def tensor_facts(source: Source, size: Size) -> dict[str, Callable[[], Iterable[Row]]]:
    """For each such relation, what gives its rows."""
    graph, names, nodes = source.graph, source.names, source.graph.nodes
    calls = graph.calls.values()

    def step(point: tuple[int, ...]) -> int:
        return source.timeline.step(point)

    def texts(text: Callable[[Node], str | None]) -> Callable[[], Iterable[Row]]:
        return lambda: ((n.id, printable(found)) for n in nodes if (found := text(n)) is not None)

    def those(test: Callable[[Node], bool]) -> Callable[[], Iterable[Row]]:
        return lambda: ((node.id,) for node in nodes if test(node))

    def location(node: Node) -> Row:
        place = names.place(node)
        return node.id, printable(place.file), place.line, place.column

    def edges() -> Iterable[tuple[int, int, int]]:
        return control_edges(graph, source.timeline, source.timeline.points[:-1])

    return {
        "version": lambda: [(each,) for each in range(1, VERSION + 1)],
        "tensor": those(lambda _: True),
        "name": texts(names.of),
        "op": texts(lambda node: node.op.name),
        "function": texts(names.function),
        "location": lambda: map(location, nodes),
        "tensor_type": texts(lambda node: str(node.type)),
        "bytes": lambda: ((node.id, size(node)) for node in nodes),
        "space": texts(lambda node: node.space),
        "loop_depth": lambda: ((node.id, len([*loops_around(node.scope)])) for node in nodes),
        "read_only": those(lambda node: node.guard is Guard.READ_ONLY),
        "destination": those(lambda node: node.is_destination),
        "base": lambda: ((node.id, node.base.id) for node in nodes if node.base),
        "flows": lambda: ((sent.id, node.id) for node in nodes for sent in node.incoming),
        "born": lambda: ((node.id, step(node.point)) for node in nodes),
        "read": lambda: (
            (use.node.id, step(use.point), printable(use.op.name))
            for use in filter(_is_read, graph.uses)
        ),
        "offered": lambda: ((node.id, move.kind) for node in nodes for move in node.moves),
        "value": lambda: (
            (number, named.name, named.line) for number, named in source.by_number.items()
        ),
        "line": lambda: (
            (at, source.line(source.op_at(at))) for at in range(len(source.timeline.points) - 1)
        ),
        "entry": lambda: [(0,)],
        "next": lambda: ((here, there) for here, there, loop in edges() if not loop),
        "repeats": lambda: (edge for edge in edges() if edge[2]),
        "encloses": lambda: ((loop, n.id) for n in nodes for loop in loops_around(n.scope)),
        "parallel": lambda: ((loop.id,) for loop in graph.loops if loop.is_parallel),
        "uses": lambda: (
            (number, step(use.point), use.node.id)
            for number, use in enumerate(graph.uses, 1)
            if use.need is not Need.IDENTITY
        ),
        "jump": lambda: (
            (number, sent.id, received.id)
            for number, jump in enumerate(graph.jumps, 1)
            for sent, received in jump.pairs
        ),
        "lends": lambda: ((step(c.point), a.id, b.id) for c in calls for a, b in c.lends),
        "returns": lambda: ((step(c.point), a.id, b.id) for c in calls for a, b in c.returns),
        "separate": lambda: ((one.id, other.id) for one, other in graph.separate),
        "computed": those(lambda node: node.is_computed),
        "defined": those(lambda node: node.is_defined),
        "needed": those(lambda node: node.is_needed),
    }


def _is_read(use: Use) -> bool:
    return use.need is Need.CONTENTS and not use.only_for and use.feeds in (None, use.node)
