"""What `prefill` and `preslice` share: a value is older than the target that it is inserted in.

The target is had ahead of the program, the value is built in it, and the update takes it over.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from insitu.rules.model.graph import Ahead, Graph, Node, Offer, Point, Rank, Step, Views, Wish
from insitu.rules.model.liveness import arrival
from insitu.rules.model.views import Opaque, Slice, may_repeat
from insitu.rules.moves.origins import Origin, Origins, Steps
from insitu.rules.moves.place import MOST_UPDATES, bears_strides, may_write_early, step_to
from insitu.rules.moves.survey import Survey


class Guest(NamedTuple):
    """A tensor that could be built in what an update starts from."""

    arrival: Point  # in the update's block
    origin: Origin
    wish: Wish
    steps: Steps  # from the update to the guest's storage


def guests(survey: Survey, starts_from: Callable[[Node], bool]) -> dict[Node, list[Guest]]:
    """For each update whose base passes a test, the tensors that are born before it, in order."""
    graph, found = survey.graph, defaultdict[Node, list[Guest]](list)
    if not (graph.may_place and graph.wishes):
        return found
    updates = _first_updates(survey, starts_from)
    wishes = [wish for wish in graph.wishes if wish.target in updates and wish.source.is_defined]
    if not wishes:
        return found
    origins = Origins(graph, survey.elisions)
    for wish in wishes:
        update = updates[wish.target]
        if update.scope is not wish.scope or (steps := _path(graph, update, wish.target)) is None:
            continue
        placed: set[Node] = set()
        for origin in reversed(list(origins.of(wish))):
            node = origin.node
            if origins.follows(origin, wish, placed):
                placed.add(node)
            elif node.point < update.point and node.space == update.space and survey.is_open(node):
                known = survey.early.steps((*steps, *origin.steps), node.scope, node.point)
                if known is None or not bears_strides(survey, node, wish):
                    continue
                if may_write_early(graph, node, wish, update, known):
                    placed.add(node)
                    found[update].append(Guest(arrival(node, update.scope), origin, wish, known))
    return {update: sorted(row, key=lambda each: each.arrival) for update, row in found.items()}


def offers(survey: Survey, kind: str, ahead: Ahead, row: Sequence[Guest]) -> Iterator[Offer]:
    """The update's own offer is the one that is counted under the move's name."""
    yield Offer(kind, ahead.update, ahead=ahead, is_filled=True, rank=Rank.PLACE)
    for guest in {(each.origin.node, each.steps): each for each in row}.values():
        node = guest.origin.node
        yield Offer(
            "place",
            node,
            None,
            survey.contents(node),
            ahead=ahead,
            through=Views(guest.steps),
            borrows=guest.wish.borrows,
            is_eager=guest.origin.is_input and ahead.fill is not None,
            rank=Rank.PLACE,
        )


def _first_updates(survey: Survey, starts_from: Callable[[Node], bool]) -> dict[Node, Node]:
    """For each tensor that descends from such an update, the nearest one."""
    found: dict[Node, Node] = {}
    for node in survey.tensors:
        base = node.base
        if base is None or node.is_computed:
            continue
        if node.is_destination and node.inherits and starts_from(base):
            if node.is_needed and survey.is_open(node) and not (node.pin or node.wanted):
                found[node] = node
        elif base in found:
            found[node] = found[base]
    return found


def _path(graph: Graph, update: Node, target: Node) -> Steps | None:
    node, steps = target, list[Step]()
    for _ in range(MOST_UPDATES):
        if node is update:
            return tuple(reversed(steps))
        if not (node is target and node.source) and not is_plain_view(graph, node):
            return None
        assert node.base
        steps += step_to(node)
        node = node.base
    graph.dropped_offers.append(update)
    return None


def is_plain_view(graph: Graph, node: Node) -> bool:
    """True if its view, should it have one, can be taken again and written through."""
    if isinstance(node.view, Slice):
        return not may_repeat(node.view, graph.indices)
    return not isinstance(node.view, Opaque)
