"""A user's cost function, with its answers checked and made exact."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from numbers import Rational, Real

from insitu._output_sites import OutputSites
from insitu._sites import Cost, Move, Site, Sites
from insitu.analysis.cost.prices import Prices
from insitu.ir import Op, Program
from insitu.rules.model.graph import Graph, Offer
from insitu.rules.model.naming import Names

_HIGHEST_COST = 1e300  # so that a sum is still a float


class PricedBy:
    """What the planner asks of a cost function."""

    def __init__(self, cost: Cost, graph: Graph, names: Names) -> None:
        self._cost, self._graph, self._names = cost, graph, names
        self._sites: Sites | None = None

    def of_offer(self, prices: Prices, offer: Offer, amounts: Mapping[str, float]) -> Fraction:
        sites = self._sites = self._sites or Sites(self._graph, prices, self._names)
        return _price(self._cost, sites.of(offer.site), sites.as_made(offer, amounts))

    def of_output(self, output: Program, priced: Collection[Op]) -> Fraction:
        return total(self._cost, OutputSites(output, self._graph.options).fixed(priced))


def total(cost: Cost, sites: Iterable[Site]) -> Fraction:
    """Over the sites of an output."""
    return sum((_price(cost, site, site.moves[0]) for site in sites), Fraction())


def _price(cost: Cost, site: Site, move: Move) -> Fraction:
    given: object = cost(site, move)
    if not isinstance(given, Real) or given < 0 or not given <= _HIGHEST_COST:
        raise ValueError(
            f"the cost function returned {given!r} for the move '{move.kind}' of {site.name} at "
            f"{site.location}: it must return a number from 0 to {_HIGHEST_COST:g}"
        )
    if isinstance(given, Rational):
        return Fraction(int(given.numerator), int(given.denominator))
    # A float has 15 true digits. The rest would break the tie of 0.1 + 0.2 with 0.3.
    return Fraction(f"{float(given):.15g}")
