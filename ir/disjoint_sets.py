"""Union-find."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)


class DisjointSets(Generic[Item]):
    """An item that was never united is a set of its own."""

    def __init__(self) -> None:
        self._parents: dict[Item, Item] = {}

    def find(self, item: Item) -> Item:
        parents, root = self._parents, item
        while root in parents:
            root = parents[root]
        while item != root:
            parents[item], item = root, parents[item]
        return root

    def unite(self, first: Item, second: Item) -> bool:
        """False if they were in one set already. The first's set keeps its name."""
        first, second = self.find(first), self.find(second)
        if first != second:
            self._parents[second] = first
        return first != second

    def groups(self, items: Iterable[Item]) -> list[list[Item]]:
        groups = defaultdict(list)
        for item in items:
            groups[self.find(item)].append(item)
        return list(groups.values())
