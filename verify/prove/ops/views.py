"""Views of buffers, and the layouts that their types claim."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations, islice, pairwise
from typing import Any

from insitu.ir import INDEX, MapLayout, MemRefType, Op, Strided, Type
from insitu.ir.types import element_bytes
from insitu.verify.faults import Undecided
from insitu.verify.interpret.buffers import declared_layout
from insitu.verify.interpret.dialects.memref import drops_the_right_dimensions
from insitu.verify.prove.addresses import address_of, natural_alignment, require_aligned
from insitu.verify.prove.choices import (
    at_most,
    both,
    cases,
    either,
    equal,
    first_of,
    implies,
    is_empty,
    negated,
    restrict,
)
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.scalars import mixed
from insitu.verify.prove.ops.shapes import (
    as_ranked,
    check_window,
    is_unranked,
    regrouped,
    shape_for,
    sized,
    window_of,
)
from insitu.verify.prove.ops.tensor import reshaping
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.steps import Pick, Reshape, Slice, Strides, dense_strides, dot
from insitu.verify.prove.storage import View
from insitu.verify.prove.tensors import Operation, element_type
from insitu.verify.prove.terms import Expr, Index, Term, factors, mod, product, summands, unknown


def layout_for(run: Run, type_: Type, shape: Index, name: Any) -> tuple[Term, Index] | None:
    """None for a dense layout. What the type leaves open is unknown."""
    layout = declared_layout(type_)
    if isinstance(type_, MemRefType) and isinstance(type_.layout, MapLayout) and layout is None:
        layout = Strided((None,) * len(shape), None)
    if layout is None:
        return None
    terms = enumerate((layout.offset, *layout.strides))
    offset, *strides = (
        unknown((name, "layout", d), mask=run.scope) if n is None else n for d, n in terms
    )
    return offset, tuple(strides)


def has_layout(view: View, offset: Term | None, strides: Sequence[Term | None]) -> Term:
    if offset in (None, view.offset) and all(
        x in (None, y) for x, y in zip(strides, view.strides, strict=True)
    ):
        return 1
    rows = zip(view.shape, view.strides, strides, strict=True)
    agree = (either(at_most(n, 1), equal(a, b)) for n, a, b in rows if b is not None)
    return either(
        is_empty(view.shape), both(1 if offset is None else equal(view.offset, offset), *agree)
    )


def fits(view: View, type_: Type) -> Term:
    if not isinstance(type_, MemRefType) or type_.shape is None:
        return 1
    if layout := declared_layout(type_):
        return has_layout(view, layout.offset, layout.strides)
    if type_.layout is not None:  # a map without strides, which only a whole storage can have
        return int(view.parent is None and view.storage.map == str(type_.layout))
    return has_layout(view, 0, dense_strides(view.shape))


def viewed(run: Run, op: Op, memref: Memref, function: Callable[[View], View]) -> list[Memref]:
    """Apply a function to each view that a memref may be, and check the result's type."""
    state, found = run.state, dict[View, Term]()
    guard = state.guard
    for when, view in memref.under(guard):
        state.guard = both(guard, when)
        try:
            new = conforming(run, function(view), op.results[0].type)
        finally:
            state.guard = guard
        found[new] = either(found.get(new, 0), when)
    return [
        replace(memref, options=tuple((when, view) for view, when in found.items()), described=None)
    ]


def conforming(run: Run, view: View, type_: Type) -> View:
    if step := as_ranked(run, view.shape, type_):
        is_raw = view.strides == (1,)
        if is_raw and view.storage.owner == "caller" and declared_layout(type_):
            raise Undecided("the prover takes an unranked memref argument to be dense")
        loose = tuple(unknown("stride", (*view.strides, d)) for d in range(len(step.shape)))
        view = view.through(step, view.offset, dense_strides(step.shape) if is_raw else loose)
    run.expect(fits(view, type_), f"the buffer has the layout of {type_}")
    return view


def sliced(view: View, window: Slice) -> View:
    strides = tuple([view.strides[d] * window.strides[d] for d in window.kept])
    return view.through(window, view.offset + dot(window.offsets, view.strides), strides)


def at_window(run: Run, memref: Memref, window: Slice) -> Memref:
    options = tuple((when, sliced(view, window)) for when, view in run.options(memref))
    return replace(memref, options=options, described=None)


@handles("memref.cast", "memref.memory_space_cast")
def _cast(run: Run, op: Op, operands: list[Memref]) -> list[Memref]:
    return viewed(run, op, operands[0], lambda view: view)


@handles("memref.assume_alignment", models="alignment")
def _assume_alignment(run: Run, op: Op, operands: list[Memref]) -> list[Memref]:
    require_aligned(run, operands[0], op.get("alignment"))
    return viewed(run, op, operands[0], lambda view: view)


