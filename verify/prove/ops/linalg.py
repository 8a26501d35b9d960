"""Structured ops. The body runs once, for any point, and its term names what the op computes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from insitu.ir import AffineMap, Op, Type
from insitu.ir.affine import Dim
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import (
    all_equal,
    below,
    both,
    choose,
    cuts_in,
    either,
    equal,
    is_empty,
    negated,
    restrict,
)
from insitu.verify.prove.memory import Access, Memref
from insitu.verify.prove.ops.results import cuttable, name_operand, pointwise, reduced
from insitu.verify.prove.ops.scalars import applied, mixed
from insitu.verify.prove.ops.shapes import element_in, is_unranked, same_shape
from insitu.verify.prove.ops.tiles import Start, matched
from insitu.verify.prove.record import Computation
from insitu.verify.prove.regions import run_region
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.steps import Pick
from insitu.verify.prove.tensors import (
    GIVEN,
    Tensor,
    any_index,
    element_type,
    filled,
    span_of,
)
from insitu.verify.prove.terms import (
    ACCUMULATOR,
    UNDEFINED,
    Index,
    Term,
    depth_bit,
    div,
    low,
    mask_of,
    mod,
    point,
    unknown,
    wrap,
)

_MOST_PIECES = 24  # of an operand, before it gets a name

Reading = tuple[Memref, Index]  # an operand, and the element of it that a point reads


def tabulated(run: Run, shape: Index, type_: Type, element: Callable[[Index], Term]) -> Tensor:
    if 0 in shape:
        return filled(shape)
    with run.body(shape):
        term = restrict(element(point(shape, run.depth - 1)), run.state.guard)
    return pointwise(run, shape, type_, term)


def placeholder(run: Run, position: int, type_: Type) -> Term:
    """What a body is given where that is no element of an operand, such as the sum so far."""
    mask = ACCUMULATOR | depth_bit(run.depth - 1)
    return unknown((GIVEN, run.depth, position, type_), (), span_of(type_), mask)


@handles("linalg.index", models="dim")
def _index(run: Run, op: Op, operands: list[Any]) -> list[Term]:
    return [run.counters[op.get("dim")]]


def structured(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    assert op.indexing_maps is not None
    maps: Sequence[AffineMap] = op.indexing_maps.value
    body, inputs = op.body, len(operands) - len(op.body.terminator.operands)
    shapes = {
        at: run.shape_of(x) for at, x in enumerate(operands) if isinstance(x, Tensor | Memref)
    }
    if any(map(is_unranked, shapes.values())):
        raise Undecided("an operand's rank is unknown")
    sizes = _loop_sizes(run, maps, shapes)
    if 0 in sizes:
        return [x for x in operands[inputs:] if isinstance(x, Tensor)]
    used = {value for inner in body.ops for part in inner.walk() for value in part.operands}
    read = {
        at: run.read(operands[at])
        for at, argument in enumerate(body.arguments)
        if argument in used and at in shapes
    }
    outputs = range(inputs, len(operands))
    loops = [_loops_of(maps[at], shapes[at], sizes) for at in outputs]
    is_pointwise = bool(loops) and None not in loops
    shape = shapes[inputs] if is_pointwise else sizes
    outer, index = run.counters, point(shape, run.depth)
    order = loops[0] if is_pointwise and loops[0] is not None else list(range(len(sizes)))
    counters = tuple(index[order.index(d)] if d in order else 0 for d in range(len(sizes)))
    places = {at: applied(maps[at], counters) for at in shapes}
    # Points have other variables where a size's range differs, but the corners are the same.
    for at in (at for at in shapes if run.is_source and maps[at].projection is None):
        for corner in ((0,) * len(sizes), tuple(size - 1 for size in sizes)):
            element_in(run, shapes[at], applied(maps[at], corner), negated(is_empty(sizes)))

    start = Start.of(run)
    with run.body(shape, 0 if is_pointwise else ACCUMULATOR) as notes:
        arguments = operands[: len(body.arguments)]
        for at in shapes:
            if maps[at].projection is None:
                element_in(run, shapes[at], places[at])
            if at in outputs and not is_pointwise and at < len(arguments):
                arguments[at] = placeholder(run, at - inputs, body.arguments[at].type)
            elif at < len(arguments):
                arguments[at] = read[at].at(places[at]) if at in read else UNDEFINED
        run.counters = counters
        terms = run_region(run, op.regions[0], arguments) or [UNDEFINED] * len(outputs)
        terms, run.counters = [restrict(term, run.state.guard) for term in terms], outer
        has_points = run.state.guard != 0
        readings = [(operands[at], places[at]) for at in read if at < inputs]
        for at in (at for at in outputs if isinstance(operands[at], Memref)):
            own = places[at] if is_pointwise else None
            require_no_clash(run, operands[at], own, readings, notes.accesses)
            others = [(operands[other], places[other]) for other in outputs if other != at]
            require_no_clash(run, operands[at], None, others, ())

    types = tuple(element_type(op.operands[at].type) for at in outputs)
    written, inits = tuple(maps[inputs:]), list[Tensor | None]([None] * len(outputs))
    racing = () if is_pointwise else _racing(op, written, sizes)
    results: list[Tensor] = []
    elements: list[Term] = []  # of the results that it computes, and does not merely move
    for k, (at, type_) in enumerate(zip(outputs, types, strict=True)):
        if (own_loops := loops[k]) is not None and is_pointwise:
            moved = _moved(op, k, read)
            if moved is not None:
                results.append(_rearranged(read[moved], maps[moved], own_loops, shapes[at]))
                continue
            sources = tuple(
                own_loops.index(d) if d is not None and d in own_loops else None for d in order
            )
            result = pointwise(run, shape, type_, terms[k])
            elements.append(result.at(index))
            results.append(result.through(Pick(shapes[at], sources)))
            continue
        parts = [(sizes, term) for term in terms]
        is_read = bool(mask_of(*terms) & ACCUMULATOR)
        for x in outputs:
            if (is_read and x in read) or (x == at and not _fills(maps[at], sizes)):
                init = inits[x - inputs] = read[x] if x in read else run.read(operands[x])
                parts.append(run.part(init))
            else:
                parts.append((shapes[x], 0))
        node = run.node(("reduction", written, racing, k), type_, parts)
        results.append(reduced(node, written, k, shapes[at]))
        elements.append(results[-1].at(places[at]))
    if has_points and elements:
        spans = (zip(maps[at].results, shapes[at], strict=True) for at in outputs)
        uncut = tuple(size for pairs in spans for x, size in pairs if not isinstance(x, Dim))
        computation = Computation(
            op=op,
            frame=(written, uncut, types, is_pointwise, racing),
            outputs=written,
            sizes=sizes,
            cuttable=cuttable(written),
            counters=counters,
            values={value: run.values.get(value) for value in used},
            terms=terms,
            inits=inits,
            results=results,
        )
        results = matched(run, computation, elements, start)
    for at in read:
        if elements and at < inputs and cuts_in(arguments[at]) > _MOST_PIECES:
            name_operand(run, operands[at], element_type(op.operands[at].type))
    for at, result in zip(outputs, results, strict=True):
        if isinstance(operands[at], Memref):
            run.write(operands[at], result)
    return [x for at, x in zip(outputs, results, strict=True) if isinstance(operands[at], Tensor)]


def _loop_sizes(run: Run, maps: Sequence[AffineMap], shapes: dict[int, Index]) -> Index:
    sizes: dict[int, Term] = {}
    for at, shape in shapes.items():
        for result, size in zip(maps[at].results, shape, strict=True):
            if isinstance(result, Dim):
                known = sizes.setdefault(result.position, size)
                if known != size:
                    run.expect(equal(known, size), "the operands agree on the sizes of its loops")
                    sizes[result.position] = size if isinstance(size, int) else known
    if not maps or len(sizes) < maps[0].dims:
        raise Undecided("no operand gives the size of one of the loops")
    return tuple(sizes[loop] for loop in range(len(sizes)))


def _loops_of(map_: AffineMap, shape: Index, sizes: Index) -> list[int | None] | None:
    """The loop behind each dimension of an output, if each element is written at one point."""
    loops: list[int | None] = []
    for result, size in zip(map_.results, shape, strict=True):
        if isinstance(result, Dim) and result.position not in loops:
            loops.append(result.position)
        elif result == 0 and size == 1:
            loops.append(None)
        else:
            return None
    return loops if all(d in loops or size == 1 for d, size in enumerate(sizes)) else None


def _racing(op: Op, outputs: Sequence[AffineMap], sizes: Index) -> tuple[int, ...]:
    """The loops that are marked parallel, though their iterations may write one element."""
    return tuple(
        loop
        for loop, kind in enumerate(op.get("iterator_types", ()))
        if "reduction" not in str(kind) and sizes[loop] != 1
        if not all(Dim(loop) in map_.results for map_ in outputs)
    )


def _fills(map_: AffineMap, sizes: Index) -> bool:
    kept = map_.projection
    return kept is not None and all(d in kept or low(size) > 0 for d, size in enumerate(sizes))


def _moved(op: Op, output: int, read: dict[int, Tensor]) -> int | None:
    """The operand whose elements an output merely takes."""
    yielded = op.body.terminator.operands[output]
    return next((at for at in read if op.body.arguments[at] is yielded), None)


def _rearranged(source: Tensor, map_: AffineMap, loops: list[int | None], shape: Index) -> Tensor:
    def element(index: Index) -> Term:
        counters = [index[loops.index(d)] if d in loops else 0 for d in range(map_.dims)]
        return source.at(applied(map_, counters))

    return Tensor(shape, element)


def require_no_clash(
    run: Run,
    output: Memref,
    own: Index | None,
    readings: Sequence[Reading],
    loads: Sequence[Access],
) -> None:
    """No point reads an element that another point writes, so their order does not matter."""
    seen = [
        (when, view, at)
        for memref, at in readings
        if isinstance(memref, Memref)
        for when, view in run.options(memref)
    ]
    for load in loads:
        at = any_index(load.view.shape)
        seen.append((load.reaches(at), load.view, at))
    for when, target in run.options(output):
        for also, view, at in seen:
            if view.storage is target.storage:
                within, place = target.find(view, at)
                clash = both(within, 1 if own is None else negated(all_equal(place, own)))
            else:
                clash = view.shares_bytes(target)
                if own is not None and clash != 0:
                    clash = both(clash, negated(target.has_same_bytes(own, view, at)))
            run.require(
                negated(clash), "it does not write what it has yet to read", both(when, also)
            )


def copy(run: Run, source: Memref, target: Memref) -> None:
    shape = run.shape_of(target)
    same_shape(run, run.shape_of(source), shape)
    tensor, index = run.read(source), point(shape, run.depth)
    roots = {view.storage.root for _, view in target.options}
    if 0 not in shape and any(view.storage.root in roots for _, view in source.options):
        with run.body(shape):
            if run.state.guard != 0:
                require_no_clash(run, target, index, [(source, index)], ())
    # A copy onto itself writes nothing, but a machine protects a constant's pages even from that.
    pairs = ((both(a, b), x) for a, x in source.options for b, y in target.options if x is y)
    harmless = (when for when, x in pairs if x.storage.owner != "global" or not x.storage.read_only)
    run.write(target, tensor, unless=either(*harmless))


def _tiling(
    run: Run, op: Op, tiles: Sequence[Term], packed: Index
) -> tuple[dict[int, Term], list[int]]:
    """The tile size of each tiled dimension, and the dimension behind each outer one."""
    sizes = mixed(run, op, "static_inner_tiles", iter(tiles))
    rank = len(packed) - len(sizes)
    same_shape(run, sizes, packed[rank:])
    order = list(op.get("outer_dims_perm") or range(rank))
    return dict(zip(op.get("inner_dims_pos"), sizes, strict=True)), order


def _on_tensors(operands: Sequence[Any]) -> None:
    if any(isinstance(operand, Memref) for operand in operands):
        raise Undecided("the prover knows this op only on tensors")


@handles("linalg.pack", models="inner_dims_pos outer_dims_perm static_inner_tiles")
def _pack(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    _on_tensors(operands)
    source, shape, padded = (
        run.read(operands[0]),
        run.shape_of(operands[1]),
        op.get("operandSegmentSizes")[2],
    )
    tiles, order = _tiling(run, op, operands[2 + padded :], shape)

    def element(index: Index) -> Term:
        at = [index[order.index(d)] for d in range(len(order))]
        for (d, size), inner in zip(tiles.items(), index[len(order) :], strict=True):
            at[d] = wrap(at[d] * size + inner, 64)
        fits = both(*(below(at[d], source.shape[d]) for d in tiles)) if padded else 1
        place = element_in(run, source.shape, at, fits)
        return choose(fits, lambda: source.at(place), lambda: operands[2])

    return [tabulated(run, shape, element_type(op.result.type), element)]


@handles("linalg.unpack", models="inner_dims_pos outer_dims_perm static_inner_tiles")
def _unpack(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    _on_tensors(operands)
    source = run.read(operands[0])
    tiles, order = _tiling(run, op, operands[2:], source.shape)

    def element(index: Index) -> Term:
        outer = [div(index[d], tiles.get(d, 1)) for d in order]
        inner = [mod(index[d], size) for d, size in tiles.items()]
        return source.at(element_in(run, source.shape, [*outer, *inner]))

    return [tabulated(run, run.shape_of(operands[1]), element_type(op.result.type), element)]
