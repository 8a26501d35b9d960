"""The globals that hold a symbol table's constants."""

from __future__ import annotations

import re
from collections import Counter

from insitu.ir import UNIT, Attribute, Builder, Location, MemRefType, Op


class Constants:
    def __init__(self, table: Op, attributes: dict[str, Attribute]) -> None:
        self._table, self._attributes = table, attributes
        self._taken: set[str] | None = None
        self._names: dict[tuple[object, MemRefType], str] = {}
        self._counts: Counter[str] = Counter()
        self.builder = Builder()

    def name(self, value: Attribute, type_: MemRefType, location: Location) -> str:
        key = value.raw, type_  # MLIR keeps one object for equal attributes, however large
        if key not in self._names:
            name = self._names[key] = self._new_name(type_)
            self.builder.location = location
            attributes = {
                "sym_name": Attribute.string(name),
                "sym_visibility": Attribute.string("private"),
                "type": Attribute.of_type(type_),
                "initial_value": value.without_encoding(),
                "constant": UNIT,
            }
            self.builder.op("memref.global", [], [], attributes | self._attributes)
        return self._names[key]

    def _new_name(self, type_: MemRefType) -> str:
        if self._taken is None:
            self._taken = {op.get("sym_name") for op in self._table.body.ops}
        sizes = "".join(f"{size}x" for size in type_.shape or ())
        name = stem = re.sub(r"\W", "_", f"__constant_{sizes}{type_.element}")
        while name in self._taken:
            name = f"{stem}_{self._counts[stem]}"
            self._counts[stem] += 1
        self._taken.add(name)
        return name
