"""Rows with their conditions, looked up by any of their columns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from insitu.rules.engine.conditions import Condition
from insitu.rules.engine.syntax import Row, Signature

Entry = tuple[Row, Condition]  # a row that stands twice holds under either condition
Key = tuple[Hashable | None, ...]  # None where a column may hold anything
Lookup = Callable[[Signature, Key], Sequence[Entry]]


class Table:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._entries = list(entries)
        self._indexes: dict[tuple[int, ...], dict[Row, list[Entry]]] = {}

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        for columns, index in self._indexes.items():
            index.setdefault(tuple([entry[0][at] for at in columns]), []).append(entry)

    def rows(self, key: Key) -> Sequence[Entry]:
        columns = tuple([at for at, value in enumerate(key) if value is not None])
        if not columns:
            return self._entries
        if columns not in self._indexes:
            index = self._indexes[columns] = {}
            for entry in self._entries:
                index.setdefault(tuple([entry[0][at] for at in columns]), []).append(entry)
        return self._indexes[columns].get(tuple([key[at] for at in columns]), ())


def fits(row: Row, key: Key) -> bool:
    return all(wanted is None or wanted == value for value, wanted in zip(row, key, strict=True))
