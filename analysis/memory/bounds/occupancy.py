"""The bytes that are surely live at each moment. No schedule of the plan has a lower peak."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate

from msgspec import Struct

from insitu.analysis.memory.bounds.conditions import Backwards, Conditions, Truth
from insitu.analysis.memory.bounds.crests import Count, Crests
from insitu.analysis.memory.bounds.lifetimes import Access, Lifetimes, Span
from insitu.analysis.memory.profile import Interval, least_shared
from insitu.ir import Op
from insitu.rules.model.graph import Node, Offer
from insitu.rules.model.liveness import merged

Terms = list[tuple[Truth, int]]  # bytes that add up, each with the condition on which they count


class Gift(Struct, frozen=True):
    """The donated arguments of a function. Once dead, they can hold the buffers that `fit`.

    Those buffers then take at least nothing, and at least their bytes less the dead arguments'.
    """

    function: Op
    parameters: frozenset[Node]
    fits: Callable[[Node], bool]


class Occupancy:
    """`own` is added to every sum. With `adds_functions`, each function counts, and counts once."""

    def __init__(
        self,
        lifetimes: Lifetimes,
        size: Callable[[Node], int],
        gifts: Iterable[Gift],
        *,
        adds_functions: bool = False,
        packs: bool = False,
        own: int = 0,
    ) -> None:
        self.own = own
        self._lifetimes, self._size = lifetimes, size
        self._adds_functions, self._packs = adds_functions, packs
        self._gifts = {gift.function: gift for gift in gifts}
        self._donors = {node for gift in self._gifts.values() for node in gift.parameters}
        self._latest: tuple[Mapping[Node, Offer], Crests] | None = None
        self._spans: defaultdict[Op, list[tuple[int, int, Access]]] = defaultdict(list)
        for node, row in lifetimes.accesses.items():
            spans = ((*span, access) for access in row for span in access.spans)
            self._spans[lifetimes.function(node)] += spans

    def conditions(self, chosen: Callable[[Node, Offer], Truth], prefix: str = "") -> Conditions:
        return Conditions(self._lifetimes, chosen, prefix)

    def formula(self, count: Count, plans: Conditions) -> Terms:
        """The bytes that are live at one moment."""
        moment, is_later, counts_gifts = count
        found = Backwards[Truth](self._lifetimes)
        function = self._lifetimes.function_at(moment)
        spans = self._spans.get(function, ())
        for access in [access for start, end, access in spans if start <= moment < end]:
            found.add(access.node, 0, [plans.happens(access)])
        terms = []
        for node, age, reasons in found:
            if not (held := plans.any(reasons)):
                continue
            for holder, its_age, condition, span in plans.holders(node, age, is_later):
                if span is None or span[0] <= moment < span[1]:
                    found.add(holder, its_age, [plans.all([held, condition])])
            if node in self._donors:
                terms.append((counts_gifts and held, self._size(node)))
            elif (counts_gifts or not self._is_hosted(node)) and (fresh := plans.is_fresh(node)):
                begun = age > 0 or plans.has_begun(node, moment)
                terms.append((plans.all([held, fresh, begun]), self._bytes(node, is_later)))
        if counts_gifts and (gift := self._gifts.get(function)):
            terms.append((True, -sum(map(self._size, gift.parameters))))
        return [term for term in terms if all(term)]

    def least(self, moves: Mapping[Node, Offer]) -> int:
        """What no schedule of one plan can beat. It knows that an allocation is shared whole."""
        if not self._adds_functions or self._packs or self._gifts:
            return self.profile(moves).peak
        intervals: dict[Op, list[Interval]] = defaultdict(list)
        for node, start, end in self._holdings(moves, is_later=False):
            intervals[self._lifetimes.function(node)].append((start, end - 1, self._size(node)))
        return max(self.own + sum(map(least_shared, intervals.values())), self.profile(moves).peak)

    def profile(self, moves: Mapping[Node, Offer]) -> Crests:
        """The same sums, at all moments of one plan."""
        if self._latest is None or self._latest[0] is not moves:
            counts = self._counts(moves, is_later=False)
            if self._lifetimes.repeated:
                later = self._counts(moves, is_later=True)
                for moment in self._lifetimes.repeated:
                    counts[moment] = max(counts[moment], later[moment], key=lambda count: count[0])
            self._latest = moves, Crests(self._lifetimes, counts, self._adds_functions, self.own)
        return self._latest[1]

    def _counts(
        self, moves: Mapping[Node, Offer], *, is_later: bool
    ) -> list[tuple[int, bool, bool]]:
        apart, hosted = ([0] * (self._lifetimes.moments + 1) for _ in range(2))
        for node, start, end in self._holdings(moves, is_later=is_later):
            changes = hosted if node in self._donors or self._is_hosted(node) else apart
            changes[start] += (size := self._bytes(node, is_later))
            changes[end] -= size
        for function, gift in self._gifts.items():
            start, end = self._lifetimes.functions[function]
            hosted[start] -= (given := sum(map(self._size, gift.parameters)))
            hosted[end] += given
        pairs = zip(accumulate(apart), accumulate(hosted), strict=True)
        return [(own + max(left_over, 0), is_later, left_over > 0) for own, left_over in pairs]

    def _bytes(self, node: Node, is_later: bool) -> int:
        """A dynamic size in a loop is known only for the first trip."""
        may_differ = is_later and not node.is_static and node.scope in self._lifetimes.outermost
        return 0 if may_differ else self._size(node)

    def _is_hosted(self, node: Node) -> bool:
        gift = self._gifts and self._gifts.get(self._lifetimes.function(node))
        return bool(gift and gift.fits(node))

    def _holdings(
        self, moves: Mapping[Node, Offer], *, is_later: bool
    ) -> Iterator[tuple[Node, int, int]]:
        """When each new buffer and each donated argument is surely in use."""
        lifetimes = self._lifetimes
        plans = self.conditions(lambda node, move: moves[node] is move)
        found = Backwards[Span](lifetimes)
        begins: dict[Node, int] = defaultdict(lambda: lifetimes.moments)
        for node, row in lifetimes.accesses.items():
            for access in filter(plans.happens, row):
                found.add(node, 0, access.spans)
                if access.since is not None:
                    begins[node] = min(begins[node], access.since)
        for node, age, spans in found:
            held = merged(spans)
            for holder, its_age, condition, span in plans.holders(node, age, is_later):
                if condition:
                    found.add(holder, its_age, _clipped(held, *span) if span else held)
                    if node.moves:
                        begins[holder] = min(begins[holder], begins[node])
            if node in self._donors:
                yield from ((node, *span) for span in held)
            elif held and plans.is_fresh(node):
                first = 0 if age else begins[node]
                yield from ((node, *span) for span in _clipped(held, first, lifetimes.moments))


def _clipped(spans: list[Span], first: int, stop: int) -> list[Span]:
    clipped = ((max(start, first), min(end, stop)) for start, end in spans)
    return [(start, end) for start, end in clipped if start < end]
