"""Who owns a buffer, and how that passes through the places where control flow meets.

Each allocation has one owner at a time. Any other value that may refer to it *borrows* from the
owner, which then lasts for as long as the borrower does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import Struct

from insitu.analysis.buffers.ops import FOREIGN
from insitu.ir.disjoint_sets import DisjointSets
from insitu.ir.program import Block, Op, Value
from insitu.ir.types import I1
from insitu.rules.schedule import Condition, Heir, Point, Release


class Owner(Struct, frozen=True, eq=False):
    """Roots that may refer to each other's allocations, with whether each owns its own."""

    owns: dict[Value, Condition]
    lenders: tuple[Owner, ...] = ()

    @property
    def name(self) -> Value:
        return next(iter(self.owns))


NOT_OURS = Owner({FOREIGN: False})


def until_stable(joins: Collection[Join]) -> Iterator[None]:
    """Yields again for as long as the last round taught the joins something."""
    known = None
    while known != (now := sum(join.changes for join in joins)):
        known = now
        yield


class OpenOwners:
    """The owners that one block must settle. Times are the positions of its ops."""

    def __init__(self) -> None:
        self.users: dict[Owner, int] = {}  # its borrowers, and itself until its last use
        self._expiring: dict[int, list[Owner]] = defaultdict(list)

    def add(self, owner: Owner, last_use: int) -> None:
        self.users[owner] = 1
        self._expiring[last_use].append(owner)
        for lender in owner.lenders:
            if lender in self.users:
                self.users[lender] += 1

    def ending(self, time: int) -> list[Owner]:
        """The owners that nothing needs after this time, each before its lenders."""
        return self._count_down(time)[0]

    def expire(self, time: int) -> list[Owner]:
        if time not in self._expiring:
            return []
        ended, users = self._count_down(time)
        self.users.update(users)
        for owner in ended:
            del self.users[owner]
        return ended

    def _count_down(self, time: int) -> tuple[list[Owner], dict[Owner, int]]:
        ended, users = [], dict[Owner, int]()
        pending = self._expiring.get(time, [])[::-1]
        while pending:
            owner = pending.pop()
            users[owner] = users.get(owner, self.users[owner]) - 1
            if not users[owner]:
                ended.append(owner)
                pending += [lender for lender in owner.lenders if lender in self.users]
        return ended, users


class Join:
    """What holds for a row of buffers, whichever way control came. Facts are only ever added."""

    def __init__(self, senders: Iterable[Point], receivers: Iterable[Op | Block]) -> None:
        self.sent: dict[Point, list[Condition]] = {sender: [] for sender in senders}
        self.flags: dict[Op | Block, dict[int, Value]] = {receiver: {} for receiver in receivers}
        self.changes = 0
        self._owns: dict[int, set[bool]] = defaultdict(set)
        self._lenders: dict[int, dict[Value, None]] = defaultdict(dict)
        self._siblings: DisjointSets[int] = DisjointSets()

    def note(self, position: int, owns: Condition, lenders: Iterable[Value]) -> None:
        before = len(self._owns[position]) + len(self._lenders[position])
        self._owns[position] |= {owns} if isinstance(owns, bool) else {False, True}
        self._lenders[position].update(dict.fromkeys(lenders))
        self.changes += len(self._owns[position]) + len(self._lenders[position]) - before

    def send(
        self, sender: Point, row: Sequence[tuple[Value, Owner]], settled: Collection[Owner]
    ) -> list[Release]:
        """Pass on the row's roots. What `settled` owns goes with them, or is freed on the way."""
        related: DisjointSets[Owner] = DisjointSets()
        for owner in settled:
            for lender in owner.lenders:
                if lender in settled:
                    related.unite(owner, lender)
        positions: dict[Owner, list[int]] = defaultdict(list)
        sent = self.sent[sender] = [False] * len(row)
        for position, (_, owner) in enumerate(row):
            if owner in settled:
                positions[related.find(owner)].append(position)
            else:
                self.note(position, False, [owner.name])
        releases = []
        for owners in related.groups(settled):
            places = positions[related.find(owners[0])]
            releases += self._bequeath(owners, {n: row[n][0] for n in places}, sent)
            outside = [x.name for owner in owners for x in owner.lenders if x not in settled]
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
        owners: list[Owner], passed: dict[int, Value], sent: list[Condition]
    ) -> list[Release]:
        left = {root: owns for owner in owners for root, owns in owner.owns.items()}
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
