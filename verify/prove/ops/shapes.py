"""The parts of slices and reshapes that are the same on tensors and on buffers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from insitu.ir import Op, Type
from insitu.verify.faults import Undecided
from insitu.verify.interpret.values import declared_shape
from insitu.verify.prove.choices import all_equal, at_most, both, equal, inside, is_empty, negated
from insitu.verify.prove.ops.scalars import mixed
from insitu.verify.prove.run import Run
from insitu.verify.prove.steps import Reshape, Slice
from insitu.verify.prove.tensors import Tensor
from insitu.verify.prove.terms import MAX_SIZE, Expr, Index, Term, product, unknown

UNRANKED = "unranked"  # heads the one size that stands for a shape of unknown rank


def is_unranked(shape: Index) -> bool:
    size = shape[0] if len(shape) == 1 else 0
    return isinstance(size, Expr) and isinstance(size.head, tuple) and size.head[0] == UNRANKED


def rank_of(shape: Index) -> Term:
    return unknown("rank", shape, (0, MAX_SIZE)) if is_unranked(shape) else len(shape)


def extent(shape: Index, dimension: Term) -> Term:
    """One size of a shape of unknown rank."""
    return unknown("size", (*shape, dimension), (0, MAX_SIZE))


def as_ranked(run: Run, shape: Index, type_: Type) -> Reshape | None:
    """Check a shape against a type. The step gives an unknown rank the type's."""
    declared, step = declared_shape(type_), None
    if declared is None:
        return None
    if is_unranked(shape):
        run.expect(equal(rank_of(shape), len(declared)), f"its rank is that of {type_}")
        step = Reshape.whole(shape, shape := tuple(extent(shape, d) for d in range(len(declared))))
    if len(shape) != len(declared):
        run.expect(0, f"its rank is that of {type_}")
        raise Undecided(f"a value of rank {len(shape)} is taken for a {type_}")
    for size, claimed in zip(shape, declared, strict=True):
        if claimed is not None and size != claimed:
            run.expect(equal(size, claimed), f"its shape is that of {type_}")
    return step


def typed_shape(run: Run, shape: Sequence[Term], type_: Type) -> Index:
    """A new value's shape, with the type's constants."""
    as_ranked(run, tuple(shape), type_)
    declared = declared_shape(type_) or (None,) * len(shape)
    return sized(run, [size if n is None else n for size, n in zip(shape, declared, strict=True)])


def sized(run: Run, shape: Iterable[Term]) -> Index:
    shape = tuple(shape)
    for size in shape:
        run.expect(at_most(0, size), "no size is negative")
        if run.is_source:
            run.expect(at_most(size, MAX_SIZE), "each size fits in memory")
    return shape


def shape_for(run: Run, type_: Type, dynamic: Iterable[Term]) -> Index:
    rest, declared = iter(dynamic), declared_shape(type_)
    if declared is None:
        raise Undecided(f"the prover cannot make a {type_}")
    return sized(run, (run.control(next(rest)) if size is None else size for size in declared))


def same_shape(run: Run, left: Index, right: Index) -> None:
    if len(left) != len(right):
        raise Undecided("the ranks of the operands differ")
    for pair in zip(left, right, strict=True):
        run.expect(equal(*pair), "the shapes of its operands agree")


def element_in(run: Run, shape: Index, indices: Iterable[Term], when: Term = 1) -> Index:
    index = tuple([run.control(at) for at in indices])
    for at, size in zip(index, shape, strict=True):
        run.expect(inside([at], [size]), "its indices are in bounds", when)
    return index


def window_of(run: Run, op: Op, dynamic: Iterable[Term], type_: Type) -> Slice:
    rest = iter(dynamic)
    offsets, sizes, strides = (
        mixed(run, op, f"static_{x}", rest) for x in ("offsets", "sizes", "strides")
    )
    wanted, kept = list(declared_shape(type_) or ()), []
    for dimension, size in enumerate(op.get("static_sizes")):
        if wanted and (size != 1 or wanted[0] == 1):
            kept.append(dimension)
            wanted.pop(0)
    strides = tuple(1 if size == 1 else stride for size, stride in zip(sizes, strides, strict=True))
    return Slice(offsets, sized(run, sizes), strides, tuple(kept))


def check_window(run: Run, window: Slice, shape: Index, when: Term = 1) -> None:
    some = both(when, negated(is_empty(window.sizes)))
    for start, size, stride, whole in zip(
        window.offsets, window.sizes, window.strides, shape, strict=True
    ):
        for end in (start, start + (size - 1) * stride):
            if (start, size, stride) != (0, whole, 1):
                run.expect(inside([end], [whole]), "the slice is in bounds", some)


def inserted_window(
    run: Run, op: Op, part: Tensor, whole: Tensor, dynamic: Sequence[Term]
) -> Slice:
    window = window_of(run, op, dynamic, op.operands[0].type)
    check_window(run, window, run.shape_of(whole))
    same_shape(run, run.shape_of(part), window.shape)
    run.expect(
        window.is_injective,
        "the elements that it writes are distinct",
        negated(is_empty(window.sizes)),
    )
    return window


def regrouped(run: Run, op: Op, shape: Index, dynamic: Iterable[Term], when: Term = 1) -> Reshape:
    """The step of a `collapse_shape` or an `expand_shape`."""
    groups = [(tuple(group), (at,)) for at, group in enumerate(op.get("reassociation"))]
    if op.name.endswith("collapse_shape"):
        sizes = [product(shape[d] for d in group) for group, _ in groups]
        if run.is_source:
            sized(run, sizes)
        return Reshape(shape, tuple(sizes), tuple(groups))
    wide = sized(run, mixed(run, op, "static_output_shape", iter(dynamic)))
    narrow = tuple(product(wide[d] for d in group) for group, _ in groups)
    run.expect(all_equal(narrow, shape), "the sizes multiply to those of its operand", when)
    return Reshape(wide, shape, tuple(groups)).inverse
