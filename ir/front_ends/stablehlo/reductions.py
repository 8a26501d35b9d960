"""Reductions over dimensions and over windows, and the gradient of pooling."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.ir.front_ends.stablehlo.arithmetic import compute
from insitu.ir.front_ends.stablehlo.attributes import window_padding, window_steps
from insitu.ir.front_ends.stablehlo.conversions import convert
from insitu.ir.front_ends.stablehlo.elements import (
    I32,
    element_of,
    rank_of,
    shape_of,
    signless,
    widened,
)
from insitu.ir.front_ends.stablehlo.emitter import Access
from insitu.ir.front_ends.stablehlo.layout import pad
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers, refusal
from insitu.ir.front_ends.stablehlo.slices import Slice
from insitu.ir.front_ends.stablehlo.windows import window_count, window_index
from insitu.ir.program import Index, Op, Value
from insitu.ir.types import I8


class _Reducer:
    """The region of a reduction. A plain sum of narrow floats is kept in f32, and rounded once."""

    def __init__(self, e: Lowering, op: Op) -> None:
        self._e, self._op, count = e, op, len(op.results)
        self.inputs, self.inits = op.operands[:count], op.operands[count : 2 * count]
        self._results = [element_of(result) for result in op.results]
        first, *rest = op.body.ops
        is_sum = first.name == "stablehlo.add" and set(first.operands) == set(op.body.arguments)
        is_sum = is_sum and rest[0].operands == first.results and len(rest) == 1
        self._totals = [widened(self._results[0])] if is_sum else self._results

    def _converted(self, scalars: Sequence[Value]) -> list[Value]:
        rows = zip(scalars, self.inputs, self._totals, strict=True)
        return [convert(self._e, x, element_of(source), total) for x, source, total in rows]

    def initial(self) -> list[Value]:
        return self._converted([self._e.element(init) for init in self.inits])

    def step(self, totals: Sequence[Value], terms: Sequence[Value]) -> list[Value]:
        operands = [*totals, *self._converted(terms)]
        if self._totals != self._results:
            return [compute(self._e, "add", "float", *operands)]
        return self._e.call(self._op.regions[0], operands)

    def rounded(self, totals: Sequence[Value]) -> list[Value]:
        rows = zip(totals, self._totals, self._results, strict=True)
        return [convert(self._e, *row) for row in rows]

    def over(
        self, loops: int, inputs: Sequence[Access], kept: Sequence[int], sizes: Sequence[Index]
    ) -> list[Value]:
        """Inputs beyond the op's own only give the sizes of loops."""
        e, count = self._e, len(self.inputs)
        inits = [(e.fill(sizes, scalar), kept) for scalar in self.initial()]
        totals = e.generic(loops, inputs, inits, lambda x: self.step(x[-count:], x[:count]))
        if self._totals == self._results:
            return totals
        return [e.map(totals[0], self._results[0], lambda x: self.rounded([x])[0])]


@lowers("reduce")
def _reduce(e: Lowering, op: Op) -> Sequence[Lowered]:
    reducer, sizes = _Reducer(e, op), e.extents(op.operands[0])
    loops = range(len(sizes))
    kept = [d for d in loops if d not in op.get("dimensions")]
    inputs = [(e.tensor(x), loops) for x in reducer.inputs]
    return reducer.over(len(loops), inputs, kept, [sizes[d] for d in kept])


@lowers("reduce_window")
def _reduce_window(e: Lowering, op: Op) -> Sequence[Lowered]:
    rank = rank_of(op.operands[0])
    names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
    widths, *steps = (window_steps(op, name, rank) for name in names)
    return _over_windows(e, op, widths, steps, *window_padding(op, rank))


def dynamic_reduce_window(e: Lowering, op: Op) -> Sequence[Lowered]:
    """What the static op has as attributes are its last operands."""
    widths, *lists, padding = map(e.listed, op.operands[-5:])
    steps = [[step for step in each if isinstance(step, int)] for each in lists]
    if steps != lists:
        raise refusal(op, "the strides or dilations of its window are not constants")
    return _over_windows(e, op, widths, steps, padding[::2], padding[1::2])


def _over_windows(
    e: Lowering,
    op: Op,
    widths: Sequence[Index],
    steps: Sequence[Sequence[int]],
    low: Sequence[Index],
    high: Sequence[Index],
) -> Sequence[Lowered]:
    reducer, rank, (strides, spacing, dilations) = _Reducer(e, op), len(widths), steps
    sliding = [d for d in range(rank) if widths[d] != 1 or strides[d] != 1]

    if len(sliding) == 1 and {*strides, *dilations, *spacing} == {1}:
        (axis,) = sliding
        reach = [e.calculate("subi", width, 1) for width in widths]
        is_whole = widths[axis] == shape_of(op.operands[0])[axis]
        if is_whole and (low, high) in ((reach, [0] * rank), ([0] * rank, reach)):
            return _scan(e, reducer, axis, is_reversed=high == reach)

    gaps = [step - 1 for step in spacing]
    padded = [
        pad(e, e.tensor(x), e.element(filler), low, high, gaps)
        for x, filler in zip(reducer.inputs, reducer.inits, strict=True)
    ]
    rows = zip(e.sizes(padded[0]), widths, strides, dilations, strict=True)
    sizes = [window_count(e, *row) for row in rows]
    index: list[int | str] = list(range(rank))
    for inner, d in enumerate(sliding, rank):
        index[d] = window_index(d, strides[d], inner, dilations[d])
    inputs = [(x, index) for x in padded] + _inner_loops(e, rank, [widths[d] for d in sliding])
    return reducer.over(rank + len(sliding), inputs, range(rank), sizes)


