"""The sizes of tensors and buffers as formulas, traced to where they were given."""

from __future__ import annotations

from functools import reduce
from typing import cast

from insitu.ir.indices import Formula, Indices, Term, combine, counters
from insitu.ir.layouts import dropped_dimensions
from insitu.ir.program import Index, Op, Value
from insitu.ir.types import INDEX, MemRefType, TensorType, element_bytes

# The position of the first operand that gives a dynamic size.
_SIZED_BY_OPERANDS = {"memref.alloc": 0, "memref.alloca": 0, "tensor.empty": 0, "memref.view": 2}
_SIZED_BY_OPERANDS |= {"tensor.generate": 0, "tensor.splat": 1, "memref.realloc": 1}
# The position of the operand that has the result's shape.
_SHAPED_LIKE = {"memref.cast": 0, "tensor.cast": 0, "memref.memory_space_cast": 0}
_SHAPED_LIKE |= {"bufferization.clone": 0, "bufferization.to_buffer": 0, "tensor.insert": 1}
_SHAPED_LIKE |= {"bufferization.to_tensor": 0, "tensor.insert_slice": 1}
_SHAPED_LIKE |= {"vector.transfer_write": 1, "memref.assume_alignment": 0}
_SLICES = ("memref.subview", "tensor.extract_slice", "memref.reinterpret_cast")
_COUNTED = ("scf.for", "affine.for")
_DEEPEST = 40  # a size with a longer history counts as an unknown


