"""The public relations: what rule files, queries and exported facts see of a program and a plan."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping

from insitu.rules.ground.facts import Facts
from insitu.rules.ground.grounding import derive, rule_text
from insitu.rules.ground.rule_limits import LARGEST
from insitu.rules.model.graph import Guard, Need, Node, Offer, Scope
from insitu.rules.model.naming import Names

VERSION = 1  # a later one may add relations, and keeps the meaning of these
PREFIX = "public_"  # keeps them, and what users define, apart from the private relations
KINDS = ("inplace", "place", "overwrite", "fresh")

# Each relation's columns, by name. `datalog/public.lp` derives those that depend on the plan.
RELATIONS: Mapping[str, tuple[str, ...]] = {
    "version": ("number",),
    "tensor": ("tensor",),
    "name": ("tensor", "text"),
    "op": ("tensor", "text"),
    "function": ("tensor", "text"),
    "location": ("tensor", "file", "line", "column"),
    "tensor_type": ("tensor", "text"),
    "bytes": ("tensor", "number"),
    "space": ("tensor", "text"),
    "loop_depth": ("tensor", "number"),
    "read_only": ("tensor",),
    "destination": ("tensor",),
    "base": ("tensor", "other"),
    "flows": ("tensor", "other"),
    "born": ("tensor", "step"),
    "read": ("tensor", "step", "text"),
    "offered": ("tensor", "kind"),
    "move": ("tensor", "kind"),
    "allocated": ("tensor",),
    "copied": ("tensor", "other"),
    "refilled": ("tensor",),
    "written": ("tensor", "step"),
    "stored_in": ("tensor", "other"),
    "shares": ("tensor", "other"),
}
TENSOR_COLUMNS = ("tensor", "other")
TEXT_COLUMNS = ("text", "file", "kind")

Row = tuple[int | str, ...]
Size = Callable[[Node], int]


def quoted(text: str) -> str:
    """A string for clingo and Soufflé. What cannot be printed is spelled as in Python."""
    spelled = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return '"' + spelled.replace("\\", "\\\\").replace('"', '\\"') + '"'


def as_fact(relation: str, row: Row) -> str:
    terms = (quoted(item) if isinstance(item, str) else str(item) for item in row)
    return f"{relation}({','.join(terms)})."


def public_program(facts: Facts, names: Names, size: Size) -> str:
    """What derives the public relations from complete facts."""
    given = (as_fact(PREFIX + relation, row) for relation, row in _given(facts, names, size))
    return "\n".join([rule_text("public"), *given, *_offers(facts)])


def evaluate(
    facts: Facts, names: Names, size: Size, moves: Mapping[Node, Offer]
) -> dict[str, list[Row]]:
    """Every public relation under one plan, each with its rows in order."""
    wanted = [(PREFIX + relation, len(columns)) for relation, columns in RELATIONS.items()]
    chosen = [facts.numbers[moves[site]] for site in facts.sites]
    found = derive(facts, chosen, public_program(facts, names, size), wanted)
    return {relation: sorted(rows) for relation, rows in zip(RELATIONS, found, strict=True)}


def _given(facts: Facts, names: Names, size: Size) -> Iterator[tuple[str, Row]]:
    yield "version", (VERSION,)
    for node in facts.graph.nodes:
        place = names.place(node)
        yield "tensor", (node.id,)
        yield "name", (node.id, names.of(node))
        yield "op", (node.id, node.op.name)
        yield "location", (node.id, place.file, place.line, place.column)
        yield "tensor_type", (node.id, str(node.type))
        yield "bytes", (node.id, min(size(node), LARGEST))
        yield "loop_depth", (node.id, _loop_depth(node.scope))
        if (function := names.function(node)) is not None:
            yield "function", (node.id, function)
        if node.space is not None:
            yield "space", (node.id, node.space)
        if node.guard is Guard.READ_ONLY:
            yield "read_only", (node.id,)
        if node.is_destination:
            yield "destination", (node.id,)
        if node.base:
            yield "base", (node.id, node.base.id)
        yield from (("flows", (source.id, node.id)) for source in node.incoming)
        yield from (("offered", (node.id, move.kind)) for move in node.moves)
    for use in facts.graph.uses:
        if use.need is Need.CONTENTS and not use.only_for and use.feeds in (None, use.node):
            yield "read", (use.node.id, bisect_left(facts.points, use.point), use.op.name)


def _offers(facts: Facts) -> Iterator[str]:
    for node in facts.graph.nodes:
        if node in facts.surely_used or not (node.may_move or node.source):
            yield f"needed({node.id})."
        for move in node.moves:
            where = f"{facts.numbers.get(move, 0)},{node.id}"
            yield f'offer({where},"{move.kind}").'
            if move.source:
                yield f"offer_copy({where},{move.source.id})."
            if move.refill:
                yield f"offer_refill({where})."


def _loop_depth(scope: Scope | None) -> int:
    depth = 0
    while scope:
        depth += bool(scope.loop) + bool(scope.siblings and scope.siblings.cycle)
        scope = scope.parent
    return depth