def _inner_loops(e: Lowering, first: int, sizes: Sequence[Index]) -> list[Access]:
    """linalg takes the size of each loop from an operand, so these get one that is never read."""
    return [(e.empty(sizes, I8), range(first, first + len(sizes)))] if sizes else []


def _scan(e: Lowering, reducer: _Reducer, axis: int, *, is_reversed: bool) -> Sequence[Value]:
    """Windows that all reach one end, as JAX writes `cumsum`, take one pass and no padding."""
    inputs = [e.tensor(x) for x in reducer.inputs]
    sizes, count = e.sizes(inputs[0]), len(inputs)
    row = [size for d, size in enumerate(sizes) if d != axis]
    initial = reducer.initial()
    outputs = [e.empty(sizes, x.type) for x in reducer.rounded(initial)]
    totals = [e.fill(row, x) for x in initial] if row else initial

    def trip(given: list[Value]) -> Sequence[Value]:
        step, outputs, totals = given[0], given[1 : 1 + count], given[1 + count :]
        position = e.calculate("subi", sizes[axis], 1, step) if is_reversed else step
        here = Slice.at({axis: position}, row, [axis])
        terms, loops = [here.read(e, x) for x in inputs], range(len(row))
        if row:
            accesses = [(x, loops) for x in terms], [(x, loops) for x in totals]
            totals = e.generic(len(row), *accesses, lambda x: reducer.step(x[count:], x[:count]))
        else:
            totals = reducer.step(totals, terms)
        return [*here.update(e, outputs, totals, lambda _, new: reducer.rounded(new)), *totals]

    return e.loop(e.index(0), e.index(sizes[axis]), [*outputs, *totals], trip)[:count]


@lowers("select_and_scatter")
def _select_and_scatter(e: Lowering, op: Op) -> Lowered:
    """Each window selects an element. Then each element gathers from the windows that chose it."""
    operand, source, init = op.operands
    if element_of(source) != element_of(op.result):
        raise refusal(op, "its region computes in a wider type than that of its source")
    rank, sizes, counts = rank_of(operand), e.extents(operand), e.extents(source)
    widths, strides = (window_steps(op, x, rank) for x in ("window_dimensions", "window_strides"))
    low, _ = window_padding(op, rank)
    chosen = _selected(e, op, widths, strides, low)
    overlaps = [-(-width // stride) for width, stride in zip(widths, strides, strict=True)]

    def gather(given: list[Value]) -> list[Value]:
        at = e.counters(2 * rank)
        window, offsets, covers = [], [], []
        for d in range(rank):
            place = e.apply("addi", at[d], low[d])
            first = e.apply("subi", e.apply("divsi", place, strides[d]), overlaps[d] - 1)
            which = e.apply("addi", first, at[rank + d])
            offsets.append(e.apply("subi", place, e.apply("muli", which, strides[d])))
            covers += [e.compare("ult", which, counts[d]), e.compare("ult", offsets[d], widths[d])]
            window.append(_nearest(e, which, counts[d]))
        is_chosen = e.compare("eq", e.extract(chosen, window), _numbered(e, offsets, widths))
        (total,) = e.call(op.regions[1], [given[-1], e.element(source, window)])
        return [e.select(e.all_of([*covers, is_chosen]), total, given[-1])]

    result = e.fill(sizes, e.element(init))
    if 0 in counts:
        return result
    return e.generic(2 * rank, _inner_loops(e, rank, overlaps), [(result, range(rank))], gather)[0]


def _selected(
    e: Lowering, op: Op, widths: Sequence[int], strides: Sequence[int], low: Sequence[int]
) -> Value:
    """For each window, the number of its chosen element. Padding is never chosen: -1 is none."""
    operand, source, _ = op.operands
    rank, sizes, counts = rank_of(operand), e.extents(operand), e.extents(source)

    def select(given: list[Value]) -> list[Value]:
        (best, number), at = given[-2:], e.counters(2 * rank)
        index, inside = [], []
        for d in range(rank):
            start = e.apply("subi", e.apply("muli", at[d], strides[d]), low[d])
            place = e.apply("addi", start, at[rank + d])
            inside.append(e.compare("ult", place, sizes[d]))
            index.append(_nearest(e, place, sizes[d]))
        candidate = e.element(operand, index)
        (stays,) = e.call(op.regions[0], [best, candidate])
        wins = e.all_of([*inside, e.apply("ori", e.compare("slt", number, 0), e.negate(stays))])
        own = _numbered(e, at[rank:], widths)
        return [e.select(wins, candidate, best), e.select(wins, own, number)]

    scalars = e.constant(0, signless(element_of(operand))), e.constant(-1, I32)
    inits = [(e.fill(counts, scalar), range(rank)) for scalar in scalars]
    return e.generic(2 * rank, _inner_loops(e, rank, widths), inits, select)[1]


def _nearest(e: Lowering, index: Value, size: Index) -> Value:
    return e.apply("minsi", e.apply("maxsi", index, 0), e.calculate("subi", size, 1))


def _numbered(e: Lowering, offsets: Sequence[Value], widths: Sequence[int]) -> Value:
    return e.cast("index_cast", e.linearized(offsets, widths), I32)
