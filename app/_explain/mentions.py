"""Places in the program's text, for the records of an explanation."""

from __future__ import annotations

from collections import Counter

from insitu._explain.records import Mention
from insitu.ir import Location, Op, Program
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


def written_ops(names: Names, form: Program) -> dict[int, Op]:
    """By the identity of a location in the program or in a form of it, the op that was written."""
    written = list(names.written.module.walk())
    found = {}
    if form is not names.written:  # an op that runs again has a copy of its location
        alike = Counter((op.location, op.name) for op in written)
        sole = {(op.location, op.name): op for op in written if alike[op.location, op.name] == 1}
        copies = (op for op in form.module.walk() if (op.location, op.name) in sole)
        found = {id(op.location): sole[op.location, op.name] for op in copies}
    return found | {id(op.location): op for op in written}


def source_of(graph: Graph, node: Node) -> Node:
    """The tensor whose contents are copied into a node, or made again there."""
    copied = next((move.source for move in node.moves if move.source), node.source)
    return copied or graph.rearranged.get(node) or node.base or node