@handles("memref.subview", models="static_offsets static_sizes static_strides")
def _subview(run: Run, op: Op, operands: list[Any]) -> list[Memref]:
    window = window_of(run, op, operands[1:], op.result.type)
    if not run.is_source:
        run.require(
            int(drops_the_right_dimensions(op)), "MLIR drops the dimensions that its type does"
        )
    if operands[0].options:
        check_window(run, window, run.shape_of(operands[0]))
    return viewed(run, op, operands[0], lambda view: sliced(view, window))


@handles("memref.transpose", models="permutation")
def _transpose(run: Run, op: Op, operands: list[Memref]) -> list[Memref]:
    order = op.get("permutation").projection

    def transposed(view: View) -> View:
        step = Pick(tuple(view.shape[d] for d in order), tuple(map(order.index, range(len(order)))))
        return view.through(step, view.offset, tuple(view.strides[d] for d in order))

    return viewed(run, op, operands[0], transposed)


def _reshaped(run: Run, view: View, step: Reshape) -> View:
    if view.strides == dense_strides(view.shape):
        return view.through(step, view.offset, dense_strides(step.shape))
    strides: list[Term] = [1] * len(step.shape)
    for old, new in step.groups:
        sizes, steps = [view.shape[d] for d in old], [view.strides[d] for d in old]
        rows = [(size, stride) for size, stride in zip(sizes, steps, strict=True) if size != 1]
        # MLIR's lowering takes the innermost stride whose size is not known to be 1.
        inner = first_of([(negated(equal(n, 1)), s) for n, s in reversed(rows)] or [(1, 1)])
        for size, stride, span in zip(sizes, steps, dense_strides(sizes), strict=True):
            claim = "the dimensions that it collapses are contiguous"
            if size != 1 and stride != inner * span:
                joins = (implies(c, equal(stride, x * span)) for x, c in cases(inner).items())
                run.expect(either(at_most(size, 1), is_empty(view.shape), both(*joins)), claim)
        for d, span in zip(new, dense_strides([step.shape[d] for d in new]), strict=True):
            strides[d] = inner * span
    return view.through(step, view.offset, tuple(strides))


@handles("memref.collapse_shape", "memref.expand_shape", models="reassociation static_output_shape")
def _regroup(run: Run, op: Op, operands: list[Any]) -> list[Memref]:
    return viewed(
        run, op, operands[0], lambda x: _reshaped(run, x, regrouped(run, op, x.shape, operands[1:]))
    )


@handles("memref.reshape")
def _reshape(run: Run, op: Op, operands: list[Memref]) -> list[Memref]:
    sizes = run.read(operands[1])

    def reshaped(view: View) -> View:
        run.expect(has_layout(view, 0, dense_strides(view.shape)), "the buffer is dense")
        step = reshaping(run, op, view.shape, sizes)
        return view.through(step, 0, dense_strides(step.shape))

    return viewed(run, op, operands[0], reshaped)


def _restrided(run: Run, view: View, offset: Term, shape: Index, strides: Index) -> View:
    """A view by its offset and strides, as a view of the nearest one that explains them."""
    for link in view.chain():
        if link.offset == offset and (step := _picked(run, link, shape, strides)):
            return link.through(step, offset, strides)
    for link in view.chain():
        if link.offset == offset and (split := _expanded(run, link, shape, strides)):
            return link.through(split, offset, strides)
    whole = view.storage.whole
    is_dense = has_layout(whole, 0, dense_strides(whole.shape))
    run.require(is_dense, "the storage that it reinterprets is dense")
    count = product(whole.shape)
    if offset == 0 and strides == dense_strides(shape) and product(shape) == count:
        return whole.through(Reshape.whole(whole.shape, shape), 0, strides)
    is_room = view is whole and view.storage.arena and isinstance(count, int)
    is_dynamic = any(isinstance(size, Expr) for size in shape)
    if is_room and is_dynamic and offset == 0 and strides == dense_strides(shape):
        # A new buffer in the room for its bound. As a section, its indices need no arithmetic.
        run.require(at_most(product(shape), count), "the view stays within its storage")
        return view.storage.section(view.storage.span, shape, view.storage.element, run.op).whole
    flat = whole.through(Reshape.whole(whole.shape, (count,)), 0, (1,))
    return flat.through(Strides(offset, shape, strides), offset, strides)


