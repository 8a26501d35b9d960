"""The bytes that are surely live at each moment. No schedule of the plan has a lower peak."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import accumulate

from insitu.analysis.peak.lifetimes import Access, Lifetimes, Span
from insitu.ir import Op
from insitu.ir.program import is_public
from insitu.rules.model.graph import Move, Node
from insitu.rules.model.liveness import merged

Truth = bool | str  # known, or the name of a variable in SMT-LIB
# Moments whose bytes add up: one in each public function, and one in each call that it is within.
Witness = tuple[int, ...]
_DEEPEST = 32  # views to look through for a use; what lies deeper counts as no use


@dataclass(frozen=True, slots=True)
class Formula:
    """The bytes live at one moment."""

    definitions: str
    terms: list[tuple[Truth, int]]


class Occupancy:
    def __init__(self, lifetimes: Lifetimes, size: Callable[[Node], int]) -> None:
        self._lifetimes, self._size = lifetimes, size
        accesses = (access for row in lifetimes.accesses.values() for access in row)
        self._spans = [(*span, access) for access in accesses for span in access.spans]

    def formula(self, moment: int, chosen: Callable[[Node, Move], Truth]) -> Formula:
        plans = _Plans(self._lifetimes, chosen, f"m{moment}_")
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
            if (fresh := plans.is_fresh(node)) and (size := self._size(node)):
                terms.append((plans.all([held, fresh, plans.has_begun(node, moment)]), size))
        return Formula("\n".join(plans.definitions), [term for term in terms if term[0]])

    def profile(self, moves: Mapping[Node, Move]) -> Profile:
        """The same sums, at all moments of one plan."""
        lifetimes = self._lifetimes
        plans = _Plans(lifetimes, lambda node, move: moves[node] is move, "")
        spans: dict[Node, list[Span]] = defaultdict(list)
        begins: dict[Node, int] = defaultdict(lambda: lifetimes.moments)
        for node, row in lifetimes.accesses.items():
            for access in filter(plans.happens, row):
                spans[node] += access.spans
                if access.since is not None:
                    begins[node] = min(begins[node], access.since)
        changes = [0] * (lifetimes.moments + 1)
        for node in lifetimes.latest_first:
            held = merged(spans.pop(node, ()))
            for parent, _ in plans.parents(node):
                spans[parent] += held
                if node.moves:
                    begins[parent] = min(begins[parent], begins[node])
            if head := lifetimes.heads.get(node):
                spans[head.init] += held if plans.stays(node) else _clipped(held, *head.loop)
            if held and plans.is_fresh(node):
                for start, end in _clipped(held, begins[node], lifetimes.moments):
                    changes[start] += self._size(node)
                    changes[end] -= self._size(node)
        return Profile(lifetimes, list(accumulate(changes)))


class Profile:
    def __init__(self, lifetimes: Lifetimes, live: list[int]) -> None:
        self._lifetimes, self._live = lifetimes, live
        self._highest: dict[Op, int] = {}  # the moment of each function's peak
        self._callees: dict[int, Op] = {}  # but for those that recur
        for function, (start, end) in lifetimes.functions.items():
            for moment in range(start, end):
                if (callee := lifetimes.callees.get(moment)) in self._highest:
                    self._callees[moment] = callee
                    live[moment] += live[self._highest[callee]]
            if start < end:
                self._highest[function] = max(range(start, end), key=live.__getitem__)
        self._entries = {f: moment for f, moment in self._highest.items() if is_public(f)}
        self.peak = sum(live[moment] for moment in self._entries.values())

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
            yield tuple([inner for outer in moments for inner in self._within(outer)])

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
