"""Steps that keep a cache or a history as front ends spell it: stacked, cut up, or extended."""

from __future__ import annotations

from dataclasses import replace

from insitu.verify.strategies import operands
from insitu.verify.strategies.draft import MAX_DEPTH, Draft
from insitu.verify.strategies.operands import cast, empty, exact, extract_from, pick, static
from insitu.verify.strategies.scalars import can_repeat, most_trips
from insitu.verify.strategies.steps.scf import loop
from insitu.verify.strategies.structured import derive, touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form, Index, Tensor, Value, Window, listed, types
from insitu.verify.strategies.windows import extract_slice, insert_slice


def _source(d: Draft) -> Tensor:
    """Mostly a tensor that nothing else needs, so that it may be written."""
    source = static(d, pick(d, lambda form: form.rank and min(form.shape) > 1))
    return d.use(derive(d, source)) if d.dice.chance(0.7) else source


def _slab(form: Form, axis: int, offset: object, size: int, *, drops: bool = False) -> Window:
    offsets = [offset if at == axis else 0 for at in range(form.rank)]
    sizes = [size if at == axis else extent for at, extent in enumerate(form.shape)]
    kept = [extent for at, extent in enumerate(sizes) if at != axis or not drops]
    text = f"[{listed(offsets)}] [{listed(sizes)}] [{listed([1] * form.rank)}]"
    return Window(text, form, form.shaped(kept))


def _updated(d: Draft, part: Tensor) -> Tensor:
    new = d.dice.choose(touch, touch, touch, derive)(d, d.use(part))
    if d.dice.chance(0.15):
        d.place.scope.append(extract_from(d, d.dice.choose(new, part)))
    return cast(d, d.use(new), part.form)


def _concat(d: Draft, parts: list[Tensor], axis: int, form: Form) -> Tensor:
    text = f"tensor.concat dim({axis}) {listed(parts)} : ({types(parts)}) -> {form}"
    return d.define(form, text)


@step(8, ops=12, nests=True)
def scan(d: Draft) -> None:
    """Each trip reads a slab of each input and writes one of each output, not always the same."""
    inputs = [_source(d)]
    form = inputs[0].form
    if d.dice.chance(0.25):
        inputs.append(d.use(derive(d, inputs[0])))
    axis = d.dice.below(form.rank)
    size = 2 if form.shape[axis] in (4, 6, 8) and d.dice.chance(0.4) else 1
    slabs = form.shape[axis] // size
    trips = slabs - d.dice.chance(0.1)  # or else the last slab keeps what it started with
    if not can_repeat(d, trips):
        return
    is_backward, strays = d.dice.chance(0.3), d.dice.chance(0.15)
    drops = size == 1 and form.rank > 1 and d.dice.chance(0.5)
    makers = [operands.filled, operands.filled, operands.splat, operands.constant]
    start = d.dice.choose(*makers, *[empty] * (trips == slabs))(d, form)
    d.write(start)

    def window(counter: Value, backward: bool) -> Window:
        if backward:
            counter = d.compute("index", f"arith.subi {d.constant(slabs - 1)}, {counter} : index")
        if size > 1:
            counter = d.compute("index", f"arith.muli {counter}, {d.constant(size)} : index")
        return _slab(form, axis, counter, size, drops=drops)

    def body(counter: Index, outputs: list[Tensor]) -> list[Tensor]:
        for output in outputs:
            output.blank = start.blank
        written = window(counter, is_backward)
        read = window(counter, not is_backward) if strays else written
        parts = [_updated(d, extract_slice(d, source, read)) for source in inputs]
        return [insert_slice(d, *pair, written) for pair in zip(parts, outputs, strict=True)]

    loop(d, [start] * len(inputs), [form] * len(inputs), trips, body, is_constant=True)


@step(15, ops=7)
def restacked(d: Draft) -> None:
    """Parts are cut, updated and joined again, most often in the order that they had."""
    whole = _source(d)
    form = whole.form
    axis = d.dice.below(form.rank)
    cut = d.dice.between(1, form.shape[axis] - 1)
    spans = [(0, cut), (cut, form.shape[axis] - cut)]
    parts = [d.use(extract_slice(d, whole, _slab(form, axis, *span))) for span in spans]
    parts = [_updated(d, part) if d.dice.chance(0.8) else part for part in parts]
    if d.dice.chance(0.15):
        parts.reverse()
    elif d.dice.chance(0.15):
        parts[0] = exact(d, parts[0].form)
    if d.dice.chance(0.7):
        _concat(d, parts, axis, form)
        return
    joined, offset = empty(d, form), 0
    for part in parts:
        joined.blank, size = True, part.form.shape[axis]
        joined = insert_slice(d, part, joined, _slab(form, axis, offset, size))
        offset += size


@step(7, ops=8, nests=True, varies=True)
def history(d: Draft) -> None:
    """A loop that adds a part to a tensor on each trip, at its end or at its start."""
    first = static(d, pick(d, lambda form: form.rank and 0 < form.size <= 16, (2, 2)))
    axis = d.dice.below(first.form.rank)
    form = replace(first.form, dynamic=frozenset([axis]), ragged=True)
    window = _slab(form, axis, 0, d.dice.between(1, min(2, form.shape[axis])))
    init = cast(d, first, form)
    d.place.scope.remove(init)
    d.write(init)

    def body(counter: Index, states: list[Tensor]) -> list[Tensor]:
        (state,) = states
        # Other steps know ragged tensors only of rank 1.
        d.place.scope.remove(state)
        part = d.use(extract_slice(d, state, window))
        part.home = None
        if d.dice.chance(0.2) and d.place.depth <= MAX_DEPTH:
            d.take_steps()
        part = cast(d, d.use(d.dice.choose(derive, derive, touch)(d, part)), window.part)
        return [_concat(d, [part, state] if d.dice.chance(0.3) else [state, part], axis, form)]

    (result,) = loop(d, [init], [form], most_trips(d), body)
    if form.rank > 1:
        d.place.scope.remove(result)
        extract_slice(d, result, _slab(form, axis, 0, form.shape[axis])).home = None
