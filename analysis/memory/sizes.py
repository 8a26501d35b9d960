"""Buffer sizes: estimates in bytes, and formulas that can be computed before a loop."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import prod

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.buffers.ops import COUNTED_LOOPS
from insitu.analysis.cost.extents import Extents
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.trips import while_trips
from insitu.ir.indices import Formula, Indices, Term, combine, counters
from insitu.ir.program import Block, Op, Program, Value
from insitu.ir.types import MemRefType, element_bytes
from insitu.rules.options import Options

_Range = tuple[Term | None, Term | None]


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
        return Indices.of(self._program)

    @cached_property
    def _frequencies(self) -> Frequencies:
        return Frequencies(self._program, self._options, self._indices)

    def bytes(self, buffer: Value) -> int:
        assert isinstance(buffer.type, MemRefType)
        shape = buffer.type.shape
        if shape is None or None in shape:
            return round(self._frequencies.once(self._frequencies.extents.byte_factors(buffer)))
        return prod(size or 0 for size in shape) * element_bytes(buffer.type.element)

    def formulas(self, buffer: Value) -> tuple[Term, ...]:
        """Its dynamic sizes. Equal formulas mean equal sizes."""
        assert isinstance(buffer.type, MemRefType)
        shape = buffer.type.shape or ()
        if None not in shape:
            return ()
        pairs = zip(shape, self.extents.shape(buffer), strict=True)
        return tuple([size for declared, size in pairs if declared is None])

    def expanded(self, size: Term) -> Term:
        return self._indices.expand(size)

    def estimate(self, sizes: Sequence[Term]) -> float:
        return self._frequencies.once(sizes)

    def trips(self, loop: Op) -> int | None:
        if loop.name == "scf.while":
            return while_trips(loop, self._indices)
        return self._indices.trips(loop)

    def before(self, loop: Op, size: Term, aliases: Aliases) -> Term | None:
        """The size in terms of what is defined outside the loop, if it is the same on each trip."""
        if isinstance(size, int):
            return size
        if isinstance(size, Formula):
            left, right = (self.before(loop, side, aliases) for side in (size.left, size.right))
            divides = size.operator in ("mod", "floordiv", "ceildiv")
            if left is None or right is None or (divides and not _is_positive(right)):
                return None  # a loop of no trips may be all that guards a division
            return combine(size.operator, left, right)
        value, dimension = self.extents.measured.get(size, (size, None))
        owner = self._indices.definitions[value]
        if aliases.start.get(owner, aliases.start[loop]) < aliases.start[loop]:
            return size
        if owner is loop and dimension is not None and loop.name in COUNTED_LOOPS:
            shape = self.extents.on_entry(loop, loop.body.arguments.index(value) - 1)
            return shape[dimension] if shape and dimension < len(shape) else None
        return None

    def bounds_before(
        self, loop: Op, block: Block, sizes: Sequence[Term], aliases: Aliases
    ) -> tuple[Term, ...] | None:
        """Sizes that suffice on every trip, if they come to no more than all trips' own."""
        bounds = [self._range(loop, size, aliases)[1] for size in sizes]
        known = tuple([bound for bound in bounds if bound is not None])
        trips, total = self.trips(loop) or self._options.assume_trips, self._frequencies.per_call
        if len(known) < len(sizes) or total(block, known) > trips * total(block, sizes):
            return None
        return known

    def _range(self, loop: Op, size: Term, aliases: Aliases) -> _Range:
        """Its least and greatest value, in terms of what is defined outside the loop."""
        if (same := self.before(loop, size, aliases)) is not None:
            return same, same
        if not isinstance(size, Formula):
            counter = next((c for c in counters(loop) if c.value is size), None)
            if counter is None:
                return None, None
            ends = (
                self.extents.resolve(self._indices.term(x)) for x in (counter.start, counter.stop)
            )
            start, stop = (self.before(loop, end, aliases) for end in ends)
            step = self._indices.constant(counter.step)
            return start, _last_counter(start, stop, step)
        left, right = (self._range(loop, side, aliases) for side in (size.left, size.right))
        return _combined(size.operator, left, right)

    def clamped(self, size: Term) -> Term:
        """A size that only a loop of no trips would have made negative becomes zero."""
        return size if size in self.extents.measured else combine("max", size, 0)


def _last_counter(start: Term | None, stop: Term | None, step: int | None) -> Term | None:
    """The counter on a loop's last trip, which a long step may leave far below the loop's end."""
    if start is None or stop is None or step is None or step <= 0:
        return None
    highest = combine("+", stop, -1)
    if step == 1:
        return highest
    distance = combine("+", highest, combine("*", start, -1))
    return combine("+", start, combine("*", combine("floordiv", distance, step), step))


def _combined(operator: str, left: _Range, right: _Range) -> _Range:
    """Interval arithmetic, in which None stands for no bound."""

    def both(one: Term | None, other: Term | None) -> Term | None:
        return None if one is None or other is None else combine(operator, one, other)

    def either(one: Term | None, other: Term | None) -> Term | None:
        return other if one is None else one if other is None else both(one, other)

    if operator in ("+", "min", "max"):
        low, high = (either if operator == name else both for name in ("max", "min"))
        return low(left[0], right[0]), high(left[1], right[1])
    if operator == "*" and isinstance(left[0], int) and left[0] == left[1]:
        left, right = right, left
    by = right[0] if right[0] == right[1] else None
    if not isinstance(by, int) or (operator != "*" and by <= 0):
        return None, None
    if operator == "mod":
        return 0, by - 1
    least, most = both(left[0], by), both(left[1], by)
    return (least, most) if by > 0 else (most, least)


def _is_positive(term: Term) -> bool:
    return isinstance(term, int) and term > 0
