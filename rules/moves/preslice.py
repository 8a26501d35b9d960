"""The move `preslice`: take a target that is only a view early, so that a value is built in it.

The program's own view would read what the value has overwritten. Under this move it is not taken.
"""

from __future__ import annotations

from collections.abc import Iterator

from insitu.rules.model.graph import Ahead, Guard, Node, Offer
from insitu.rules.model.views import Cast
from insitu.rules.moves.ahead import Guest, guests, is_plain_view, offers
from insitu.rules.moves.place import may_write_early, step_to
from insitu.rules.moves.survey import Survey


def preslice(survey: Survey) -> Iterator[Offer]:
    if "preslice" not in survey.options.moves or not (found := guests(survey, _only_passes_on)):
        return
    for update, row in found.items():
        for first, guest in enumerate(row):
            if ahead := _viewed(survey, update, guest):
                yield from offers(survey, "preslice", ahead, row[first:])
                break


def _only_passes_on(node: Node) -> bool:
    is_plain = not (node.pin or node.guard or node.wanted or node.is_observed)
    is_unwritten = not (node.is_destination or node.is_computed)
    return bool(node.base) and node.inherits and node.is_lazy and is_plain and is_unwritten


def _viewed(survey: Survey, update: Node, guest: Guest) -> Ahead | None:
    """None unless views that nothing else reads lead to the update from an older tensor."""
    graph, scope, point = survey.graph, update.scope, guest.arrival
    reads = survey.reads
    older, chain = update.base, list[Node]()
    while older and older.point >= point:
        is_own = _only_passes_on(older) and len(reads[older]) == 1 and older.scope is scope
        if not is_own or not is_plain_view(graph, older) or older.sizes is None:
            return None
        chain.insert(0, older)
        older = older.base
    # Up to the first real view, the rules see that the contents only pass on.
    view = next((node for node in chain if not isinstance(node.view, Cast | None)), None)
    if not (older and view and view.base and older.is_defined and older.sizes is not None):
        return None
    steps = survey.early.steps([step for node in chain for step in step_to(node)], scope, point)
    if steps is None or older.guard is Guard.READ_ONLY or older.space != update.space:
        return None
    if not may_write_early(graph, guest.origin.node, guest.wish, older, steps):
        return None
    read = next(use for use in reads[view.base] if use.feeds is view)
    return Ahead(update, point, older=older, steps=steps, spares=read)
