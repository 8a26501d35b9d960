"""Places in the program's text, for the records of an explanation."""

from __future__ import annotations

from insitu._explain.records import Mention
from insitu.ir import Location, Op
from insitu.rules.model.graph import Graph, Node
from insitu.rules.model.naming import Names

_WIDTH = 140  # of a quoted line


def mention(names: Names, name: str, op: Op, location: Location | None = None) -> Mention:
    given = location or op.location
    place = names.listing.place(given)
    is_elsewhere = given.file != names.written.name
    return Mention(
        name=name,
        op=op.name,
        location=place,
        text=names.listing.excerpt(place, _WIDTH),
        origin=Location(given.file, given.line, given.column) if is_elsewhere else None,
    )


def source_of(graph: Graph, node: Node) -> Node:
    """The tensor whose contents are copied into a node, or made again there."""
    copied = next((move.source for move in node.moves if move.source), node.source)
    return copied or graph.rearranged.get(node) or node.base or node