def _expanded(run: Run, view: View, shape: Index, strides: Index) -> Reshape | None:
    """The `expand_shape` that gives these strides, if any."""
    if is_unranked(view.shape) or not 0 < len(view.shape) < len(shape):
        return None
    for cuts in islice(combinations(range(1, len(shape)), len(view.shape) - 1), 64):
        groups = [tuple(range(*ends)) for ends in pairwise((0, *cuts, len(shape)))]
        claims = []
        for group, size, stride in zip(groups, view.shape, view.strides, strict=True):
            sizes = [shape[d] for d in group]
            spans = zip(group, dense_strides(sizes), strict=True)
            claims.append((product(sizes), size))
            claims += [(_unwrapped(strides[d]), _unwrapped(stride * n)) for d, n in spans]
        if all(equal(*pair) != 0 for pair in claims) and all(_is(run, *pair) for pair in claims):
            return Reshape(view.shape, shape, tuple(((at,), new) for at, new in enumerate(groups)))
    return None


def _unwrapped(stride: Term) -> Term:
    """A stride without its wrap-round. Addresses wrap too, so it reaches the same elements."""
    constant, parts = summands(stride)
    total: Term = constant
    for atom, weight in parts:
        if weight % 2**64:
            terms = (_multiplied_out(factor) for factor in factors(atom))
            total = total + product(terms) * weight
    return total


def _multiplied_out(term: Term) -> Term:
    if isinstance(term, Expr) and isinstance(head := term.head, Operation) and len(term.args) == 2:
        name = head.name[0] if isinstance(head.name, tuple) else None
        if name in ("arith.muli", "index.mul") and head.type == INDEX:
            return product(map(_unwrapped, term.args))
    return term


def _picked(run: Run, view: View, shape: Index, strides: Index) -> Pick | None:
    if is_unranked(view.shape):
        return None
    sources: list[int | None] = [None] * len(view.shape)
    for d, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        if size != 1 and stride != 0:
            rows = enumerate(zip(view.shape, view.strides, strict=True))
            alike = (
                at
                for at, (n, s) in rows
                if sources[at] is None and s == stride and _is(run, n, size)
            )
            if (at := next(alike, None)) is None:
                return None
            sources[at] = d
    for at, size in enumerate(view.shape):
        if sources[at] is None and size != 1 and not _is(run, at_most(1, size), 1):
            return None
    spare = (d for d, size in enumerate(shape) if size == 1)
    sources = [
        next(spare, None) if d is None and n == 1 else d
        for d, n in zip(sources, view.shape, strict=True)
    ]
    return Pick(shape, tuple(sources))


def _is(run: Run, left: Term, right: Term) -> bool:
    return left == right or run.comparison().holds(equal(left, right), run.state.guard)


@handles("memref.reinterpret_cast", models="static_offsets static_sizes static_strides")
def _reinterpret_cast(run: Run, op: Op, operands: list[Any]) -> list[Memref]:
    rest = iter(operands[1:])
    (offset,), shape, strides = (
        mixed(run, op, f"static_{x}", rest) for x in ("offsets", "sizes", "strides")
    )
    shape = sized(run, shape)

    def restrided(view: View) -> View:
        start, *terms = (restrict(x, run.state.guard) for x in (offset, *shape, *strides))
        return _restrided(run, view, start, tuple(terms[: len(shape)]), tuple(terms[len(shape) :]))

    return viewed(run, op, operands[0].described or operands[0], restrided)


@handles("memref.extract_strided_metadata")
def _metadata(run: Run, op: Op, operands: list[Memref]) -> list[Any]:
    options = run.options(operands[0])
    rows = [(view.offset, *view.shape, *view.strides) for _, view in options]
    numbers = [
        first_of([(c, x) for (c, _), x in zip(options, column, strict=True)])
        for column in zip(*rows, strict=True)
    ]
    bases = tuple((when, view.storage.base) for when, view in options)
    return [Memref(bases, operands[0]), *numbers]


@handles("memref.view")
def _view(run: Run, op: Op, operands: list[Any]) -> list[Memref]:
    if run.is_source:
        raise Undecided("the tensor program views bytes as other elements")
    start, element = run.control(operands[1]), element_type(op.result.type)
    shape, width = shape_for(run, op.result.type, operands[2:]), element_bytes(element)
    end = start + product(shape) * width

    def section(view: View) -> View:
        old = view.storage
        run.require(
            both(at_most(0, start), at_most(end, view.shape[0])),
            "the view stays within its storage",
        )
        if not all(
            isinstance(link.step, Slice | Reshape | Strides | None) for link in view.chain()
        ):
            raise Undecided("the prover cannot view these bytes")
        first = old.span[0] + view.offset + start
        aligned = equal(mod(address_of(old.root) + first, natural_alignment(element)), 0)
        run.require(aligned, "the view is aligned", negated(is_empty(shape)))
        run.require(
            has_layout(old.whole, 0, dense_strides(old.shape)), "the bytes that it views are dense"
        )
        return old.section((first, first + (end - start)), shape, element, op).whole

    return viewed(run, op, operands[0], section)
