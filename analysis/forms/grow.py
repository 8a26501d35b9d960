"""The move `grow`: a tensor that a concat extends on each trip has one buffer of its final size.

The loop carries a tensor of that size. What it carried before is a longer slice of this on each
trip, and the concat only inserts the new parts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.forms.editing import (
    LOOPS,
    Uses,
    define_as,
    edited,
    inits_of,
    slice_op,
    with_inits,
)
from insitu.ir import INDEX, Block, Builder, Index, Op, Program, TensorType, Value
from insitu.ir.indices import OPERATORS, counters
from insitu.rules.extract.dialects.tensor import tensor_type
from insitu.rules.model.views import static
from insitu.rules.options import Options

_ARITH = {"+": "addi", "*": "muli", "max": "maxsi", "floordiv": "divsi"}


class _Growth(Struct, frozen=True):
    position: int  # among what its loop carries
    concat: Op
    parts: tuple[Value, ...]  # that a trip adds
    is_at_front: bool

    @property
    def axis(self) -> int:
        return int(self.concat.get("dim"))

    @property
    def lengths(self) -> list[int]:
        """Of the parts, with 0 for one that is not constant."""
        return [(tensor_type(part).shape or ())[self.axis] or 0 for part in self.parts]

    def along(self, length: Index, others: Sequence[Index]) -> list[Index]:
        return [length if d == self.axis else other for d, other in enumerate(others)]


def grow(program: Program, options: Options) -> Iterator[Program]:
    loops = (op for op in program.ops if op.name in LOOPS)
    growing = {loop: found for loop in loops if (found := list(_growths(loop)))}
    if not growing:
        return
    uses, edits, count = Uses(program), dict[Op, Sequence[Op]](), 0
    for loop, growths in growing.items():
        steps = [uses.indices.constant(counter.step) for counter in counters(loop)]
        if steps and (steps[0] or 0) > 0:
            edits[loop] = _Rewriter(uses, loop, edits).carry_whole(growths)
            count += len(growths)
    if count:
        made_by = (*program.made_by, *["grow"] * count)
        yield replace(program, module=edited(program.module, edits), made_by=made_by)


def _growths(loop: Op) -> Iterator[_Growth]:
    concats = {op.result: op for op in loop.body.ops if op.name == "tensor.concat"}
    pairs = zip(loop.body.arguments[1:], loop.body.terminator.operands, strict=True)
    for position, (carried, yielded) in enumerate(pairs if concats else ()):
        concat = concats.pop(yielded, None)
        if concat is None or concat.operands.count(carried) != 1 or len(concat.operands) == 1:
            continue
        parts = tuple(part for part in concat.operands if part is not carried)
        growth = _Growth(position, concat, parts, concat.operands[-1] is carried)
        is_at_an_end = growth.is_at_front or concat.operands[0] is carried
        is_plain = not any(tensor_type(each).encoding for each in concat.operands)
        is_open = (tensor_type(carried).shape or ())[growth.axis] is None
        if is_at_an_end and is_plain and is_open and all(growth.lengths):
            yield growth


class _Rewriter:
    def __init__(self, uses: Uses, loop: Op, edits: dict[Op, Sequence[Op]]) -> None:
        self._uses, self._loop, self._edits = uses, loop, edits
        self._before, self._start, self._after = (Builder(loop.location) for _ in range(3))
        (counter,) = counters(loop)
        b, step = self._before, uses.indices.constant(counter.step) or 1
        start, stop = self._index(b, counter.start), self._index(b, counter.stop)
        back = _apply(b, "*", start, -1)
        span = _apply(b, "+", _apply(b, "max", stop, start), back)
        self._trips = _apply(b, "floordiv", _apply(b, "+", span, step - 1), step)
        b = self._start
        self._trip = _apply(
            b, "floordiv", _apply(b, "+", self._index(b, counter.value), back), step
        )

    def _index(self, b: Builder, value: Index) -> Index:
        if (constant := self._uses.indices.constant(value)) is not None:
            return constant
        assert isinstance(value, Value)
        return value if value.type == INDEX else b.value("arith.index_cast", [value], INDEX)

    def carry_whole(self, growths: Sequence[_Growth]) -> list[Op]:
        loop = self._loop
        counter, *arguments = loop.body.arguments
        *ops, last = loop.body.ops
        inits, results, yields = list(inits_of(loop)), list(loop.results), list(last.operands)
        for growth in growths:
            at = growth.position
            inits[at], first = self._allocate(growth, inits[at])
            arguments[at], results[at] = (Value(inits[at].type, loop.location) for _ in range(2))
            yields[at] = self._extend(growth, arguments[at], first)
            self._after.value("tensor.cast", [results[at]], loop.results[at].type)
            define_as(self._after, loop.results[at])
        ops = [*self._start.ops, *ops, replace(last, operands=tuple(yields))]
        body = Block((counter, *arguments), tuple(ops))
        new = replace(with_inits(loop, inits), results=tuple(results), regions=((body,),))
        return [*self._before.ops, new, *self._after.ops]

    def _allocate(self, growth: _Growth, init: Value) -> tuple[Value, list[Index]]:
        """A tensor of the final size that holds the init, and the init's sizes."""
        b, cast = self._before, self._uses.maker(init)
        if cast and cast.name == "tensor.cast" and tensor_type(cast.operands[0]).shape:
            init = cast.operands[0]
        first: list[Index] = [
            b.value("tensor.dim", [init, b.index(d)], INDEX) if size is None else size
            for d, size in enumerate(tensor_type(init).shape or ())
        ]
        added = _apply(b, "*", self._trips, sum(growth.lengths))
        sizes = growth.along(_apply(b, "+", first[growth.axis], added), first)
        type_ = TensorType(static(sizes), tensor_type(init).element)
        empty = b.value("tensor.empty", [x for x in sizes if isinstance(x, Value)], type_)
        offsets = growth.along(added if growth.is_at_front else 0, [0] * len(first))
        return slice_op(b, "tensor.insert_slice", [init, empty], offsets, first), first

    def _extend(self, growth: _Growth, whole: Value, first: Sequence[Index]) -> Value:
        """Defines the old carried tensor and the concat's result as slices. Gives the new whole."""
        b, each, zeros = self._start, sum(growth.lengths), [0] * len(first)
        length = _apply(b, "+", _apply(b, "*", self._trip, each), first[growth.axis])
        low: Index = 0
        if growth.is_at_front:
            left = _apply(b, "+", _apply(b, "*", self._trip, -1), self._trips)
            low = _apply(b, "*", left, each)
        # All that a part's place rests on is known from the start, so it can be built there.
        new_low = _apply(b, "+", low, -each) if growth.is_at_front else 0
        places = [new_low if growth.is_at_front else length]
        for size in growth.lengths[:-1]:
            places.append(_apply(b, "+", places[-1], size))
        carried = self._loop.body.arguments[1 + growth.position]
        _open(b, whole, growth.along(low, zeros), growth.along(length, first), carried)

        b = Builder(growth.concat.location)
        for part, place, size in zip(growth.parts, places, growth.lengths, strict=True):
            sizes = _as_typed(b, growth.along(size, first), part)
            offsets = growth.along(place, zeros)
            whole = slice_op(b, "tensor.insert_slice", [part, whole], offsets, sizes)
        if len(self._uses.users[growth.concat.result]) > 1:
            sizes = growth.along(_apply(b, "+", length, each), first)
            _open(b, whole, growth.along(new_low, zeros), sizes, growth.concat.result)
        self._edits[growth.concat] = b.ops
        return whole


def _open(
    b: Builder, whole: Value, offsets: Sequence[Index], sizes: Sequence[Index], part: Value
) -> None:
    slice_op(b, "tensor.extract_slice", [whole], offsets, _as_typed(b, sizes, part), part.type)
    define_as(b, part)


def _as_typed(b: Builder, sizes: Sequence[Index], part: Value) -> list[Index]:
    """A slice's sizes must be constants just where its type has them."""
    pairs = zip(sizes, tensor_type(part).shape or (), strict=True)
    return [b.index(size) if extent is None else extent for size, extent in pairs]


def _apply(b: Builder, operator: str, left: Index, right: Index) -> Index:
    """No dividend here is negative."""
    if isinstance(left, int) and isinstance(right, int):
        return int(OPERATORS[operator](left, right))
    if (operator, right) in (("+", 0), ("*", 1), ("floordiv", 1)):
        return left
    return b.value(f"arith.{_ARITH[operator]}", [b.index(left), b.index(right)], INDEX)