class Extents:
    """Unless `exact`, a value that merges several shapes is taken to have the first of them.

    The exception is a size that each trip of a counted loop raises by a constant.
    """

    def __init__(self, indices: Indices, *, exact: bool = False) -> None:
        self.measured: dict[Value, tuple[Value, int]] = {}  # the dimension behind each unknown
        self._indices = indices
        self._exact = exact
        self._follows_growth = True
        self._shapes: dict[Value, tuple[Term, ...]] = {}

    def shape(self, value: Value, depth: int = 0) -> tuple[Term, ...]:
        """An unknown stands for each size that cannot be traced, and for an unranked whole."""
        if value not in self._shapes:
            declared = value.type.shape if isinstance(value.type, TensorType | MemRefType) else ()
            if declared is not None and None not in declared:
                return cast("tuple[int, ...]", declared)
            sizes = (None,) if declared is None else declared
            shape = tuple([Value(INDEX) if size is None else size for size in sizes])
            self._shapes[value] = shape
            self.measured.update({s: (value, d) for d, s in enumerate(shape) if type(s) is Value})
            op = self._indices.definitions.get(value)
            traced = op and depth < _DEEPEST and self._trace(value, op, depth + 1)
            if traced and declared is None:
                self._shapes[value] = traced
            elif traced and len(traced) == len(sizes):
                pairs = zip(sizes, traced, strict=True)
                self._shapes[value] = tuple([new if old is None else old for old, new in pairs])
        return self._shapes[value]

    def byte_factors(self, value: Value) -> tuple[Term, ...]:
        assert isinstance(value.type, TensorType | MemRefType)
        return (element_bytes(value.type.element), *self.shape(value))

    def resolve(self, term: Term, depth: int = 0) -> Term:
        """The term, with the results of `dim` ops replaced by what they measure."""
        if isinstance(term, Formula):
            sides = (self.resolve(side, depth + 1) for side in (term.left, term.right))
            return combine(term.operator, *sides)
        op = None if isinstance(term, int) else self._indices.definitions.get(term)
        if op is None or op.name not in ("memref.dim", "tensor.dim"):
            return term
        shape, dimension = self.shape(op.operands[0], depth), self._indices.constant(op.operands[1])
        return shape[dimension] if dimension is not None and 0 <= dimension < len(shape) else term

    def on_entry(self, loop: Op, position: int, depth: int = 0) -> tuple[Term, ...] | None:
        """The shape of a counted loop's carried value, if no trip can change it."""
        back = position - len(loop.results)
        rows = (loop.operands, loop.body.arguments, loop.body.terminator.operands)
        first, carried, yielded = (self.shape(row[back], depth) for row in rows)
        return first if yielded in (first, carried) else None

    def _trace(self, value: Value, op: Op, depth: int) -> tuple[Term, ...] | None:
        assert isinstance(value.type, TensorType | MemRefType)
        declared = value.type.shape or ()
        if op.name in _SHAPED_LIKE:
            return self.shape(op.operands[_SHAPED_LIKE[op.name]], depth)
        if not self._exact and op.name in _COUNTED and (grown := self._grown(value, op, depth)):
            return grown
        if not self._exact and (model := _first_merged(value, op)) is not None:
            return self.shape(model, depth)
        if value not in op.results:
            return None
        if op.name in _COUNTED:
            return self.on_entry(op, op.results.index(value), depth)
        if op.name in _SIZED_BY_OPERANDS:
            given = iter(op.operands[_SIZED_BY_OPERANDS[op.name] :])
            sizes = tuple([next(given) if size is None else size for size in declared])
        elif op.name in _SLICES:
            sizes = op.mixed("static_sizes", op.segments()[2])
            static = tuple([size if isinstance(size, int) else None for size in sizes])
            dropped = dropped_dimensions(static, declared)
            sizes = tuple([size for d, size in enumerate(sizes) if d not in dropped])
        elif op.name in ("memref.expand_shape", "tensor.expand_shape"):
            sizes = op.mixed("static_output_shape", op.operands[1:])
        elif op.name in ("memref.collapse_shape", "tensor.collapse_shape"):
            wide = self.shape(op.operands[0], depth)
            return tuple([_product([wide[d] for d in group]) for group in op.get("reassociation")])
        elif op.name == "tensor.concat":
            first, *others = (self.shape(part, depth) for part in op.operands)
            axis = op.get("dim")
            length = _sum(first[axis], *(other[axis] for other in others))
            return (*first[:axis], length, *first[axis + 1 :])
        elif op.name == "tensor.pad":
            widths = map(op.mixed, ("static_low", "static_high"), op.segments()[1:])
            lows, highs = ([self._resolved(width, depth) for width in row] for row in widths)
            return tuple(map(_sum, lows, self.shape(op.operands[0], depth), highs))
        else:
            return None
        return tuple([self._resolved(size, depth) for size in sizes])

    def _resolved(self, index: Index, depth: int) -> Term:
        return self.resolve(self._indices.term(index), depth)

    def _grown(self, value: Value, loop: Op, depth: int) -> tuple[Term, ...] | None:
        """The shape of what a loop carries or gives, if each trip adds a constant to a size."""
        row = loop.results if value in loop.results else loop.body.arguments
        if not (self._follows_growth and (found := counters(loop))):
            return None
        (counter,), back = found, row.index(value) - len(row)
        start, stop, step = (
            self._resolved(bound, depth) for bound in (counter.start, counter.stop, counter.step)
        )
        gains = self._gains(loop.body.arguments[back], loop.body.terminator.operands[back])
        if not any(gains) or not isinstance(step, int) or step <= 0:
            return None
        before = combine("*", start, -1)
        trips = combine("ceildiv", combine("max", _sum(stop, before), 0), step)
        if value in loop.results:
            done = trips
        elif isinstance(trips, int):
            done = combine("floordiv", _sum(counter.value, before), step)
        else:  # no trip can be told from another, and the peak is that of the last
            done = _sum(trips, -1)
        pairs = zip(self.shape(loop.operands[back], depth), gains, strict=False)
        return tuple(
            [_sum(size, combine("*", done, gain)) if gain else size for size, gain in pairs]
        )

    def _gains(self, carried: Value, yielded: Value) -> list[int]:
        """What one trip adds to each size, or 0 where that is no positive constant."""
        trip = Extents(self._indices)
        trip._follows_growth = False
        before = trip._shapes[carried] = Extents(self._indices, exact=True).shape(carried)
        pairs = zip(before, trip.shape(yielded), strict=False)
        return [max(_excess(new, old) or 0, 0) if type(old) is Value else 0 for old, new in pairs]


def _excess(term: Term, size: Value) -> int | None:
    """The constant by which a term exceeds a size, if it is only a sum of the two."""
    if isinstance(term, Formula) and term.operator == "+":
        for rest, number in ((term.left, term.right), (term.right, term.left)):
            if isinstance(number, int) and (inner := _excess(rest, size)) is not None:
                return inner + number
    return 0 if term is size else None


def _first_merged(value: Value, op: Op) -> Value | None:
    if op.name == "arith.select":
        return op.operands[1]
    if op.name == "scf.if":
        return op.body.terminator.operands[op.results.index(value)]
    if op.name in ("scf.for", "scf.forall", "affine.for") or op.indexing_maps is not None:
        row = op.results if value in op.results else op.body.arguments
        return op.operands[row.index(value) - len(row)] if value in row else None
    if op.name == "scf.while":
        if value in op.body.arguments:
            return op.operands[op.body.arguments.index(value)]
        row = op.results if value in op.results else op.regions[1][0].arguments
        return op.body.terminator.operands[1 + row.index(value)]
    return None


def _sum(*terms: Term) -> Term:
    return reduce(lambda left, right: combine("+", left, right), terms)


def _product(terms: list[Term]) -> Term:
    return reduce(lambda left, right: combine("*", left, right), terms)
