"""Triangular solves and Cholesky factors, found a row or a column at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from insitu.ir.front_ends.stablehlo.arithmetic import compute
from insitu.ir.front_ends.stablehlo.attributes import keyword
from insitu.ir.front_ends.stablehlo.elements import element_of, kind_of, rank_of
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers
from insitu.ir.front_ends.stablehlo.slices import Slice
from insitu.ir.program import Op, Value


def _conjugate(e: Lowering, x: Value) -> Value:
    return e.apply("complex.conj", x) if kind_of(x.type) == "complex" else x


def _weighted_sums(
    e: Lowering, x: Value, axis: int, weight: Callable[[list[Value], Value], tuple[Value, Value]]
) -> Value:
    """Sums of `x` along an axis. By batch and place, `weight` gives if a term counts, and how."""
    loops, kind = range(rank_of(x)), kind_of(element_of(x))
    kept, sizes = [d for d in loops if d != axis], e.sizes(x)

    def add_term(given: list[Value]) -> list[Value]:
        at = e.counters(len(loops))
        counts, factor = weight(at[:-2], at[axis])
        total = compute(e, "add", kind, given[1], compute(e, "multiply", kind, factor, given[0]))
        return [e.select(counts, total, given[1])]

    init = e.fill([sizes[d] for d in kept], e.constant(0, element_of(x))), kept
    return e.generic(len(loops), [(x, loops)], [init], add_term)[0]


@lowers("triangular_solve")
def _triangular_solve(e: Lowering, op: Op) -> Lowered:
    (a, b), rank, kind = op.operands, rank_of(op.result), kind_of(element_of(op.result))
    is_left, transposition = op.get("left_side"), keyword(op, "transpose_a")
    is_transposed = (transposition != "NO_TRANSPOSE") == is_left
    is_forward = op.get("lower") != is_transposed
    axis, sizes = rank - 2 if is_left else rank - 1, e.extents(b)

    def coefficient(batch: Sequence[Value], equation: Value, unknown: Value) -> Value:
        x = e.element(a, [*batch, *((unknown, equation) if is_transposed else (equation, unknown))])
        return _conjugate(e, x) if transposition == "ADJOINT" else x

    def trip(given: list[Value]) -> list[Value]:
        step, x = given
        i = step if is_forward else e.index(e.calculate("subi", sizes[axis], 1, step))

        def weight(batch: list[Value], j: Value) -> tuple[Value, Value]:
            return e.compare("slt" if is_forward else "sgt", j, i), coefficient(batch, i, j)

        def solved(old: list[Value], known: list[Value]) -> list[Value]:
            rest = compute(e, "subtract", kind, *old, *known)
            if op.get("unit_diagonal"):
                return [rest]
            return [compute(e, "divide", kind, rest, coefficient(e.counters(rank - 2), i, i))]

        here = Slice.at({axis: i}, [size for d, size in enumerate(sizes) if d != axis], [axis])
        return here.update(e, [x], [_weighted_sums(e, x, axis, weight)], solved)

    return e.loop(e.index(0), e.index(sizes[axis]), [e.tensor(b)], trip)[0]


@lowers("cholesky")
def _cholesky(e: Lowering, op: Op) -> Lowered:
    """The other triangle is zero. The upper factor is found as the lower one of the transpose."""
    (a,), rank, kind = op.operands, rank_of(op.result), kind_of(element_of(op.result))
    is_lower, sizes = op.get("lower", False), e.extents(a)
    axis = rank - 1 if is_lower else rank - 2

    def place(batch: Sequence[Value], row: Value, column: Value) -> list[Value]:
        return [*batch, row, column] if is_lower else [*batch, column, row]

    def trip(given: list[Value]) -> list[Value]:
        j, factor = given

        def weight(batch: list[Value], k: Value) -> tuple[Value, Value]:
            return e.compare("slt", k, j), _conjugate(e, e.extract(factor, place(batch, j, k)))

        def column(_old: list[Value], _new: list[Value]) -> list[Value]:
            *batch, i = e.counters(rank - 1)
            own, pivot = (
                compute(
                    e,
                    "subtract",
                    kind,
                    e.element(a, place(batch, row, j)),
                    e.extract(sums, [*batch, row]),
                )
                for row in (i, j)
            )
            entry = compute(e, "divide", kind, own, compute(e, "sqrt", kind, pivot))
            return [e.select(e.compare("sge", i, j), entry, 0)]

        sums = _weighted_sums(e, factor, axis, weight)
        return Slice.at({axis: j}, sizes[:-1], [axis]).update(e, [factor], [], column)

    zeros = e.fill(sizes, e.constant(0, element_of(a)))
    return e.loop(e.index(0), e.index(sizes[axis]), [zeros], trip)[0]
