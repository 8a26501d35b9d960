"""What a description knows so far of the storage that code beyond the tensors can reach."""

from __future__ import annotations

from msgspec import Struct, field

from insitu.ir import Block, Op, Value
from insitu.rules.extract.materializations import Materializations
from insitu.rules.extract.memref_aliases import MemrefAliases
from insitu.rules.model.graph import Node, Point


class OutsideStorage(Struct):
    aliases: MemrefAliases
    memrefs: dict[Value, Node] = field(default_factory=dict)  # the storage that each stands for
    materializations: Materializations = field(default_factory=Materializations)
    # The tensors that `to_buffer` has given away: each is read through its memref, or through any.
    exposed: list[tuple[Node, Value | None]] = field(default_factory=list)
    last_effect: Point = (0,)  # of an op on memrefs, or of a call
    last_access: Point = (0,)  # the same, but for ops that only make a view of a memref
    global_effects: dict[Op, Point] = field(default_factory=dict)  # the last load or store of each
    dying_loads: dict[Block, set[Op]] = field(default_factory=dict)  # of a global that is then dead
