"""What a strategy of the user's own is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import update_wrapper
from typing import Generic, TypeVar

from insitu._sites import Move, Site, in_order
from insitu.analysis.cost.prices import MAIN
from insitu.analysis.solve import assignment, greedy
from insitu.rules.model.graph import Node, Offer

Item = TypeVar("Item")


class Strategy:
    """Marks a function of an `Assignment`, so that it can stand wherever an order can."""

    def __init__(self, function: Callable[[Assignment], object]) -> None:
        if not callable(function):
            raise TypeError(f"a strategy must be a function, not {type(function).__name__}")
        update_wrapper(self, function)
        self._function = function

    def __call__(self, state: Assignment) -> object:
        return self._function(state)


class Assignment:
    """A move for each site, to be changed. It starts legal, with a new buffer wherever it may."""

    def __init__(
        self,
        state: assignment.Assignment,
        sites: Sequence[Site],
        site_of: Callable[[Node], Site],
        node_of: Callable[[Site], Node],
    ) -> None:
        self._state, self._site, self._node = state, site_of, node_of
        self.sites = sites
        self.moves: Mapping[Site, Move] = _BySite(self.sites, self._move)
        self.conflicts: Mapping[Site, list[Site]] = _BySite(self.sites, self._neighbours)

    @property
    def parts(self) -> list[list[Site]]:
        """The sites that have a choice left, in groups that do not bear on each other."""
        return [list(map(self._site, part.sites)) for part in self._state.parts.open]

    @property
    def violations(self) -> int:
        """How many conflicts the moves have as they stand. There must be none at the end."""
        return self._state.violations

    @property
    def cost(self) -> float:
        """In the first criterion, less the ops that no move can change."""
        return self._state.problem.prices.amount(MAIN, self._state.cost[MAIN])

    def offers(self, site: Site) -> list[Move]:
        """The site's moves, less those that are known to be illegal whatever the others are."""
        node = self._node(site)
        return [site.moves[node.moves.index(offer)] for offer in self._state.offers(node)]

    def is_legal(self, site: Site, move: Move) -> bool:
        """True if it would add nothing to `violations`, with the other sites as they stand."""
        return self._state.is_legal(self._offer(site, move))

    def take(self, site: Site, move: Move) -> None:
        """Any of the site's `offers`: one that is not legal so far may be after another step."""
        offer = self._offer(site, move)
        if offer not in self._state.offers(offer.site):
            where = f"{site.name} at {site.location}"
            raise ValueError(f"no legal plan takes the move '{move.kind}' of {where}")
        self._state.take(offer)

    def undo(self) -> None:
        """Takes back the latest `take` or `descend`."""
        self._state.undo()

    def descend(self, sites: Iterable[Site], *, in_stages: bool = True) -> None:
        """Gives each of these in turn its first legal offer, as the greedy strategies do."""
        nodes = [self._node(site) for site in in_order(lambda _: sites, self.sites)]
        graph = self._state.problem.graph
        self._state.descend(greedy.in_stages(graph, nodes) if in_stages else nodes)

    def _offer(self, site: Site, move: Move) -> Offer:
        node = self._node(site)
        if move not in site.moves:
            raise ValueError(f"{site.name} has no move {move!r}")
        return node.moves[move.position]

    def _move(self, site: Site) -> Move:
        node = self._node(site)
        return site.moves[node.moves.index(self._state.move(node))]

    def _neighbours(self, site: Site) -> list[Site]:
        return list(map(self._site, self._state.neighbours(self._node(site))))


class _BySite(Mapping[Site, Item], Generic[Item]):
    """Each item is worked out when it is asked for."""

    def __init__(self, sites: Iterable[Site], item_of: Callable[[Site], Item]) -> None:
        self._sites, self._item_of = dict.fromkeys(sites), item_of

    def __getitem__(self, site: Site) -> Item:
        if site not in self._sites:
            raise KeyError(site)
        return self._item_of(site)

    def __iter__(self) -> Iterator[Site]:
        return iter(self._sites)

    def __len__(self) -> int:
        return len(self._sites)
