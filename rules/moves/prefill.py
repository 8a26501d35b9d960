"""The move `prefill`: make a target that is only a fill early, so that a value is built in it."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from insitu.ir import Attribute, Value
from insitu.rules.model.graph import Ahead, Node, Offer, Point, Rank, Refill, Wish
from insitu.rules.moves.ahead import guests, offers
from insitu.rules.moves.origins import Origin
from insitu.rules.moves.place import Placer
from insitu.rules.moves.survey import Survey


def prefill(survey: Survey) -> Iterator[Offer]:
    if "prefill" not in survey.options.moves or not (found := guests(survey, _is_uniform)):
        return
    placer = Placer(survey)
    for update, row in found.items():
        fill = update.base
        assert fill
        is_read_once = len(survey.reads[fill]) == 1
        is_its_own = fill.is_destination and fill.scope is update.scope and is_read_once
        for first, guest in enumerate(row):
            if is_its_own and fill.point < guest.arrival:
                break  # `place` builds the rest in the program's own fill
            if ahead := _filled(survey, update, guest.arrival):
                yield from offers(survey, "prefill", ahead, row[first:])
                yield from _where_it_ends_up(placer, ahead)
                break


def _where_it_ends_up(placer: Placer, ahead: Ahead) -> Iterator[Offer]:
    """The early fill may be made wherever its update may be placed."""
    update = ahead.update
    fill = next(move.parent for move in update.moves if move.ahead is ahead)
    assert fill
    origin = Origin(fill, (), is_input=False)
    for move in update.moves:
        if move.rank == Rank.PLACE and move.parent and not move.ahead:
            wish = Wish(update, move.parent, update.scope, move.borrows)
            if found := placer.storage(origin, wish):
                for offer in placer.offers(origin, wish, *found):
                    yield replace(offer, refill=ahead.fill, is_deferred=True)


def _is_uniform(node: Node) -> bool:
    return node.refill is not None and node.refill.scalar is not None


def _filled(survey: Survey, update: Node, point: Point) -> Ahead | None:
    """None if the fill's value or sizes are not known by then."""
    assert update.base and update.base.refill
    scope, scalar = update.scope, update.base.refill.scalar
    if isinstance(scalar, Value):
        scalar = _constant(survey, scalar) or survey.early.value(scalar, scope, point)
    sizes = survey.early.terms(update.sizes or (), scope, point)
    if scalar is None or sizes is None or scope.bans_allocation:
        return None
    return Ahead(update, point, sizes, fill=Refill(scalar))


def _constant(survey: Survey, value: Value) -> Attribute | None:
    op = survey.graph.indices.definitions.get(value)
    return op.attributes["value"] if op and op.name == "arith.constant" else None
