"""Buffer sizes: estimates in bytes, and formulas that can be computed before a loop."""

from __future__ import annotations

from functools import cached_property
from math import prod

from insitu.analysis.cost.extents import Extents
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.trips import while_trips
from insitu.analysis.memory.flow import Flow
from insitu.analysis.memory.ops import COUNTED_LOOPS
from insitu.ir.dominance import definitions
from insitu.ir.indices import Formula, Indices, Term, combine
from insitu.ir.program import Op, Program, Value
from insitu.ir.types import MemRefType, element_bytes
from insitu.rules.options import Options


class Sizes:
    """Nothing is computed until a loop or a dynamic size calls for it."""

    def __init__(self, program: Program, options: Options) -> None:
        self._program = program
        self._options = options

    @cached_property
    def extents(self) -> Extents:
        return Extents(self._indices, exact=True)

    @cached_property
    def _indices(self) -> Indices:
        return Indices(definitions(self._program.module))

    @cached_property
    def _frequencies(self) -> Frequencies:
        return Frequencies(self._program, self._options, self._indices)

    def bytes(self, buffer: Value) -> int:
        assert isinstance(buffer.type, MemRefType)
        shape = buffer.type.shape
        if shape is None or None in shape:
            return round(self._frequencies.once(self._frequencies.extents.byte_factors(buffer)))
        return prod(size or 0 for size in shape) * element_bytes(buffer.type.element)

    def formulas(self, alloc: Op) -> tuple[Term, ...]:
        """Its dynamic sizes. Equal formulas mean equal sizes."""
        return tuple([self.extents.resolve(self._indices.term(size)) for size in alloc.operands])

    def trips(self, loop: Op) -> int | None:
        if loop.name == "scf.while":
            return while_trips(loop, self._indices)
        return self._indices.trips(loop)

    def before(self, loop: Op, size: Term, flow: Flow) -> Term | None:
        """The size in terms of what is defined outside the loop, if it is the same on each trip."""
        if isinstance(size, int):
            return size
        if isinstance(size, Formula):
            left, right = (self.before(loop, side, flow) for side in (size.left, size.right))
            divides = size.operator in ("mod", "floordiv", "ceildiv")
            if left is None or right is None or (divides and not _is_positive(right)):
                return None  # a loop of no trips may be all that guards a division
            return combine(size.operator, left, right)
        value, dimension = self.extents.measured.get(size, (size, None))
        owner = self._indices.definitions[value]
        if flow.start.get(owner, flow.start[loop]) < flow.start[loop]:
            return size
        if owner is loop and dimension is not None and loop.name in COUNTED_LOOPS:
            shape = self.extents.on_entry(loop, loop.body.arguments.index(value) - 1)
            return shape[dimension] if shape and dimension < len(shape) else None
        return None

    def clamped(self, size: Term) -> Term:
        """A size that only a loop of no trips would have made negative becomes zero."""
        return size if size in self.extents.measured else combine("max", size, 0)


def _is_positive(term: Term) -> bool:
    return isinstance(term, int) and term > 0
