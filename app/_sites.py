"""Sites and moves as users see them: plain records in the program's own words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from numbers import Real

from insitu.analysis.cost.prices import CostFunction, Prices
from insitu.ir import Location
from insitu.rules.model import graph
from insitu.rules.model.naming import Names

_HIGHEST_COST = 1e30


@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    """One way to store a tensor. Amounts are bytes per call, with loop trips multiplied in."""

    kind: str  # inplace, place, overwrite or fresh
    target: str | None  # the tensor whose storage it takes, or None for a new buffer
    source: str | None  # the tensor that it copies
    moved: float
    copied: float
    refilled: float
    allocated: float
    position: int  # among its site's moves

    @property
    def traffic(self) -> float:
        return 2 * self.copied + self.refilled


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    """A tensor, and the ways to store it."""

    id: int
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
    # Its place in each named order, if it is one of an experiment's `sites`.
    _ranks: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)


Order = Callable[[Sequence[Site]], Iterable[Site]]
Cost = Callable[[Site, Move], float]


def site_of(node: graph.Node, prices: Prices, names: Names) -> Site:
    price = prices.of(node)

    def move_of(position: int, move: graph.Offer) -> Move:
        amounts = prices.amounts(node, move)
        return Move(
            kind=move.kind,
            target=names.of(move.parent) if move.parent else None,
            source=names.of(move.source) if move.source else None,
            moved=amounts["moved"],
            copied=amounts["copied"],
            refilled=amounts["refilled"],
            allocated=amounts["allocated"],
            position=position,
        )

    return Site(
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
        moves=tuple(move_of(*each) for each in enumerate(node.moves)),
    )


def in_order(order: Order, sites: Sequence[Site]) -> list[Site]:
    given, known = order(list(sites)), set(sites)
    if not isinstance(given, Iterable):
        raise TypeError(f"the order returned {given!r}: it must return the sites")
    found: dict[Site, None] = {}
    for site in given:
        if not isinstance(site, Site) or site not in known:
            raise ValueError(f"the order returned {site!r}, which is not one of its sites")
        if site in found:
            raise ValueError(f"the order returned {site.name} at {site.location} twice")
        found[site] = None
    return list(found)


def priced_by(cost: Cost, names: Names) -> CostFunction:
    known: dict[graph.Node, list[float]] = {}

    def checked(site: Site, move: Move) -> float:
        given: object = cost(site, move)
        if isinstance(given, Real) and isfinite(given) and 0 <= float(given) <= _HIGHEST_COST:
            return float(given)
        raise ValueError(
            f"the cost function returned {given!r} for the move '{move.kind}' of {site.name} at "
            f"{site.location}: it must return a number from 0 to {_HIGHEST_COST:g}"
        )

    def price_of(prices: Prices, node: graph.Node, move: graph.Offer) -> float:
        if node not in known:
            site = site_of(node, prices, names)
            known[node] = [checked(site, each) for each in site.moves]
        return known[node][node.moves.index(move)]

    return price_of
