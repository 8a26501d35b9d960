"""What each move costs, and how the objective weighs that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.measure import data_moved
from insitu.ir import MemRefType, TensorType, Value
from insitu.ir.indices import Formula, Term, combine, is_small
from insitu.ir.types import element_bytes
from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.model.views import Slice

Vector = tuple[int, ...]  # a weight for each stage of the search, the most important first
SCALE = 1024  # weights are whole numbers, while the odds of a branch are not
_TIE_SCALE = 8
_DEEPEST = 100  # a size with a longer history counts as an unknown


@dataclass(frozen=True, slots=True)
class Price:
    """The bytes that a move concerns and how often it is made, with loop trips multiplied in."""

    bytes: float
    times: float
    share: float = 1.0  # of the bytes, that a copy has to set
    pieces: int = 1  # the copies that this takes
    rearranged: float = 0.0  # read and written by the tensor's own op, if that only moves data
    strided: float = 0.0  # what counts in its stead if it becomes a view that is slow to read
    is_copy: bool = False  # that op is a `linalg.copy`
    odds: float = 1.0  # that the op runs if it is guarded
    filled_share: float = 1.0  # of the bytes, that a fill has to set

    def by_criterion(self, move: Offer) -> dict[str, float]:
        odds = self.odds if move.kind == "guard" else 1
        runs, allocates = not move.is_view, move.parent is None
        copied = odds * self.bytes * (self.share if move.source else runs * self.is_copy)
        copies = odds * self.times * (self.pieces if move.source else runs * self.is_copy)
        refilled = 0.0
        if move.refill and not move.replaces:
            refilled = odds * self.bytes * (1 if move.refill.producer else self.filled_share)
        return {
            "traffic": 2 * copied + refilled,
            "moved": 2 * copied + refilled + (self.rearranged if runs else self.strided),
            "copied": copied,
            "refilled": refilled,
            "allocated": self.bytes * allocates,
            "copies": copies,
            "allocs": self.times * allocates,
        }


CostFunction = Callable[[Node, Offer, Price], float]


class Prices:
    """The stages are: demands to stay in place, a user's own cost, the objective, and ties."""

    def __init__(self, graph: Graph, frequencies: Frequencies, own: CostFunction | None) -> None:
        self._graph, self.frequencies, self.own = graph, frequencies, own
        criteria = [name for name in graph.options.criteria if name != "peak"]
        moved = ["moved"] if graph.slow_views else []
        self.criteria = tuple(dict.fromkeys([*criteria, *moved, "traffic", "allocated"]))
        self.stages = ("pins", *(["own"] if own else []), *self.criteria)
        self.zero: Vector = (0,) * len(self.stages)
        self._sizes: dict[Value, Term] = {}
        self._prices: dict[tuple[object, ...], Price] = {}
        self._vectors: dict[tuple[object, ...], tuple[Vector, Vector]] = {}

    def of(self, node: Node) -> Price:
        key = node.scope, node.type, node.sizes
        if (price := self._prices.get(key)) is None:
            block, total = node.scope.block, self.frequencies.total
            price = self._prices[key] = Price(total(block, self._factors(node)), total(block))
        if node.filled_parts:
            price = replace(price, filled_share=_share(node, node.filled_parts))
        if parts := node.copied_parts:
            price = replace(price, share=_share(node, parts), pieces=len(parts))
        if source := self._graph.rearranged.get(node):
            if node.op.name == "linalg.copy":
                return replace(price, is_copy=True)
            read = self.frequencies.total(node.scope.block, self._factors(source))
            # More than the transpose, so that only the need for memory makes it a view.
            strided = 2 * price.bytes + read if node in self._graph.slow_views else 0
            return replace(price, rearranged=price.bytes + read, strided=strided)
        if condition := self._graph.conditions.get(node.op):
            odds = self._graph.options.assume_odds
            return replace(price, odds=odds if condition.holds else 1 - odds)
        return price

    @cached_property
    def always_moved(self) -> tuple[float, float, float]:
        """As `data_moved` gives it, for the program's ops that no move can replace."""
        priced = {node.op for node in self._graph.rearranged}
        return data_moved(self._graph.program, self.frequencies, priced)

    def size(self, node: Node) -> int:
        """The bytes that one allocation for a tensor adds to the peak."""
        is_ours = not self._graph.registry.tensor_like(node.type)
        return round(self.frequencies.once(self._factors(node))) if is_ours else 0

    def _factors(self, node: Node) -> Sequence[Term]:
        if kind := self._graph.registry.tensor_like(node.type):
            buffer = kind.buffer_type(node.type)
            if isinstance(buffer, MemRefType):
                return [element_bytes(buffer.element), *(n or 0 for n in buffer.shape or ())]
            return [kind.size(buffer)]
        assert isinstance(node.type, TensorType)
        sizes = [self._graph.options.assume_size] if node.sizes is None else node.sizes
        return [element_bytes(node.type.element), *map(self._resolved, sizes)]

    def _resolved(self, size: Term, depth: int = 0) -> Term:
        """Traced as far as it will be in the buffer program, so that the two are priced alike."""
        if isinstance(size, Formula):
            sides = (self._resolved(side, depth + 1) for side in (size.left, size.right))
            return combine(size.operator, *sides)
        if isinstance(size, int) or depth > _DEEPEST:
            return size
        if size not in self._sizes:
            self._sizes[size] = size  # for a size that leads back to itself
            if is_small(found := self._resolved(self._source(size), depth + 1)):
                self._sizes[size] = found
        return self._sizes[size]

    def _source(self, size: Value) -> Term:
        extents = self.frequencies.extents
        if size in self._graph.dimensions:
            node, dimension = self._graph.dimensions[size]
            return extents.shape(node.value)[dimension] if node.value else size
        if size in extents.measured:
            value, dimension = extents.measured[size]
            given = self._graph.given.get(value)
            return given.sizes[dimension] if given and given.sizes else size
        return self._graph.indices.term(size)

    def weights(self, node: Node, move: Offer) -> tuple[Vector, Vector]:
        """What it costs to choose a move, and what it costs if its work has to be done."""
        price = self.of(node)
        refill = move.refill and (bool(move.refill.producer), bool(move.replaces))
        work = bool(move.source), refill, move.parent is None
        # Unknown sizes are all priced alike, though a slice is never larger than its whole.
        is_part = bool(node.base and isinstance(node.base.view, Slice)) and not node.is_static
        key = price, move.kind, work, bool(node.pin), node.is_destination, is_part
        if self.own or key not in self._vectors:
            amounts = price.by_criterion(move)
            own = [self.own(node, move, price)] if self.own else []
            paid = [round(x * SCALE) for x in (0, *own, *map(amounts.__getitem__, self.criteria))]
            paid[-1] *= _TIE_SCALE
            # Among equals, stay in place, and copy at the write rather than ahead of it.
            fresh = 0 if is_part else 3 - node.is_destination
            tie = {"inplace": 0, "elide": 0, "fresh": fresh}.get(move.kind, 1)
            displaced = int(bool(node.pin) and move.kind != "inplace")
            self._vectors[key] = (displaced, *self.zero[2:], tie), tuple(paid)
        return self._vectors[key]

    def amount(self, stage: int, weight: int) -> float:
        """A stage's weight in its criterion's own unit, less what ties have added."""
        if stage == len(self.stages) - 1:
            return weight // (SCALE * _TIE_SCALE)
        return weight / SCALE


def _share(node: Node, parts: Sequence[Slice]) -> float:
    shapes = node.shape or (), *(part.shape for part in parts)
    whole, *counts = [prod(size or 0 for size in shape) for shape in shapes]
    return sum(counts) / whole


def add(one: Vector, other: Vector) -> Vector:
    return tuple(map(int.__add__, one, other))
