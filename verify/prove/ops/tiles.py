"""Recognize a structured op of the buffer program as a tile of one of the tensor program.

An element of a result depends on its index, and not on the tile that computes it. So if the two
ops have one body, and each point of the tile gives it what the whole op does at a fixed offset,
then the tile's results are windows of the whole op's. Only a loop that picks the element of every
result may be cut. All others run in full and in the same order, and so do the terms of a reduction.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from insitu.ir import INDEX, Value
from insitu.ir.affine import Dim
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import at_most, both, equal, implies, inside, subterms
from insitu.verify.prove.marks import ELEMENTWISE
from insitu.verify.prove.offsets import Equation, equate_indices, guess_offsets, lookups
from insitu.verify.prove.ops.results import is_plain
from insitu.verify.prove.ops.scalars import applied, signature
from insitu.verify.prove.record import Computation
from insitu.verify.prove.run import Debt, Run
from insitu.verify.prove.steps import Slice
from insitu.verify.prove.tensors import Node, Tensor, substituted
from insitu.verify.prove.terms import FIRST_LOOP_BIT, Expr, Index, Term, depth_bit, mask_of

_MOST_WHOLES = 12  # that are tried for one tile
_MOST_OFFSETS = 16  # in one of them


class Start(NamedTuple):
    """The counts that a run had reached before an op."""

    debts: int
    misses: int

    @staticmethod
    def of(run: Run) -> Start:
        return Start(len(run.notes.debts), run.record.misses)


def matched(run: Run, each: Computation, elements: Sequence[Term], start: Start) -> list[Tensor]:
    """An op's results, of which it computes these `elements`. A tile gets windows instead."""
    each.guard, each.scope, each.depth = run.state.guard, run.scope, run.depth
    if run.is_source:
        run.record.computations.append(each)
    elif any(_is_new(run, x) for x in elements):
        if each.cuttable and (windows := _as_tile(run, each, start)):
            return windows
        run.notes.stray = run.notes.stray or each.op
    return each.results


def _is_new(run: Run, element: Term) -> bool:
    """True for one that the tensor program is not known to compute."""
    if isinstance(element, Expr) and isinstance(element.head, Node):
        return bool(element.head.parts) and element.head.guard == 0
    return element not in run.record.uniform and not is_plain(element, run.depth)


def _as_tile(run: Run, tile: Computation, start: Start) -> list[Tensor] | None:
    for whole in islice(_candidates(run, tile), _MOST_WHOLES):
        try:
            offsets = _place(run, tile, whole)
        except Undecided:  # its terms hide how they depend on the point
            continue
        if offsets is not None:
            debts = run.notes.debts
            debts[start.debts :] = [_moved(x, tile, whole, offsets) for x in debts[start.debts :]]
            run.record.misses = start.misses
            run.notes.tiles += 1
            rows = zip(whole.results, _windows(tile, whole, offsets), strict=True)
            return [result.through(window) for result, window in rows]
    return None


def _spelling(each: Computation) -> tuple[Hashable, list[Term]]:
    """The body's arithmetic, op by op, but for that on offsets, and the terms that go into that.

    Terms would not do for the arithmetic, since a tile may know a constant and so simplify more.
    """
    if each.spelling is None:
        body, inputs = each.op.body, list[Term]()
        numbers: dict[Value, int] = {}
        steps: list[Hashable] = []

        def wires(operands: Sequence[Value]) -> tuple[int | None, ...]:
            inputs.extend(each.values[x] for x in operands if x not in numbers)
            return tuple(numbers.get(x) for x in operands)

        for op in body.ops[:-1]:
            is_scalar = all(isinstance(each.values[x], Term) for x in op.operands)
            has_data = any(x in numbers or x in body.arguments for x in op.operands)
            is_offset = not has_data and all(x.type == INDEX for x in op.results)
            if op.dialect in ELEMENTWISE and op.operands and is_scalar and not is_offset:
                types = tuple(x.type for x in (*op.operands, *op.results))
                steps.append((signature(op), op.properties, types, wires(op.operands)))
                numbers.update((x, at) for at, x in enumerate(op.results, len(numbers)))
        each.spelling = (*steps, wires(body.terminator.operands)), inputs
    return each.spelling


def _starts(each: Computation) -> list[Term]:
    """What the outputs held, at the elements that a point writes."""
    rows = zip(each.inits, each.outputs, strict=True)
    return [init.at(applied(map_, each.counters)) for init, map_ in rows if init]


def _arrays(each: Computation) -> list[Hashable]:
    terms = [*_spelling(each)[1], *_starts(each)]
    return list(dict.fromkeys(term.head for term in lookups(terms)))


def _candidates(run: Run, tile: Computation) -> Iterator[Computation]:
    """Those that read the same arrays come first, and of them those with the same body."""
    record, body = run.record, _spelling(tile)[0]
    while record.computations:  # most proofs meet no tile, and never need the index
        whole = record.computations.popleft()
        for key in (*_arrays(whole), _spelling(whole)[0]):
            record.readers[whole.frame, key].append(whole)
    shared = Counter(x for key in _arrays(tile) for x in record.readers[tile.frame, key])
    wholes = list(shared) or record.readers[tile.frame, body]
    unseen = -FIRST_LOOP_BIT & ~run.notes.entered
    for whole in sorted(wholes, key=lambda x: (_spelling(x)[0] != body, -shared[x])):
        if whole.depth == tile.depth and not whole.scope & unseen:
            yield whole


