"""What a plan's moves imply for storage, as truths or as formulas over the moves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from typing import Generic, TypeVar

from insitu.analysis.memory.bounds.lifetimes import Access, Lifetimes, Span
from insitu.rules.model.graph import Node, Offer

Truth = bool | str  # known, or the name of a variable in SMT-LIB
Item = TypeVar("Item")
_DEEPEST = 32  # views to look through for a use; what lies deeper counts as no use


class Backwards(Generic[Item]):
    """Gathers items for each tensor and age, and gives each out before all it may be stored in.

    A tensor's age is the number of trips of its outermost loop that have begun since it was made.
    """

    def __init__(self, lifetimes: Lifetimes) -> None:
        self._lifetimes = lifetimes
        self._items: dict[tuple[Node, int], list[Item]] = {}
        self._pending: list[tuple[int, int, int, Node]] = []

    def add(self, node: Node, age: int, items: Iterable[Item]) -> None:
        if (node, age) not in self._items:
            group, rank = self._lifetimes.ranks[node]
            heappush(self._pending, (-group, age, -rank, node))
        self._items.setdefault((node, age), []).extend(items)

    def __iter__(self) -> Iterator[tuple[Node, int, list[Item]]]:
        while self._pending:
            _, age, _, node = heappop(self._pending)
            yield node, age, self._items[node, age]


class Conditions:
    """Conditions on the moves. Where `chosen` knows every move, they all come out as booleans.

    Otherwise each is defined once, since the formulas of neighbouring moments are much alike.
    """

    def __init__(
        self, lifetimes: Lifetimes, chosen: Callable[[Node, Offer], Truth], prefix: str
    ) -> None:
        self.definitions: list[str] = []
        self._names: dict[str, str] = {}  # by gate
        self._lifetimes, self._chosen, self._prefix = lifetimes, chosen, prefix
        self._used: dict[Node, Truth] = {}
        self._exits: dict[Node, dict[Node, Truth]] = {}
        self._begun: dict[tuple[Node, int], Truth] = {}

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
        gate = f"({operator} {' '.join(names)})"
        if gate not in self._names:
            name = self._names[gate] = f"{self._prefix}{len(self._names)}"
            self.definitions.append(f"(declare-const {name} Bool) (assert (=> {gate} {name}))")
        return self._names[gate]

    def makes(self, node: Node, move: Offer) -> Truth:
        return len(node.moves) == 1 or self._chosen(node, move)

    def is_fresh(self, node: Node) -> Truth:
        return self.any(self.makes(node, move) for move in node.moves if move.parent is None)

    def parents(self, node: Node) -> Iterator[tuple[Node, Truth]]:
        for move in node.moves:
            if move.parent and (made := self.makes(node, move)):
                yield move.parent, made
        if source := self._lifetimes.joins.get(node):
            yield source, True

    def holders(
        self, node: Node, age: int, is_later: bool
    ) -> Iterator[tuple[Node, int, Truth, Span | None]]:
        """Where it may be stored: in which tensor and age, on what condition, and only when.

        Loops are seen on their first trips, or if `is_later` on the third or the last before it.
        """
        lifetimes = self._lifetimes
        loop = lifetimes.outermost.get(node.scope)
        for parent, condition in self.parents(node):
            yield parent, age * (lifetimes.outermost.get(parent.scope) is loop), condition, None
        if head := lifetimes.heads.get(node):
            if is_later and age < head.earlier_trips:
                yield head.sent, age + 1, True, None
                return
            age *= lifetimes.outermost.get(head.init.scope) is loop
            yield head.init, age, self.stays(node), None
            if not age:
                yield head.init, age, True, head.loop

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
        if (node, moment) not in self._begun and depth <= _DEEPEST:
            self._begun[node, moment] = self.any(self._beginnings(node, moment, depth))
        return self._begun.get((node, moment), False)

    def _beginnings(self, node: Node, moment: int, depth: int) -> Iterator[Truth]:
        for access in self._lifetimes.accesses.get(node, ()):
            if access.since is not None and access.since <= moment:
                yield self.happens(access)
        for taker, move in self._lifetimes.takers.get(node, ()):
            if move.parent is node and self._lifetimes.moment(taker.point) <= moment:
                yield self.all([self.makes(taker, move), self.has_begun(taker, moment, depth + 1)])

    def stays(self, carried: Node) -> Truth:
        """Whether each trip hands back the buffer that it was given."""
        return self._exits_of(carried).get(carried, False)

    def _exits_of(self, carried: Node) -> dict[Node, Truth]:
        """Of the tensors that a trip begins with, those in which it may hand this one back."""
        if carried in self._exits:
            return self._exits[carried]
        lifetimes, exits = self._lifetimes, {}
        found = Backwards[Truth](lifetimes)
        found.add(lifetimes.heads[carried].sent, 0, [True])
        for node, _, reasons in found:
            reached = self.any(reasons)
            if node.point <= carried.point:
                exits[node] = reached
                continue
            inner = lifetimes.sent_to.get(node)
            if inner and carried.point < inner.point < node.point:  # so no loop is walked twice
                onward = list(self._exits_of(inner).items())
            else:
                onward = list(self.parents(node))
                if node in lifetimes.heads:
                    onward.append((lifetimes.heads[node].init, self.stays(node)))
            for parent, condition in onward:
                found.add(parent, 0, [self.all([reached, condition])])
        self._exits[carried] = exits
        return exits
