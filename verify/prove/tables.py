"""A mapping that is copied in one step, and compared with a copy in the time of their changes.

Each branch, trip and body forks the state, which has an entry for each buffer that ever was.
"""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import Any, Protocol, TypeVar

_BITS = 5  # of a serial, for each level of the tree
_EMPTY: dict[Any, Any] = {}
_ABSENT = object()


class Numbered(Protocol):
    serial: int


Key = TypeVar("Key", bound=Numbered)
Value = TypeVar("Value")


class Table(MutableMapping[Key, Value]):
    """A tree of three levels, whose nodes never change. Keys come in the order of their serials."""

    __slots__ = ("_root",)

    def __init__(self) -> None:
        self._root: dict[int, dict[int, dict[Key, Value]]] = _EMPTY

    def copy(self) -> Table[Key, Value]:
        other: Table[Key, Value] = Table()
        other._root = self._root
        return other

    def differences(self, other: Table[Key, Value]) -> list[Key]:
        """The keys that have another value in the other table, or that only one of them has."""
        found: list[Key] = []
        for ours, theirs in _unshared(self._root, other._root):
            for left, right in _unshared(ours, theirs):
                found += (x for x in left | right if left.get(x, _ABSENT) != right.get(x, _ABSENT))
        return sorted(found, key=lambda key: key.serial)

    def get(self, key: Key, default: Any = None) -> Any:
        return self._leaf(key).get(key, default)

    def __getitem__(self, key: Key) -> Value:
        return self._leaf(key)[key]

    def __contains__(self, key: Any) -> bool:
        return key in self._leaf(key)

    def __setitem__(self, key: Key, value: Value) -> None:
        self._own_leaf(key)[key] = value

    def __delitem__(self, key: Key) -> None:
        del self._own_leaf(key)[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self.differences(Table()))

    def __len__(self) -> int:
        return sum(len(leaf) for branch in self._root.values() for leaf in branch.values())

    def _leaf(self, key: Key) -> dict[Key, Value]:
        number = key.serial >> _BITS
        return self._root.get(number >> _BITS, _EMPTY).get(number, _EMPTY)

    def _own_leaf(self, key: Key) -> dict[Key, Value]:
        """A copy of the key's leaf, which no other table has yet."""
        number, leaf = key.serial >> _BITS, dict(self._leaf(key))
        branch = self._root.get(number >> _BITS, _EMPTY) | {number: leaf}
        self._root = self._root | {number >> _BITS: branch}
        return leaf


def _unshared(left: dict[int, Any], right: dict[int, Any]) -> Iterator[tuple[Any, Any]]:
    for number in left | right if left is not right else ():
        ours, theirs = left.get(number, _EMPTY), right.get(number, _EMPTY)
        if ours is not theirs:
            yield ours, theirs
