"""What a program materializes in a buffer that others can see has to stay there.

A witness is a view of such a buffer. It is read wherever the buffer may be, and when its block
ends, so no tensor that shares the buffer is updated in place meanwhile. For a memref, the blocks
that follow get witnesses of their own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from insitu.ir import Op, Value
from insitu.rules.model.graph import Node, Scope

Owner = Value | Op


@dataclass(eq=False, slots=True)
class Materialization:
    owner: Owner  # the memref, argument or global whose buffer it is
    destination: Owner
    witness: Node
    is_exclusive: bool = False  # no tensor may leave the block in this buffer
    is_kept: bool = True  # until the program gives the contents up


class Materializations:
    """By block, owner and destination."""

    def __init__(self) -> None:
        self._made: defaultdict[Scope, dict[Owner, dict[Owner, Materialization]]] = defaultdict(
            dict
        )

    def add(self, made: Materialization) -> None:
        row = self._made[made.witness.scope].setdefault(made.owner, {})
        row[made.destination] = made

    def into(self, owner: Owner, scope: Scope | None) -> Iterator[Materialization]:
        """Those made earlier in this block, or in one around it."""
        while scope:
            yield from self._made.get(scope, {}).get(owner, {}).values()
            scope = scope.parent

    def kept_in(self, scope: Scope) -> list[Materialization]:
        rows = self._made.get(scope, {}).values()
        return [made for row in rows for made in row.values() if made.is_kept]
