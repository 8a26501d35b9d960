"""What each move costs, and how the objective weighs that."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from math import prod
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.cost.assumed import TensorSizes
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.moving import movements
from insitu.analysis.cost.work import work_by_op
from insitu.ir import Op, Program
from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.model.views import Slice
from insitu.rules.moves.refill import credited_fills
from insitu.rules.options import CRITERIA

Vector = tuple[int, ...]  # a weight for each stage of the search, the most important first
MAIN = 1  # the stage that `optimal` speaks of. The one before holds demands to stay in place
SCALE = 1024  # weights are whole numbers, while the odds of a branch are not
_TIE_SCALE = 8


class Price(Struct, frozen=True):
    """The bytes that a tensor's moves concern and how often it is made, over all loop trips."""

    bytes: float
    times: float
    share: float = 1.0  # of the bytes, that a copy has to set
    filled_share: float = 1.0  # and that a fill has to
    pieces: int = 1  # the copies that this takes
    own: float = 0.0  # read and written by the tensor's own op, if that need not run
    work: float = 0.0  # the scalar ops that it runs, likewise
    is_copy: bool = False  # that op is a `linalg.copy`
    is_slow: bool = False  # as a view, it would be slow to read


class CostFunction(Protocol):
    """A user's own."""

    def of_offer(self, prices: Prices, offer: Offer, amounts: Mapping[str, float]) -> Fraction: ...

    def of_output(self, output: Program, priced: Collection[Op]) -> Fraction:
        """Of the ops that no move can change."""


