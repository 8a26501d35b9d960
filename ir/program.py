"""Immutable programs. Values, ops and blocks compare by identity, so they serve as keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Any

from msgspec import Struct
from pyrsistent import PMap, pmap

from insitu.ir.attributes import Attribute
from insitu.ir.decode import DYNAMIC
from insitu.ir.errors import NOWHERE, Location
from insitu.ir.types import PlainType, Type

NO_ATTRIBUTES: PMap[str, Attribute] = pmap()

MODULES = ("builtin.module", "gpu.module")


class Value(Struct, frozen=True, eq=False):
    type: Type
    location: Location = NOWHERE


Index = int | Value  # an offset, size or stride: a constant, or known only at run time


class Op(Struct, frozen=True, eq=False):
    name: str
    operands: tuple[Value, ...] = ()
    results: tuple[Value, ...] = ()
    attributes: PMap[str, Attribute] = NO_ATTRIBUTES
    regions: tuple[Region, ...] = ()
    successors: tuple[int, ...] = ()  # positions of blocks in the enclosing region
    location: Location = NOWHERE
    # For a structured linalg op, an array with each operand's map. Named ops leave it implicit.
    indexing_maps: Attribute | None = None
    # For an unregistered op, MLIR's own object, which alone holds its properties, and its module.
    origin: Any = None
    # The flags of a registered op that are no attributes, as text. The writer drops them.
    properties: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Op({self.name} at {self.location})"

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def body(self) -> Block:
        """The entry block of the first region."""
        return self.regions[0][0]

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute's Python value."""
        attribute = self.attributes.get(name)
        return default if attribute is None else attribute.value

    def segments(self) -> list[tuple[Value, ...]]:
        """The operands, in the groups that `operandSegmentSizes` gives."""
        ends = accumulate(self.get("operandSegmentSizes"), initial=0)
        return [self.operands[start:end] for start, end in pairwise(ends)]

    def mixed(self, name: str, dynamic: Sequence[Value]) -> tuple[Index, ...]:
        """A list such as `static_sizes`, with the given operands in its dynamic places."""
        operands = iter(dynamic)
        return tuple(next(operands) if item == DYNAMIC else item for item in self.get(name))

    def walk(self) -> Iterator[Op]:
        """This op and all within it, in source order."""
        pending = [self]
        while pending:
            op = pending.pop()
            yield op
            for region in op.regions[::-1]:
                for block in region[::-1]:
                    pending += block.ops[::-1]


class Block(Struct, frozen=True, eq=False, dict=True):
    arguments: tuple[Value, ...]
    ops: tuple[Op, ...]

    @property
    def terminator(self) -> Op:
        return self.ops[-1]

    @cached_property
    def is_scalar(self) -> bool:
        """True for the body of a linalg op that only computes with scalars.

        Most of a model's ops lie in such bodies, and what minds only buffers or calls skips them.
        """
        if not self.ops or self.ops[-1].name != "linalg.yield":
            return False
        for op in self.ops:
            if op.regions or not _is_arithmetic(op.name):
                return False
            for value in op.operands + op.results:
                if type(value.type) is not PlainType:
                    return False
        return all(type(value.type) is PlainType for value in self.arguments)


@cache
def _is_arithmetic(name: str) -> bool:
    others = "cf.assert", "linalg.index", "linalg.yield"
    return name in others or name.startswith(("arith.", "complex.", "math."))


Region = tuple[Block, ...]


class Program(Struct, frozen=True, eq=False, dict=True):
    """A module. `context` is MLIR's, which owns the constants and resources that it refers to."""

    module: Op
    name: str
    context: Any
    # What gives the text that was read, and the module that it made.
    parsed: tuple[Callable[[], str | None], Op] | None = None
    is_lowered: bool = False
    is_fused: bool = False
    is_literal: bool = False  # each value is built where its op says
    is_split: bool = False  # some ops run a slice at a time
    made_by: tuple[str, ...] = ()  # a move's name for each of its edits
    # What loops carry whose inits a move has chosen, and the program has not named as destinations.
    borrowers: frozenset[Value] = frozenset()

    def __repr__(self) -> str:
        return f"Program({self.name!r})"

    @cached_property
    def ops(self) -> tuple[Op, ...]:
        """All of them, in source order."""
        return tuple(self.module.walk())

    @cached_property
    def outer_ops(self) -> tuple[tuple[Block, Op], ...]:
        """Those outside scalar bodies, with their blocks. Each block follows the one around it."""
        found = []
        pending = [block for region in self.module.regions for block in region]
        for block in pending:
            for op in () if block.is_scalar else block.ops:
                found.append((block, op))
                for region in op.regions:
                    pending += region
        return tuple(found)

    @property
    def passes(self) -> tuple[str, ...]:
        """How it differs from its source: `lowered`, `fused`, both or neither."""
        done = {"lowered": self.is_lowered, "fused": self.is_fused}
        return tuple(name for name, is_done in done.items() if is_done)

    @property
    def text(self) -> str | None:
        """What this very module was read from, if that was text."""
        return self.parsed[0]() if self.parsed and self.parsed[1] is self.module else None


def is_function(op: Op) -> bool:
    """True for `func.func` and for other dialects' ops of its kind, with a body or without."""
    if not op.regions or op.indexing_maps is not None:  # which is quicker to see
        return False
    return "function_type" in op.attributes and "sym_name" in op.attributes


def is_public(function: Op) -> bool:
    return bool(function.get("sym_visibility", "public") == "public")
