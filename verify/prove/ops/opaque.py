"""Ops that the prover knows only by their effects, or not at all.

Such an op is an uninterpreted function of what it reads. It is taken to touch only its operands
and globals, and only while it runs. The buffer program must run it on the same values.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from insitu.ir import MemRefType, Op, Region, TensorType, Type
from insitu.ir.properties import with_properties
from insitu.verify.faults import Undecided
from insitu.verify.interpret.values import declared_shape
from insitu.verify.prove.marks import ELEMENTWISE
from insitu.verify.prove.memory import Access, Memref
from insitu.verify.prove.ops.boundaries import exposed_globals
from insitu.verify.prove.ops.control import chosen
from insitu.verify.prove.ops.linalg import placeholder, require_no_clash, structured, tabulated
from insitu.verify.prove.ops.scalars import compute, signature
from insitu.verify.prove.ops.shapes import UNRANKED, same_shape
from insitu.verify.prove.record import Effects, Output
from insitu.verify.prove.regions import run_region
from insitu.verify.prove.run import OTHERWISE, Run, handles
from insitu.verify.prove.tensors import WORLD, Node, Part, Tensor, element_type, filled
from insitu.verify.prove.terms import ACCUMULATOR, MAX_SIZE, Index, Term, low, point, unknown

_PURE = (*ELEMENTWISE, "vector", "shape", "affine", "builtin", "ub")
WITHOUT_CALLS = (*_PURE, "async", "memref", "bufferization", "tensor", "linalg")
_IN_DESTINATION_STYLE = ("iree_linalg_ext", "tm_tensor")


def is_shaped(type_: Type) -> bool:
    return isinstance(type_, TensorType | MemRefType)


@handles(OTHERWISE)
def _any_op(run: Run, op: Op, operands: list[Any]) -> Sequence[Any]:
    if op.indexing_maps is not None and op.name not in run.attempt.extras.effects:
        return structured(run, op, operands)
    arrays = [x for x in operands if isinstance(x, Tensor | Memref)]
    if op.dialect in _PURE and not op.regions and op.name != "vector.print":
        if not arrays and not any(is_shaped(value.type) for value in op.results):
            return compute(run, op, operands)
        if op.name == "arith.select" and len(arrays) == 2:
            return [chosen(run, *operands)]
        if op.dialect in ELEMENTWISE and arrays and all(isinstance(x, Tensor) for x in arrays):
            return _elementwise(run, op, operands)
    op = with_properties(op)
    key = signature(op), tuple(len(block.ops) > 0 for region in op.regions for block in region)
    if (found := _declared(run, op, key, operands)) is not None:
        return found
    if op.regions:
        raise Undecided(f"the prover does not know when '{op.name}' runs its regions")
    every = range(len(operands))
    written = [at for at in every if isinstance(op.operands[at].type, MemRefType)]
    is_pure = op.dialect in _PURE and op.name != "vector.print" and not written
    types = tuple(value.type for value in (*op.operands, *op.results))
    is_foreign = not is_pure and op.dialect not in WITHOUT_CALLS
    return unknown_op(
        run, op, (key, types), operands, every, written, is_pure=is_pure, is_foreign=is_foreign
    )


def _elementwise(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    first, *others = (run.shape_of(x) for x in operands if isinstance(x, Tensor))
    for shape in others:
        same_shape(run, first, shape)

    def result(at: int) -> Tensor:
        def element(index: Index) -> Term:
            return compute(
                run, op, [x.at(index) if isinstance(x, Tensor) else x for x in operands]
            )[at]

        return tabulated(run, first, element_type(op.results[at].type), element)

    return [result(at) for at in range(len(op.results))]


def require_twin(run: Run, node: Node) -> None:
    """What may fault or not end is safe only where the tensor program does the same."""
    if not run.is_source:
        run.require(run.has_twin(node), "the tensor program runs it on the same values")


def result_shape(run: Run, key: Hashable, type_: Type, parts: Sequence[Part]) -> Index:
    declared = declared_shape(type_)
    if declared is not None and None not in declared:
        return tuple(size or 0 for size in declared)
    name = run.node((key, "shape"), WORLD, parts).at(())
    if declared is None:
        return (unknown((UNRANKED, name), (), (0, MAX_SIZE), name.mask & ~1),)
    sizes = enumerate(declared)
    return tuple(
        unknown((name, d), (), (0, MAX_SIZE), name.mask & ~1) if n is None else n for d, n in sizes
    )


def unknown_op(
    run: Run,
    op: Op,
    key: Hashable,
    operands: list[Any],
    reads: Sequence[int],
    written: Sequence[int],
    *,
    is_pure: bool = False,
    is_foreign: bool = False,
    lent: Sequence[Memref] = (),
    kept: Sequence[int] | None = None,
) -> list[Any]:
    """An op that may do anything to the world. Of the `written` operands, only those that the
    tensor program passes as memrefs are `kept`. The others are left undefined.

    One that `is_foreign` may also abort, and read and write globals. What it is `lent` was a
    tensor, and so may not change with one of those.
    """
    parts = [] if is_pure else [run.part(run.state.world)]
    for at, operand in enumerate(operands):
        if isinstance(operand, Tensor | Memref):
            operand = run.read(operand) if at in reads else filled(run.shape_of(operand), 0)
        parts.append(run.part(operand))
    exposed = exposed_globals(run) if is_foreign else {}
    shared = {name: x for name, x in exposed.items() if name in run.attempt.source.globals}
    parts += [run.part(run.read(memref)) for memref in shared.values()]
    whole = run.node((key, "world", *shared), WORLD, parts)
    require_twin(run, whole)
    if is_foreign:
        run.may_stop(whole)
    run.state.world = run.state.world if is_pure else whole.at(())
    parts = [((), whole.at(()))]
    for at in written if not run.is_source else ():
        others = (x for other, x in enumerate(operands) if other != at and isinstance(x, Memref))
        require_apart(run, operands[at], list(others))
    for name, memref in exposed.items():
        require_apart(run, memref, lent)
        shape, type_ = run.shape_of(memref), memref.options[0][1].storage.element
        after = (
            run.node((key, name), type_, parts).tensor(shape) if name in shared else filled(shape)
        )
        run.write(memref, after)
    for at in written:
        shape, type_ = run.shape_of(operands[at]), element_type(op.operands[at].type)
        is_kept = kept is None or at in kept
        after = (
            run.node((key, "operand", at), type_, parts).tensor(shape) if is_kept else filled(shape)
        )
        run.write(operands[at], after)
    results: list[Any] = []
    for at, value in enumerate(op.results):
        node = run.node((key, at), element_type(value.type), parts)
        if isinstance(value.type, MemRefType) and kept is None:
            raise Undecided(f"the prover does not know where the memref of '{op.name}' lies")
        results.append(
            node.tensor(result_shape(run, (key, at), value.type, parts))
            if is_shaped(value.type)
            else node.at(())
        )
    return results


def require_apart(
    run: Run, written: Memref, others: Sequence[Memref], in_step: Sequence[bool] = ()
) -> None:
    roots = {view.storage.root for _, view in written.options}
    for other, may_coincide in zip(others, [*in_step, *[False] * len(others)], strict=False):
        if any(view.storage.root in roots for _, view in other.options):
            shape = run.shape_of(other)
            index = point(shape, run.depth)
            with run.body(shape):
                if run.state.guard != 0:
                    require_no_clash(
                        run, written, index if may_coincide else None, [(other, index)], ()
                    )


def _built_in_effects(run: Run, op: Op, operands: list[Any]) -> Effects | None:
    if op.dialect not in _IN_DESTINATION_STYLE:
        return None
    name = op.name.partition(".")[2]
    count = {
        "sort": len(operands),
        "scan": 2,
        "topk": 2,
        "fft": 2,
        "scatter": 1,
        "gather": 1,
        "attention": 1,
    }.get(name)
    if count is None:
        return None
    if name == "sort" and "operandSegmentSizes" in op.attributes:
        count = op.get("operandSegmentSizes")[-1]
    first = len(operands) - count
    keeps = [name not in ("gather", "attention", "scan")] * count
    if name == "scan":
        keeps[1] = (
            not op.get("inclusive") or low(run.shape_of(operands[0])[op.get("dimension")]) < 2
        )
    return Effects(tuple(range(first)), tuple(Output(first + k, keeps[k]) for k in range(count)))


def _declared(run: Run, op: Op, key: Hashable, operands: list[Any]) -> list[Any] | None:
    """An op whose tensor results become operands that it writes. New ones go after the others."""
    describe, outputs, count = run.attempt.extras.effects.get(op.name), [], len(operands)
    on_tensors = any(isinstance(value.type, TensorType) for value in (*op.operands, *op.results))
    if describe is None:
        effects = _built_in_effects(run, op, operands)
    elif on_tensors:
        effects = describe(op)
        if effects is None or run.record.declared.setdefault(key, (effects, count)) != (
            effects,
            count,
        ):
            raise Undecided(f"the prover cannot follow what the plugin declares of '{op.name}'")
    else:
        effects, count = run.record.declared.get(key, (None, 0))
    if effects is None:
        return None
    if describe and on_tensors and any(isinstance(x, Memref) for x in operands):
        raise Undecided(f"the plugin does not say what '{op.name}' does to its memrefs")
    new = iter(range(count, len(operands)))
    targets = [x.operand if x.operand is not None else next(new, None) for x in effects.outputs]
    read = {*effects.reads, *(x.operand for x in effects.outputs if x.keeps_old)}
    parts = []
    for n, operand in enumerate(operands[:count]):
        if isinstance(operand, Tensor | Memref):
            operand = run.read(operand) if n in read else filled(run.shape_of(operand), 0)
        parts.append(run.part(operand))
    parts += [part for region in op.regions for part in _region_parts(run, region)]
    scalars = [value for value in op.results if not is_shaped(value.type)]
    has_effects = describe is not None and not effects.outputs and not scalars
    elements = tuple(element_type(value.type) for value in op.operands[:count])
    whole = run.node((key, elements), WORLD, [*parts, *[run.part(run.state.world)] * has_effects])
    require_twin(run, whole)
    run.state.world, parts = whole.at(()) if has_effects else run.state.world, [((), whole.at(()))]

    shaped = iter(value.type for value in op.results if is_shaped(value.type))
    for k, (output, at) in enumerate(zip(effects.outputs, targets, strict=True)):
        type_ = next(shaped, None) if on_tensors or at is None else op.operands[at].type
        if type_ is None or (at is None and not on_tensors):
            raise Undecided(f"the prover cannot tell where '{op.name}' puts its results")
        like = output.operand if output.operand is not None else output.like
        shape = (
            run.shape_of(operands[like])
            if like is not None
            else result_shape(run, (key, k), type_, parts)
        )
        outputs.append(run.node((key, k), element_type(type_), parts).tensor(shape))
        if at is not None and isinstance(operands[at], Memref):
            same_shape(run, shape, run.shape_of(operands[at]))
            others = [
                x
                for x in {*read, *targets} - {at, None}
                if x is not None and isinstance(operands[x], Memref)
            ]
            require_apart(
                run,
                operands[at],
                [operands[x] for x in others],
                [x in output.in_step and x not in targets for x in others],
            )
    for at, tensor in zip(targets, outputs, strict=True):
        if at is not None and isinstance(operands[at], Memref):
            run.write(operands[at], tensor)
    tensors = iter(outputs)
    return [
        next(tensors)
        if is_shaped(x.type)
        else run.node((key, "scalar", scalars.index(x)), x.type, parts).at(())
        for x in op.results
    ]


def _region_parts(run: Run, region: Region) -> list[Part]:
    parts, accesses = yielded(run, region) if region else ([], [])
    if accesses and not run.is_source:
        raise Undecided("the region of this op reads memory that the op may be writing")
    return parts


def yielded(run: Run, region: Region) -> tuple[list[Part], list[Access]]:
    """What a region of scalars yields for any arguments, and what it reads for that."""
    if any(
        is_shaped(value.type) for value in (*region[0].arguments, *region[-1].terminator.operands)
    ):
        raise Undecided("the prover knows only regions of scalars in such an op")
    with run.body((), ACCUMULATOR) as notes:
        given = [placeholder(run, at, value.type) for at, value in enumerate(region[0].arguments)]
        parts = [run.part(term) for term in run_region(run, region, given)]
    return parts, notes.accesses
