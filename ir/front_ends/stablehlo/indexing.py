"""Reads and writes at indices that are known only at run time.

A read is moved into range, as is a dynamic update. A scatter leaves out what is out of range.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from insitu.ir.front_ends.stablehlo.attributes import dimension_numbers
from insitu.ir.front_ends.stablehlo.elements import element_of, kind_of, rank_of, shape_of, signless
from insitu.ir.front_ends.stablehlo.layout import sliced
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers, refusal
from insitu.ir.front_ends.stablehlo.slices import Slice
from insitu.ir.program import Index, Op, Value


def _clamped(e: Lowering, indices: Value, at: Sequence[Index], size: Index, window: Index) -> Index:
    """An element of `indices`, moved so that a window that starts there lies within the size."""
    last = e.calculate("subi", size, window)
    if last == 0:
        return 0
    start = e.element_as_index(indices, at)
    if kind_of(element_of(indices)) == "unsigned":
        return e.apply("minui", start, last)
    return e.apply("minsi", e.apply("maxsi", start, 0), last)


def _clamped_starts(
    e: Lowering, operand: Value, starts: Sequence[Value], window: Sequence[Index]
) -> list[Index]:
    rows = zip(starts, e.extents(operand), window, strict=True)
    return [_clamped(e, start, (), size, width) for start, size, width in rows]


@lowers("dynamic_slice")
def _dynamic_slice(e: Lowering, op: Op) -> Lowered:
    (operand, *starts), sizes = op.operands, op.get("slice_sizes")
    return sliced(e, operand, _clamped_starts(e, operand, starts, sizes), sizes)


@lowers("dynamic_update_slice")
def _dynamic_update_slice(e: Lowering, op: Op) -> Lowered:
    operand, update, *starts = op.operands
    if 0 in shape_of(update):
        return e.unchanged(operand)
    if not starts:
        return e.unchanged(update)
    part = e.tensor(update)
    sizes = e.sizes(part)
    return e.insert_slice(
        part, e.tensor(operand), _clamped_starts(e, operand, starts, sizes), sizes
    )


class _Starts(Struct, frozen=True):
    """Where the windows of a gather or a scatter start. A batch is a position among the windows."""

    indices: Value
    vector_dim: int  # of the indices. It holds a start's coordinates, and may be implicit
    coordinate_dims: Sequence[int]  # the dimension of the operand that each coordinate is for
    operand_batch_dims: Sequence[int]
    indices_batch_dims: Sequence[int]

    def batch_sizes(self, e: Lowering) -> list[Index]:
        return [size for d, size in enumerate(e.extents(self.indices)) if d != self.vector_dim]

    def places(self, batch: Sequence[Index]) -> dict[int, list[Index]]:
        """By dimension of the operand, the place of its coordinate in the indices."""
        before, after = batch[: self.vector_dim], batch[self.vector_dim :]
        is_implicit = self.vector_dim == rank_of(self.indices)
        return {
            d: [*batch] if is_implicit else [*before, position, *after]
            for position, d in enumerate(self.coordinate_dims)
        }

    def batched(self, batch: Sequence[Index]) -> dict[int, Index]:
        """By dimension of the operand, the starts that the batch itself gives."""
        pairs = zip(self.operand_batch_dims, self.indices_batch_dims, strict=True)
        return {d: batch[own if own < self.vector_dim else own - 1] for d, own in pairs}


@lowers("gather", "dynamic_gather")
def _gather(e: Lowering, op: Op) -> Lowered:
    operand, indices, *listed = op.operands
    numbers = dimension_numbers(op, "dimension_numbers")
    starts = _Starts(
        indices,
        sum(numbers["index_vector_dim"]),
        numbers["start_index_map"],
        numbers["operand_batching_dims"],
        numbers["start_indices_batching_dims"],
    )
    dropped = numbers["collapsed_slice_dims"] + numbers["operand_batching_dims"]
    window = e.listed(listed[0]) if listed else list(op.get("slice_sizes"))
    if 0 in shape_of(operand) or any(window[d] == 0 for d in dropped):
        raise refusal(op, "it reads from slices that have no elements")
    sizes, rank = e.extents(operand), rank_of(op.result)
    kept = [d for d in range(len(sizes)) if d not in dropped]
    window_dims = dict(zip(numbers["offset_dims"], kept, strict=True))
    batch_sizes = iter(starts.batch_sizes(e))
    shape = [window[window_dims[d]] if d in window_dims else next(batch_sizes) for d in range(rank)]

    def element(at: list[Value]) -> Value:
        batch = [at[d] for d in range(rank) if d not in window_dims]
        index = dict.fromkeys(range(len(sizes)), 0) | starts.batched(batch)
        for d, place in starts.places(batch).items():
            index[d] = _clamped(e, indices, place, sizes[d], window[d])
        for own, d in window_dims.items():
            index[d] = e.calculate("addi", index[d], at[own])
        return e.element(operand, list(index.values()))

    return e.tabulate(shape, signless(element_of(op.result)), element)


@lowers("torch_index_select")
def _index_select(e: Lowering, op: Op) -> Lowered:
    (operand, indices), sizes = op.operands, e.extents(op.operands[0])
    axis, batch = op.get("dim") % len(sizes), op.get("batch_dims")
    batch += rank_of(indices) if batch < 0 else 0
    picked = e.extents(indices)[batch:]

    def element(at: list[Value]) -> Value:
        end = axis + len(picked)
        chosen = _clamped(e, indices, [*at[:batch], *at[axis:end]], sizes[axis], 1)
        return e.element(operand, [*at[:axis], chosen, *at[end:]])

    shape = [*sizes[:axis], *picked, *sizes[axis + 1 :]]
    return e.tabulate(shape, signless(element_of(op.result)), element)


@lowers("scatter")
def _scatter(e: Lowering, op: Op) -> Sequence[Lowered]:
    """A loop over the windows, which updates each where it lies.

    As in XLA, and as JAX promises, a window that lies partly outside is dropped whole.
    """
    count = len(op.results)
    inputs, indices, updates = op.operands[:count], op.operands[count], op.operands[count + 1 :]
    if list(map(element_of, inputs)) != list(map(element_of, op.results)):
        raise refusal(op, "its region computes in a wider type than that of its inputs")
    if 0 in shape_of(updates[0]):
        return [e.unchanged(each) for each in inputs]
    numbers = dimension_numbers(op, "scatter_dimension_numbers")
    starts = _Starts(
        indices,
        sum(numbers["index_vector_dim"]),
        numbers["scatter_dims_to_operand_dims"],
        numbers["input_batching_dims"],
        numbers["scatter_indices_batching_dims"],
    )
    sizes, update_sizes = e.extents(inputs[0]), e.extents(updates[0])
    window = [update_sizes[d] for d in numbers["update_window_dims"]]
    batch_dims = [d for d in range(len(update_sizes)) if d not in numbers["update_window_dims"]]
    dropped = numbers["inserted_window_dims"] + numbers["input_batching_dims"]
    sources = [e.element(x) if e.view(x).is_splat else e.tensor(x) for x in updates]

    def update(batch: Sequence[Index], targets: Sequence[Value]) -> Sequence[Value]:
        given = {d: e.element_as_index(indices, at) for d, at in starts.places(batch).items()}
        target = Slice.at({**starts.batched(batch), **given}, window, dropped)
        source = Slice.at(dict(zip(batch_dims, batch, strict=True)), window, batch_dims)
        fits = []
        for d, start in given.items():
            places = e.calculate("addi", e.calculate("subi", sizes[d], target.sizes[d]), 1)
            # A negative start is a large one to an unsigned comparison.
            fits.append(e.compare("ult", start, e.calculate("maxsi", places, 0)))

        def write(_: list[Value]) -> Sequence[Value]:
            new = [source.read(e, x) for x in sources]
            return target.update(e, targets, new, lambda old, new: e.call(op.regions[0], old + new))

        types = [x.type for x in targets]
        return e.branch("scf.if", e.all_of(fits), types, [write, lambda _: targets]).results

    return _for_each(e, starts.batch_sizes(e), [], [e.tensor(x) for x in inputs], update)


def _for_each(
    e: Lowering,
    sizes: Sequence[Index],
    outer: Sequence[Index],
    carried: Sequence[Value],
    body: Callable[[Sequence[Index], Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """A nest of loops in row-major order, inside those whose counters are `outer`."""
    if not sizes:
        return body(outer, carried)
    if sizes[0] == 1:
        return _for_each(e, sizes[1:], [*outer, 0], carried, body)

    def trip(given: list[Value]) -> Sequence[Value]:
        return _for_each(e, sizes[1:], [*outer, given[0]], given[1:], body)

    return e.loop(e.index(0), e.index(sizes[0]), carried, trip)