def _place(run: Run, tile: Computation, whole: Computation) -> Index | None:
    """The offset in each loop at which the tile is proved to lie."""
    cut = [d for d in tile.cuttable if tile.sizes[d] != whole.sizes[d]]
    rows = enumerate(zip(tile.sizes, whole.sizes, strict=True))
    fits = both(whole.guard, *(at_most(*pair) if d in cut else equal(*pair) for d, pair in rows))
    if fits == 0 or [x is None for x in tile.inits] != [x is None for x in whole.inits]:
        return None
    (body, inputs), (whole_body, whole_inputs) = _spelling(tile), _spelling(whole)
    if body == whole_body:
        pairs = list(zip(whole_inputs, inputs, strict=True))
    else:
        pairs = list(zip(whole.terms, tile.terms, strict=True))
    hints = [*pairs, *zip(_starts(whole), _starts(tile), strict=True)]
    for offsets in _guesses(tile, whole, cut, hints):
        ends = (at_most(offsets[d] + tile.sizes[d], whole.sizes[d]) for d in cut)
        claim = both(fits, *(at_most(0, offsets[d]) for d in cut), *ends)
        if run.comparison().holds(claim, tile.guard) and _agrees(run, tile, whole, offsets, pairs):
            return offsets
    return None


def _guesses(
    tile: Computation, whole: Computation, cut: Sequence[int], pairs: Sequence[tuple[Term, Term]]
) -> Iterator[Index]:
    """From what holds at the tile's first point, or else at its last, as padding tells little."""
    free = {d: counter for d in cut if isinstance(counter := whole.counters[d], Expr)}
    loops, bit = range(len(tile.sizes)), depth_bit(tile.depth)
    systems = [system for pair in pairs for system in equate_indices(*pair)]
    known: list[list[Equation]] = []
    seen = set[Index]()
    for corner in (tuple(0 for _ in loops), tuple(size - 1 for size in tile.sizes)):
        place = tuple(free.get(d, 0) + corner[d] for d in loops)
        for system in systems:
            known.append([(_at(whole, a, place), _at(tile, b, corner)) for a, b in system])
        for values in islice(guess_offsets(list(free.values()), known, bit), _MOST_OFFSETS):
            if values not in seen and not mask_of(*values) & bit:
                seen.add(values)
                found = dict(zip(free, values, strict=True))
                yield tuple(found.get(d, 0) for d in loops)


def _at(each: Computation, term: Term, counters: Index) -> Term:
    """A term of the body, at another point."""
    values: Mapping[Term, Term] = dict(zip(each.counters, counters, strict=True))
    return substituted(term, values, depth_bit(each.depth))


def _agrees(
    run: Run,
    tile: Computation,
    whole: Computation,
    offsets: Index,
    pairs: Sequence[tuple[Term, Term]],
) -> bool:
    comparison = run.comparison()
    counters = tuple(at + offset for at, offset in zip(tile.counters, offsets, strict=True))
    care = both(tile.guard, inside(tile.counters, tile.sizes))
    if not all(comparison.terms(_at(whole, a, counters), b, care) for a, b in pairs):
        return False
    rows = zip(whole.inits, tile.inits, _windows(tile, whole, offsets), strict=True)
    return all(
        comparison.tensors(wanted.through(window), got, tile.guard, tile.depth)
        for wanted, got, window in rows
        if wanted and got
    )


def _windows(tile: Computation, whole: Computation, offsets: Index) -> list[Slice]:
    """Where each result lies. A dimension that is no plain loop is taken whole."""
    windows = []
    for map_, result in zip(tile.outputs, whole.results, strict=True):
        spans = [
            (offsets[x.position], tile.sizes[x.position]) if isinstance(x, Dim) else (0, size)
            for x, size in zip(map_.results, result.shape, strict=True)
        ]
        windows.append(Slice.box(tuple(x for x, _ in spans), tuple(n for _, n in spans)))
    return windows


def _moved(debt: Debt, tile: Computation, whole: Computation, offsets: Index) -> Debt:
    """A debt about data, at the whole op's point, of which the tensor program's facts speak."""
    is_of_a_point = implies(debt.case, inside(tile.counters, tile.sizes)) == 1
    has_data = any(x.kind == "apply" for x in subterms([debt.case], set()))
    if debt.given or not (is_of_a_point and has_data):
        return debt
    counters = tuple(at - offset for at, offset in zip(whole.counters, offsets, strict=True))
    try:
        case = _at(tile, debt.case, counters)
    except Undecided:
        return debt
    ranges = inside(counters, tile.sizes), inside(whole.counters, whole.sizes)
    return replace(debt, case=both(case, *ranges))
