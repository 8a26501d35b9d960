"""The bytes that are surely live at each moment. No schedule of the plan has a lower peak."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import accumulate

from insitu.analysis.memory.profile import Interval, least_shared
from insitu.analysis.peak.lifetimes import Access, Lifetimes, Span
from insitu.ir import Op
from insitu.ir.program import is_public
from insitu.rules.model.graph import Move, Node
from insitu.rules.model.liveness import merged

Truth = bool | str  # known, or the name of a variable in SMT-LIB
# Moments whose bytes add up: one in each public function, and one in each call that it is within.
# Each is doubled, with 1 added if it counts donated arguments and the buffers that fit them.
Witness = tuple[int, ...]
_DEEPEST = 32  # views to look through for a use; what lies deeper counts as no use


@dataclass(frozen=True, slots=True)
class Formula:
    """The bytes live at one moment."""

    definitions: str
    terms: list[tuple[Truth, int]]


@dataclass(frozen=True, slots=True)
class Gift:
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
        accesses = (access for row in lifetimes.accesses.values() for access in row)
        self._spans = [(*span, access) for access in accesses for span in access.spans]

    def formula(self, row: int, chosen: Callable[[Node, Move], Truth], prefix: str) -> Formula:
        moment, counts_gifts = divmod(row, 2)
        plans = _Plans(self._lifetimes, chosen, f"{prefix}{row}_")
        reasons: dict[Node, list[Truth]] = {}
        pending: list[_Latest] = []

        def hold(node: Node, reason: Truth) -> None:
            if reason is not False:
                if node not in reasons:
                    heappush(pending, _Latest(node))
                reasons.setdefault(node, []).append(reason)

        for access in [access for start, end, access in self._spans if start <= moment < end]:
            hold(access.node, plans.happens(access))
        terms = []
        while pending:
            node = heappop(pending).node
            held = plans.any(reasons[node])
            for parent, condition in plans.parents(node):
                hold(parent, plans.all([held, condition]))
            if head := self._lifetimes.heads.get(node):
                within = head.loop[0] <= moment < head.loop[1]
                hold(head.init, plans.all([held, within or plans.stays(node)]))
            if self._is_donor(node):
                terms.append((counts_gifts == 1 and held, self._size(node)))
            elif (counts_gifts or not self._is_hosted(node)) and (fresh := plans.is_fresh(node)):
                begun = plans.has_begun(node, moment)
                terms.append((plans.all([held, fresh, begun]), self._size(node)))
        for function, gift in self._gifts.items() if counts_gifts else ():
            if moment in range(*self._lifetimes.functions[function]):
                terms.append((True, -sum(map(self._size, gift.parameters))))
        return Formula("\n".join(plans.definitions), [term for term in terms if all(term)])

    def least(self, moves: Mapping[Node, Move]) -> int:
        """What no schedule of one plan can beat. It knows that an allocation is shared whole."""
        if not self._adds_functions or self._packs or self._gifts:
            return self.profile(moves).peak
        intervals: dict[Op, list[Interval]] = defaultdict(list)
        for node, start, end in self._holdings(moves):
            intervals[self._lifetimes.function(node)].append((start, end - 1, self._size(node)))
        return self.own + sum(map(least_shared, intervals.values()))

    def profile(self, moves: Mapping[Node, Move]) -> Profile:
        """The same sums, at all moments of one plan."""
        lifetimes = self._lifetimes
        apart, hosted = ([0] * (lifetimes.moments + 1) for _ in range(2))
        for node, start, end in self._holdings(moves):
            changes = hosted if self._is_donor(node) or self._is_hosted(node) else apart
            changes[start] += self._size(node)
            changes[end] -= self._size(node)
        for function, gift in self._gifts.items():
            start, end = lifetimes.functions[function]
            hosted[start] -= (given := sum(map(self._size, gift.parameters)))
            hosted[end] += given
        left_over = [max(size, 0) for size in accumulate(hosted)]
        live = list(map(int.__add__, accumulate(apart), left_over))
        return Profile(lifetimes, live, left_over, self._adds_functions, self.own)

    def _is_donor(self, node: Node) -> bool:
        return node in self._donors

    def _is_hosted(self, node: Node) -> bool:
        gift = self._gifts and self._gifts.get(self._lifetimes.function(node))
        return bool(gift and gift.fits(node))

    def _holdings(self, moves: Mapping[Node, Move]) -> Iterator[tuple[Node, int, int]]:
        """When each new buffer and each donated argument is surely in use."""
        lifetimes = self._lifetimes
        plans = _Plans(lifetimes, lambda node, move: moves[node] is move, "")
        spans: dict[Node, list[Span]] = defaultdict(list)
        begins: dict[Node, int] = defaultdict(lambda: lifetimes.moments)
        for node, row in lifetimes.accesses.items():
            for access in filter(plans.happens, row):
                spans[node] += access.spans
                if access.since is not None:
                    begins[node] = min(begins[node], access.since)
        for node in lifetimes.latest_first:
            held = merged(spans.pop(node, ()))
            for parent, _ in plans.parents(node):
                spans[parent] += held
                if node.moves:
                    begins[parent] = min(begins[parent], begins[node])
            if head := lifetimes.heads.get(node):
                spans[head.init] += held if plans.stays(node) else _clipped(held, *head.loop)
            if self._is_donor(node):
                yield from ((node, *span) for span in held)
            elif held and plans.is_fresh(node):
                yield from ((node, *s) for s in _clipped(held, begins[node], lifetimes.moments))


class Profile:
    def __init__(
        self, lifetimes: Lifetimes, live: list[int], left_over: list[int], adds_all: bool, own: int
    ) -> None:
        self._lifetimes, self._live, self._left_over = lifetimes, live, left_over
        self._highest: dict[Op, int] = {}  # the moment of each function's peak
        self._callees: dict[int, Op] = {}  # but for those that recur
        for function, (start, end) in lifetimes.functions.items():
            for moment in range(start, end):
                if not adds_all and (callee := lifetimes.callees.get(moment)) in self._highest:
                    self._callees[moment] = callee
                    live[moment] += live[self._highest[callee]]
            if start < end:
                self._highest[function] = max(range(start, end), key=live.__getitem__)
        self._entries = {
            f: moment for f, moment in self._highest.items() if adds_all or is_public(f)
        }
        self.peak = own + sum(live[moment] for moment in self._entries.values())

    def above(self, most: int) -> Iterator[Witness]:
        """The crests that exceed so many bytes, highest first."""
        live, found = self._live, []
        for function, highest in self._entries.items():
            start, end = self._lifetimes.functions[function]
            for moment in range(start, end):
                total = self.peak - live[highest] + live[moment]
                around = live[max(moment - 1, start) : min(moment + 2, end)]
                if total > most and live[moment] == max(around):
                    found.append((-total, moment, function))
        for _, moment, function in sorted(found, key=lambda crest: crest[:2]):
            moments = {**self._entries, function: moment}.values()
            within = (inner for outer in moments for inner in self._within(outer))
            yield tuple([2 * each + bool(self._left_over[each]) for each in within])

    def _within(self, moment: int) -> Iterator[int]:
        yield moment
        while moment in self._callees:
            yield (moment := self._highest[self._callees[moment]])


@dataclass(frozen=True, slots=True)
class _Latest:
    """Orders a tensor before all that it may be stored in."""

    node: Node

    def __lt__(self, other: _Latest) -> bool:
        return (self.node.point, self.node.id) > (other.node.point, other.node.id)


class _Plans:
    """Conditions on the moves. Where `chosen` knows every move, they all come out as booleans."""

    def __init__(
        self, lifetimes: Lifetimes, chosen: Callable[[Node, Move], Truth], prefix: str
    ) -> None:
        self.definitions: list[str] = []
        self._lifetimes, self._chosen, self._prefix = lifetimes, chosen, prefix
        self._used: dict[Node, Truth] = {}
        self._stays: dict[Node, Truth] = {}
        self._begun: dict[Node, Truth] = {}

    def all(self, truths: Iterable[Truth]) -> Truth:
        return self._gate("and", False, truths)

    def any(self, truths: Iterable[Truth]) -> Truth:
        return self._gate("or", True, truths)

    def _gate(self, operator: str, decisive: bool, truths: Iterable[Truth]) -> Truth:
        names = []
        for truth in truths:
            if truth is decisive:
                return decisive
            if isinstance(truth, str):
                names.append(truth)
        if len(names) < 2:
            return names[0] if names else not decisive
        name = f"{self._prefix}{len(self.definitions)}"
        gate = f"({operator} {' '.join(names)})"
        self.definitions.append(f"(declare-const {name} Bool) (assert (=> {gate} {name}))")
        return name

    def makes(self, node: Node, move: Move) -> Truth:
        return len(node.moves) == 1 or self._chosen(node, move)

    def is_fresh(self, node: Node) -> Truth:
        return self.any(self.makes(node, move) for move in node.moves if move.parent is None)

    def parents(self, node: Node) -> Iterator[tuple[Node, Truth]]:
        for move in node.moves:
            if move.parent and (made := self.makes(node, move)):
                yield move.parent, made
        if source := self._lifetimes.joins.get(node):
            yield source, True

    def happens(self, access: Access) -> Truth:
        if access.user is None:
            return True
        made = access.move is None or self.makes(access.user, access.move)
        return made and self.all([made, self._is_used(access.user, 0)])

    def _is_used(self, node: Node, depth: int) -> Truth:
        if node in self._lifetimes.surely_used or depth > _DEEPEST:
            return node in self._lifetimes.surely_used
        if node not in self._used:
            self._used[node] = self.any(
                self.all([self.makes(taker, move), self._is_used(taker, depth + 1)])
                for taker, move in self._lifetimes.takers.get(node, ())
            )
        return self._used[node]

    def has_begun(self, node: Node, moment: int, depth: int = 0) -> Truth:
        """Whether an op has needed the buffer by now. It is not allocated before that."""
        if node not in self._begun and depth <= _DEEPEST:
            self._begun[node] = self.any(self._beginnings(node, moment, depth))
        return self._begun.get(node, False)

    def _beginnings(self, node: Node, moment: int, depth: int) -> Iterator[Truth]:
        for access in self._lifetimes.accesses.get(node, ()):
            if access.since is not None and access.since <= moment:
                yield self.happens(access)
        for taker, move in self._lifetimes.takers.get(node, ()):
            if move.parent is node and self._lifetimes.moment(taker.point) <= moment:
                yield self.all([self.makes(taker, move), self.has_begun(taker, moment, depth + 1)])

    def stays(self, carried: Node) -> Truth:
        """Whether each trip hands back the buffer that it was given."""
        if carried not in self._stays:
            heads, sent = self._lifetimes.heads, self._lifetimes.heads[carried].sent
            reasons: dict[Node, list[Truth]] = {sent: [True]}
            pending = [_Latest(sent)]
            while pending and (node := heappop(pending).node).point > carried.point:
                reached, onward = self.any(reasons[node]), list(self.parents(node))
                if node in heads:
                    onward.append((heads[node].init, self.stays(node)))
                for parent, condition in onward:
                    if parent not in reasons:
                        heappush(pending, _Latest(parent))
                    reasons.setdefault(parent, []).append(self.all([reached, condition]))
            self._stays[carried] = self.any(reasons.get(carried, ()))
        return self._stays[carried]


def _clipped(spans: list[Span], first: int, stop: int) -> list[Span]:
    clipped = ((max(start, first), min(end, stop)) for start, end in spans)
    return [(start, end) for start, end in clipped if start < end]