class Prices:
    """The stages are: demands to stay in place, a user's own cost, the objective, and ties."""

    def __init__(self, graph: Graph, frequencies: Frequencies, own: CostFunction | None) -> None:
        self._graph, self.frequencies, self.own = graph, frequencies, own
        criteria = [name for name in graph.options.criteria if name != "peak"]
        self.criteria = tuple(dict.fromkeys([*criteria, "moved", "traffic", "allocated"]))
        self.stages = ("pins", *(["own"] if own else []), *self.criteria)
        self.zero: Vector = (0,) * len(self.stages)
        self.own_unit = Fraction(1)  # of the weights of a user's cost, once the problem has them
        self.sizes = TensorSizes(graph, frequencies)
        self._plain: dict[tuple[object, ...], Price] = {}
        self._prices: dict[Node, Price] = {}
        self._amounts: dict[tuple[object, ...], dict[str, float]] = {}
        self._vectors: dict[int, Vector] = {}  # by the identity of some amounts

    def of(self, node: Node) -> Price:
        if (price := self._prices.get(node)) is None:
            price = self._prices[node] = self._price(node)
        return price

    def _price(self, node: Node) -> Price:
        key = node.scope, node.type, node.sizes
        if (price := self._plain.get(key)) is None:
            times = self.frequencies.total(node.scope.block)
            price = self._plain[key] = Price(self.sizes.total(node, node), times)
        if node.filled_parts:
            price = replace(price, filled_share=_share(node, node.filled_parts))
        if parts := node.copied_parts:
            price = replace(price, share=_share(node, parts), pieces=len(parts))
        if not self._graph.only_moves_data(node):
            is_guarded = node.op in self._graph.conditions and node.op.results == (node.value,)
            if not is_guarded:
                return price
            work = work_by_op([(node.scope.block, node.op)], self.frequencies)
            return replace(price, own=self._movements.get(node.op, 0), work=work.get(node.op, 0))
        source = self._graph.rearranged.get(node)
        return replace(
            price,
            own=price.bytes + (self.sizes.total(source, node) if source else 0),
            is_copy=source is not None and node.op.name == "linalg.copy",
            is_slow=node in self._graph.slow_views,
        )

    @cached_property
    def _movements(self) -> dict[Op, float]:
        return {each.op: each.moved for each in movements(self._graph.program, self.frequencies)}

    def amounts(self, node: Node, move: Offer, *, is_surcharge: bool = False) -> dict[str, float]:
        """What a move's work comes to, by criterion. Equal amounts are one object."""
        price, odds, refill = self.of(node), 1.0, move.refill
        if move.condition:
            odds = self._graph.options.assume_odds
            odds = odds if move.condition.holds else 1 - odds
        filled = read = 0.0
        if refill:
            filled = price.bytes * (1 if refill.producer else price.filled_share)
            read = sum(self.sizes.total(each, node) for each in refill.inputs)
        is_credited = not is_surcharge and self.replaced_fill(node, move) is not None
        work = bool(move.source), move.is_view, move.parent is None, is_credited, is_surcharge
        own = (move.work.moved, move.work.copied) if move.work else None
        key = price, odds, filled, read, work, own
        if key in self._amounts:
            return self._amounts[key]
        amounts = self._amounts[key] = dict.fromkeys(CRITERIA, 0.0)
        amounts["refilled"] = 0 if is_credited else odds * filled
        if not is_surcharge:
            if move.source:
                amounts["copied"] = odds * price.bytes * price.share
                amounts["copies"] = odds * price.times * price.pieces
            amounts["moved"] = 2 * amounts["copied"] + odds * (filled + read)
            if not move.is_view:
                amounts["moved"] += odds * price.own
                amounts["work"] = odds * price.work
            if price.is_copy and not move.is_view:
                amounts["copied"] += price.bytes
                amounts["copies"] += price.times
            for name, amount in self.stated(move).items():
                amounts[name] += amount
            if move.parent is None:
                amounts["allocated"], amounts["allocs"] = price.bytes, price.times
        amounts["traffic"] = 2 * amounts["copied"] + amounts["refilled"]
        return amounts

    def stated(self, move: Offer) -> dict[str, float]:
        """What a plugin says that the ops of its move come to."""
        if not (work := move.work):
            return {}
        once = {"moved": work.moved, "copied": work.copied, "copies": bool(work.copied)}
        return {name: amount * self.of(move.site).times for name, amount in once.items()}

    def replaced_fill(self, node: Node, move: Offer) -> Node | None:
        """A fill that goes unused has only moved to where it is run again, so that is no refill."""
        return self._credits.get(node) if move.refill and not move.condition else None

    @cached_property
    def _credits(self) -> dict[Node, Node]:
        return credited_fills(self._graph)

    def is_a_plugins_work(self, node: Node, move: Offer) -> bool:
        """True if the output does it by ops that a measurement does not know."""
        producer = move.refill and move.refill.producer
        is_foreign = bool(producer and producer.indexing_maps is None)
        return is_foreign or self._graph.registry.own_buffer(node.type) is not None

    def slack(self, criterion: str) -> float:
        """How far a plan that the prices cannot see, or steer away from, may be below them."""
        graph = self._graph
        # Each move that a cap kept from being offered might have saved one copy.
        copies = (
            self.amounts(node, Offer("fresh", node, None, node)) for node in graph.dropped_offers
        )
        slack = sum(copy[criterion] for copy in copies)
        if criterion == "moved":
            slack += sum(
                _slowness(self.of(node)) for node in graph.slow_views if node.moves[0].is_view
            )
        return slack

    def size(self, node: Node) -> int:
        return self.sizes.once(node)

    def of_assumed_sizes(self, criterion: str) -> float:
        """The most that a plan pays for tensors of dynamic size."""
        total = 0.0
        for node in self._graph.nodes:
            if not (node.is_static and self._graph.rearranged.get(node, node).is_static):
                amounts = (self.amounts(node, move)[criterion] for move in node.moves)
                total += max(amounts, default=0)
        return total

    def choosing(self, site: Node, move: Offer) -> Vector:
        """What it costs to make a move, whether or not its work has to be done."""
        stays = move.parent is not None and move.parent is site.base and not move.condition
        # Among equals, stay in place, and copy at the write rather than ahead of it.
        tie = 0 if stays or (move.is_view and not move.is_strided) else 1
        if move.parent is None:
            # Unknown sizes are all priced alike, though a slice is never larger than its whole.
            is_part = bool(site.base and isinstance(site.base.view, Slice)) and not site.is_static
            tie = 0 if is_part else 3 - site.is_destination
        elif move.borrows and move.parent.incoming and move.parent.point == site.scope.start:
            tie += 1  # a loop needs more buffers to rotate if what it carries is held for longer
        return int(bool(site.pin) and not stays), *self.zero[2:], tie

    def working(self, node: Node, move: Offer, *, is_surcharge: bool = False) -> Vector:
        """What it costs if a move's work has to be done, but for a user's own cost."""
        amounts = self.amounts(node, move, is_surcharge=is_surcharge)
        if (vector := self._vectors.get(id(amounts))) is None:
            paid = {name: amounts[name] for name in self.criteria}
            if move.is_view:
                paid["moved"] += _slowness(self.of(node))
            weights = [round(amount * SCALE) for amount in paid.values()]
            vector = self._vectors[id(amounts)] = (*weights[:-1], weights[-1] * _TIE_SCALE)
        return (0, 0, *vector) if self.own else (0, *vector)

    def alone(self, offer: Offer) -> Vector:
        """What a move costs if its work has to be done, a user's own cost included."""
        pins, *rest = add(self.choosing(offer.site, offer), self.working(offer.site, offer))
        if self.own:
            own = self.own.of_offer(self, offer, self.amounts(offer.site, offer))
            rest[0] = int(own / self.own_unit)
        return pins, *rest

    @property
    def main(self) -> str:
        """The criterion of the stage after the demands to stay in place."""
        return "cost" if self.own else self.criteria[0]

    def amount(self, stage: int, weight: int) -> float:
        """A stage's weight in its criterion's own unit, less what ties have added."""
        if self.stages[stage] == "own":
            return float(weight * self.own_unit)
        if stage == len(self.stages) - 1:
            return weight // (SCALE * _TIE_SCALE)
        return weight / SCALE


def _slowness(price: Price) -> float:
    """More than the transpose moves, so that only the need for memory picks a slow view."""
    return price.own + price.bytes if price.is_slow else 0


def _share(node: Node, parts: Sequence[Slice]) -> float:
    shapes = node.shape or (), *(part.shape for part in parts)
    whole, *counts = [prod(size or 0 for size in shape) for shape in shapes]
    return sum(counts) / whole


def add(one: Vector, other: Vector) -> Vector:
    return tuple(map(int.__add__, one, other))
