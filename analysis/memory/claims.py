"""Who owns a buffer, and how that passes through the places where control flow meets.

Each allocation has one owner at a time. Any other value that may refer to it *borrows* from the
owner's claim, which then lasts for as long as the borrower does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from insitu.analysis.memory.flow import FOREIGN
from insitu.ir.program import Block, Op, Value
from insitu.ir.types import I1
from insitu.rules.schedule import Condition, Heir, Point, Release

Item = TypeVar("Item", bound=Hashable)


@dataclass(frozen=True, slots=True, eq=False)
class Claim:
    """Roots that may refer to each other's allocations, with whether each owns its own."""

    owns: dict[Value, Condition]
    lenders: tuple[Claim, ...] = ()

    @property
    def name(self) -> Value:
        return next(iter(self.owns))


NOT_OURS = Claim({FOREIGN: False})


class Partition(Generic[Item]):
    def __init__(self) -> None:
        self._parents: dict[Item, Item] = {}

    def find(self, item: Item) -> Item:
        root = item
        while root in self._parents:
            root = self._parents[root]
        while item != root:
            self._parents[item], item = root, self._parents[item]
        return root

    def unite(self, first: Item, second: Item) -> bool:
        first, second = self.find(first), self.find(second)
        if first != second:
            self._parents[second] = first
        return first != second

    def groups(self, items: Iterable[Item]) -> list[list[Item]]:
        groups = defaultdict(list)
        for item in items:
            groups[self.find(item)].append(item)
        return list(groups.values())


class Scope:
    """The claims that one block must settle. Times are the positions of its ops."""

    def __init__(self) -> None:
        self.users: dict[Claim, int] = {}  # its borrowers, and itself until its last use
        self._expiring: dict[int, list[Claim]] = defaultdict(list)

    def add(self, claim: Claim, last_use: int) -> None:
        self.users[claim] = 1
        self._expiring[last_use].append(claim)
        for lender in claim.lenders:
            if lender in self.users:
                self.users[lender] += 1

    def ending(self, time: int) -> list[Claim]:
        """The claims that nothing needs after this time, each before its lenders."""
        return self._count_down(time)[0]

    def expire(self, time: int) -> list[Claim]:
        if time not in self._expiring:
            return []
        ended, users = self._count_down(time)
        self.users.update(users)
        for claim in ended:
            del self.users[claim]
        return ended

    def _count_down(self, time: int) -> tuple[list[Claim], dict[Claim, int]]:
        ended, users = [], dict[Claim, int]()
        pending = self._expiring.get(time, [])[::-1]
        while pending:
            claim = pending.pop()
            users[claim] = users.get(claim, self.users[claim]) - 1
            if not users[claim]:
                ended.append(claim)
                pending += [lender for lender in claim.lenders if lender in self.users]
        return ended, users


class Meeting:
    """What holds for a row of buffers, whichever way control came. Facts are only ever added."""

    def __init__(self, senders: Iterable[Point], receivers: Iterable[Op | Block]) -> None:
        self.sent: dict[Point, list[Condition]] = {sender: [] for sender in senders}
        self.flags: dict[Op | Block, dict[int, Value]] = {receiver: {} for receiver in receivers}
        self.changes = 0
        self._owns: dict[int, set[bool]] = defaultdict(set)
        self._lenders: dict[int, dict[Value, None]] = defaultdict(dict)
        self._siblings: Partition[int] = Partition()

    def note(self, position: int, owns: Condition, lenders: Iterable[Value]) -> None:
        before = len(self._owns[position]) + len(self._lenders[position])
        self._owns[position] |= {owns} if isinstance(owns, bool) else {False, True}
        self._lenders[position].update(dict.fromkeys(lenders))
        self.changes += len(self._owns[position]) + len(self._lenders[position]) - before

    def send(
        self, sender: Point, row: Sequence[tuple[Value, Claim]], settled: Collection[Claim]
    ) -> list[Release]:
        """Pass on the row's roots. What `settled` owns goes with them, or is freed on the way."""
        related: Partition[Claim] = Partition()
        for claim in settled:
            for lender in claim.lenders:
                if lender in settled:
                    related.unite(claim, lender)
        positions: dict[Claim, list[int]] = defaultdict(list)
        sent = self.sent[sender] = [False] * len(row)
        for position, (_, claim) in enumerate(row):
            if claim in settled:
                positions[related.find(claim)].append(position)
            else:
                self.note(position, False, [claim.name])
        releases = []
        for claims in related.groups(settled):
            places = positions[related.find(claims[0])]
            releases += self._bequeath(claims, {n: row[n][0] for n in places}, sent)
            outside = [x.name for claim in claims for x in claim.lenders if x not in settled]
            if places and not outside and len({row[n][0] for n in places}) == 1:
                sent[places[0]] = True  # it can only be one of the allocations given up here
            for position in places:
                self.note(position, sent[position], () if sent[position] is True else outside)
            if any(sent[position] is not True for position in places):
                self.changes += sum(self._siblings.unite(places[0], other) for other in places)
        return releases

    def receive(
        self, receiver: Op | Block, row: Sequence[Value | None]
    ) -> list[tuple[dict[Value, Condition], list[Value]]]:
        """For each group of siblings among the row's roots, what they own and who lends to them."""
        groups = []
        for group in self._siblings.groups(range(len(row))):
            owns = {v: self._condition(receiver, n) for n in group if (v := row[n]) is not None}
            if owns:
                groups.append((owns, [lender for n in group for lender in self._lenders[n]]))
        return groups

    def _condition(self, receiver: Op | Block, position: int) -> Condition:
        if len(self._owns[position]) < 2:
            return True in self._owns[position]
        return self.flags[receiver].setdefault(position, Value(I1))

    @staticmethod
    def _bequeath(
        claims: list[Claim], passed: dict[int, Value], sent: list[Condition]
    ) -> list[Release]:
        left = {root: owns for claim in claims for root, owns in claim.owns.items()}
        heirs = {}
        for position, root in passed.items():
            if root in left:
                sent[position] = left.pop(root)
                if sent[position] is not True:  # an owner cannot share another owner's allocation
                    heirs[position] = root
        releases = []
        for root, owns in left.items():
            if owns is not False:
                flags = {position: Value(I1) for position in heirs}
                listed = tuple(Heir(heirs[n], sent[n], flag) for n, flag in flags.items())
                releases.append(Release(root, owns, listed))
                for position, flag in flags.items():
                    sent[position] = flag
        return releases
