"""Sites and moves as users see them: plain records in the program's own words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from insitu.analysis.cost.prices import Prices
from insitu.ir import Location, MemRefType, Op, Type, layouts
from insitu.ir.properties import with_properties
from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.model.naming import Names
from insitu.rules.model.type_inference import fresh_type, infer_types, view_of
from insitu.rules.model.views import view_type

Strides = tuple[int | None, ...]  # in elements, with None for one that only a run can tell
AMOUNTS = "moved", "copied", "refilled", "allocated", "copies", "allocs"


@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    """One way to store a tensor. Amounts are per call, with loop trips multiplied in."""

    kind: str  # fresh, the name of a move, or fixed for an op that every plan has
    target: str | None  # the tensor whose storage it takes, or None for a new buffer
    source: str | None  # the tensor that it copies
    moved: float
    copied: float
    refilled: float
    allocated: float
    position: int  # among its site's moves
    copies: float = 0
    allocs: float = 0
    strides: Strides = ()  # of the buffer that it gives the tensor
    space: str | None = None
    source_strides: Strides = ()  # of the buffer that it reads
    source_space: str | None = None
    is_contiguous: bool = True  # both are known to be row-major, without gaps

    @property
    def traffic(self) -> float:
        return 2 * self.copied + self.refilled


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    """A tensor, and the ways to store it."""

    id: int  # negative for an op of an output
    name: str
    op: str
    function: str | None
    location: Location
    type: str
    space: str | None  # its memory space, or None for the default
    bytes: float  # per call, with loop trips multiplied in
    times: float  # how often it is made per call
    is_destination: bool  # its op writes it; other sites are views and operands that are passed on
    moves: tuple[Move, ...] = field(hash=False, repr=False)  # in the order that greedy tries them
    # None in an explanation, which has to travel between processes.
    operation: Op | None = field(default=None, compare=False, repr=False)
    # Its place in each named order, if it is one of an experiment's `sites`.
    _ranks: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)


Order = Callable[[Sequence[Site]], Iterable[Site]]
Cost = Callable[[Site, Move], float]


class Sites:
    """Makes the records of a graph's tensors."""

    def __init__(self, graph: Graph, prices: Prices, names: Names) -> None:
        self._graph, self._prices, self._names = graph, prices, names
        self._known: dict[Node, Site] = {}

    def of(self, node: Node) -> Site:
        if node not in self._known:
            price, names = self._prices.of(node), self._names
            self._known[node] = Site(
                id=node.id,
                name=names.of(node),
                op=node.op.name,
                function=names.function(node),
                location=names.place(node),
                type=str(node.type),
                space=node.space,
                bytes=price.bytes,
                times=price.times,
                is_destination=node.is_destination,
                moves=tuple(self._move(node, *each) for each in enumerate(node.moves)),
                operation=with_properties(node.op),
            )
        return self._known[node]

    def as_made(self, offer: Offer, amounts: Mapping[str, float]) -> Move:
        """The move of an offer, with the work that a plan leaves it to do."""
        move = self.of(offer.site).moves[offer.site.moves.index(offer)]
        changed: dict[str, Any] = {name: amounts[name] for name in AMOUNTS}
        return replace(move, **changed)

    def _move(self, node: Node, position: int, offer: Offer) -> Move:
        amounts, names = self._prices.amounts(node, offer), self._names
        read = offer.source or (None if offer.is_view else self._graph.rearranged.get(node))
        return Move(
            kind=offer.kind,
            target=names.of(offer.parent) if offer.parent else None,
            source=names.of(offer.source) if offer.source else None,
            position=position,
            **{name: amounts[name] for name in AMOUNTS},  # type: ignore[arg-type]
            **buffer_fields(self._buffer(node, offer), self._types[read] if read else None),
        )

    def _buffer(self, node: Node, offer: Offer) -> Type:
        if offer.parent is None:
            return fresh_type(self._graph, node)
        view, whole = view_of(node, offer), self._types[offer.parent]
        return (view_type(view, whole) or fresh_type(self._graph, node)) if view else whole

    @cached_property
    def _types(self) -> dict[Node, Type]:
        """Moves are priced before there is a plan, so each other tensor is taken to stay."""

        def staying(node: Node) -> Offer | None:
            stays = (offer for offer in node.moves if offer.parent is node.base)
            return next(stays, node.moves[-1] if node.moves else None)

        return infer_types(self._graph, staying)


def buffer_fields(target: Type, source: Type | None) -> dict[str, Any]:
    """What a `Move` says of the buffer that is written, and of the one that is read."""
    return {
        "strides": _strides(target),
        "space": getattr(target, "space", None),
        "source_strides": _strides(source),
        "source_space": getattr(source, "space", None),
        "is_contiguous": _is_contiguous(target) and _is_contiguous(source),
    }


def _strides(buffer: Type | None) -> Strides:
    if not isinstance(buffer, MemRefType) or buffer.shape is None:
        return ()
    strided = layouts.strides_of(buffer)
    return tuple(strided.strides) if strided else (None,) * len(buffer.shape)


def _is_contiguous(buffer: Type | None) -> bool:
    if not isinstance(buffer, MemRefType):
        return True
    if buffer.shape is None:
        return False
    rows = zip(buffer.shape, _strides(buffer), layouts.dense(buffer.shape).strides, strict=True)
    return buffer.layout is None or all(
        size == 1 or (stride is not None and stride == dense) for size, stride, dense in rows
    )


def in_order(order: Order, sites: Sequence[Site]) -> list[Site]:
    given, known = order(list(sites)), set(sites)
    if not isinstance(given, Iterable):
        raise TypeError(f"the order returned {given!r}: it must return the sites")
    found: dict[Site, None] = {}
    for site in given:
        if not isinstance(site, Site) or site not in known:
            raise UnknownSite(f"the order returned {site!r}, which is not one of its sites")
        if site in found:
            raise ValueError(f"the order returned {site.name} at {site.location} twice")
        found[site] = None
    return list(found)


class UnknownSite(ValueError):
    """It may be one of another program, or of another form of this one."""
