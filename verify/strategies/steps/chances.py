"""Steps of several ops, each of which offers a bufferizer the chance to save a copy or a buffer.

Their values stay in scope, so a later step often uses one again and takes the chance away.
"""

from __future__ import annotations

from collections.abc import Callable

from insitu.verify.strategies import operands
from insitu.verify.strategies.draft import MAX_DEPTH, Draft
from insitu.verify.strategies.operands import cast, empty, extract_from, like, pick, static
from insitu.verify.strategies.scalars import index, most_trips
from insitu.verify.strategies.steps import bufferization, linalg, tensor
from insitu.verify.strategies.steps.scf import loop, successor
from insitu.verify.strategies.structured import binary, derive, named, touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import MAX_ELEMENTS, Index, Tensor
from insitu.verify.strategies.windows import extract_slice, insert_slice, rows


def _splittable(d: Draft) -> Tensor:
    return pick(d, lambda form: form.rank and form.shape[0] > 1)


@step(12, ops=5)
def shared_fill(d: Draft) -> None:
    form = pick(d).form
    make = d.dice.choose(operands.filled, operands.filled, operands.splat, operands.constant)
    shared = (
        linalg.broadcast(d, empty(d, form)) if d.dice.chance(0.2) and form.rank else make(d, form)
    )
    updates: list[Callable[[Draft, Tensor], Tensor]] = [
        operands.insert_into,
        linalg.contract,
        touch,
    ]
    for _ in range(2):
        d.dice.choose(*updates)(d, d.use(shared))


@step(10, ops=5)
def dying_input(d: Draft) -> None:
    derive(d, derive(d, pick(d, ragged=True)))


@step(10, ops=8)
def dead_temporary(d: Draft) -> None:
    source = pick(d, lambda form: form.rank)
    temporary = derive(d, source)
    if d.dice.chance(0.5):
        source = linalg.reverse(d, temporary, empty(d, source.form))
    else:
        d.place.scope.append(extract_from(d, d.use(temporary)))
    linalg.reverse(d, source, empty(d, source.form))


@step(14, ops=4)
def built_aside(d: Draft) -> None:
    kind = d.dice.below(8)
    if kind < 3:
        whole = _splittable(d)
        window = rows(whole.form, 0, d.dice.between(1, whole.form.shape[0] - 1))
        part = cast(d, derive(d, like(d, window.part)), window.part)
        # The offset may be computed only after the part is.
        offset = index(d, whole.form.shape[0] - window.part.shape[0] + 1)
        insert_slice(d, part, whole, rows(whole.form, offset, window.part.shape[0]))
        return
    source = pick(d, lambda form: form.rank and form.size <= MAX_ELEMENTS // 4)
    part = derive(d, source)
    if kind < 5:
        joined = tensor.concat(d, part, derive(d, source))
        if d.dice.chance(0.4) and joined.form.size <= MAX_ELEMENTS // 3:
            tensor.concat(d, joined)
    elif kind < 7:
        tensor.pad(d, part)
    else:
        bufferization.materialize(d, part)


@step(14, ops=4)
def two_parts(d: Draft) -> None:
    """Write one part of a tensor and then read another, which may just overlap it."""
    whole = _splittable(d)
    size = whole.form.shape[0]
    count, kind = d.dice.between(1, size // 2), d.dice.below(8)
    if kind < 4:
        windows = [rows(whole.form, 0, count), rows(whole.form, count, count)]
    elif kind < 5:
        windows = [rows(whole.form, 0, count, 2), rows(whole.form, 1, count, 2)]
    elif kind < 6:
        windows = [rows(whole.form, 0, count), rows(whole.form, count - 1, count)]
    else:
        start, gap = index(d, size - 2 * count + 1), count - (d.dice.chance(0.25))
        moved = d.compute("index", f"arith.addi {start}, {d.constant(gap)} : index")
        windows = [rows(whole.form, start, count), rows(whole.form, moved, count)]
    if d.dice.chance(0.5):
        windows.reverse()
    written, read = (extract_slice(d, whole, window) for window in windows)
    updated = named(d, "add", [written, read], written) if d.dice.chance(0.4) else touch(d, written)
    if d.dice.chance(0.6):
        insert_slice(d, updated, whole, windows[0])
    if d.dice.chance(0.7):
        d.place.scope.append(extract_from(d, d.use(read)))


@step(14, ops=7)
def time_steps(d: Draft) -> None:
    """A loop that builds its next state beside the last one."""
    first = pick(d, lambda form: form.rank)
    form, kind = first.form, d.dice.below(5)
    inits = [first]
    if kind < 3:
        inits += [cast(d, operands.fresh(d, form), form) for _ in range(1 + (kind == 2))]
        d.hazards.add("loop that swaps tensors")
    for init in inits:
        d.write(init)

    def body(counter: Index, states: list[Tensor]) -> list[Tensor]:
        if kind == 0:
            new = binary(d, states[0], states[-1])
        elif kind == 4 and form.size <= MAX_ELEMENTS // 2:
            new = _stencil(d, states[0])
        else:
            new = linalg.reverse(d, states[0], states[-1] if kind < 3 else empty(d, form))
        if d.dice.chance(0.25) and d.place.depth <= MAX_DEPTH:
            d.take_steps()
        return [cast(d, new, form), *states[:-1]]

    loop(d, inits, [form] * len(inits), most_trips(d), body)


def _stencil(d: Draft, state: Tensor) -> Tensor:
    form, rest = state.form.static(), [0] * (state.form.rank - 1)
    wider = form.shaped((form.shape[0] + 2, *form.shape[1:]))
    header = f"tensor.pad {static(d, state)} low{[1, *rest]} high{[1, *rest]} {{"
    padded = d.define(wider, header, *operands.yielding_body(d, wider), f"}} : {form} to {wider}")
    sides = [extract_slice(d, padded, rows(wider, offset, form.shape[0])) for offset in (0, 2)]
    return named(d, "add", sides, empty(d, form))


@step(6, ops=8)
def row_by_row(d: Draft) -> None:
    """A loop whose trips each write one row, from that row or its neighbour, old or new."""
    init = _splittable(d)
    form, shift = init.form, d.dice.below(2)
    most = min(form.shape[0] - shift, most_trips(d))
    d.write(init)

    def body(counter: Index, states: list[Tensor]) -> list[Tensor]:
        places = [counter, successor(d, counter) if shift else counter]
        if d.dice.chance(0.5):
            places.reverse()
        source = d.use(init) if d.dice.chance(0.6) else states[0]
        row, window = extract_slice(d, source, rows(form, places[0], 1)), rows(form, places[1], 1)
        if d.dice.chance(0.5):
            row = binary(d, row, extract_slice(d, states[0], window))
        else:
            row = d.dice.choose(touch, derive)(d, row)
        return [insert_slice(d, row, states[0], window)]

    loop(d, [init], [form], most, body)
