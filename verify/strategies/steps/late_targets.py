"""A value is computed first, and what it goes into is made afterwards."""

from __future__ import annotations

from insitu.verify.strategies import operands
from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import cast, empty, like, pick
from insitu.verify.strategies.scalars import scalar
from insitu.verify.strategies.steps.tensor import concat
from insitu.verify.strategies.structured import derive
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import MAX_ELEMENTS, Form, Tensor, declared
from insitu.verify.strategies.windows import extract_slice, insert_slice, rows, window_for


def _computed(d: Draft, form: Form) -> Tensor:
    return d.use(cast(d, derive(d, like(d, form)), form))


def _perhaps_hide(d: Draft, *tensors: Tensor) -> None:
    """A later step that uses one of these would often take the chance away."""
    if d.dice.chance(0.7):
        d.place.scope[:] = [value for value in d.place.scope if value not in tensors]


def _pad_into_fill(d: Draft, part: Tensor) -> None:
    """The fill has the pad's own value, or another."""
    form, rest = part.form, [0] * (part.form.rank - 1)
    padded, wider = (form.shaped((form.shape[0] + more, *form.shape[1:])) for more in (1, 2))
    value = scalar(d, form.element)
    with d.inside("tensor.generate") as lines:
        d.emit(f"^bb0({declared([d.bind_index(size) for size in padded.shape])}):")
        d.emit(f"tensor.yield {value} : {form.element}")
    header = f"tensor.pad {part} low{[1, *rest]} high{[0, *rest]} {{"
    pad = d.define(padded, header, *lines, f"}} : {form} to {padded}")
    value, blank = value if d.dice.chance(0.8) else scalar(d, form.element), empty(d, wider)
    text = f"linalg.fill ins({value} : {value.type}) outs({blank} : {wider}) -> {wider}"
    fill = d.update(blank, text)
    insert_slice(d, pad, fill, window_for(d, padded, wider))
    _perhaps_hide(d, fill, pad)


@step(6, ops=5)
def into_later_fill(d: Draft) -> None:
    form = pick(d, lambda form: form.rank and 0 < form.size <= MAX_ELEMENTS // 3).form.static()
    parts = [_computed(d, form) for _ in range(1 + d.dice.chance(0.25))]
    if len(parts) == 2 and form.size <= MAX_ELEMENTS // 6 and d.dice.chance(0.6):
        _perhaps_hide(d, *parts)
        parts = [d.use(concat(d, *parts))]
        form = parts[0].form
    elif len(parts) == 1 and form.size <= MAX_ELEMENTS // 4 and d.dice.chance(0.15):
        _pad_into_fill(d, parts[0])
        return
    wider = form.shaped((2 * form.shape[0] + 1, *form.shape[1:]))
    make = d.dice.choose(operands.filled, operands.filled, operands.splat)
    target = fill = make(d, wider)
    for part in parts:
        target = insert_slice(d, part, target, window_for(d, form, wider))
    _perhaps_hide(d, fill, *parts)


@step(9, ops=6)
def into_later_slice(d: Draft) -> None:
    whole = pick(d, lambda form: form.rank and form.shape[0] > 2, otherwise=(4,))
    if d.dice.chance(0.5):
        whole = d.use(derive(d, whole))
    count = d.dice.between(2, whole.form.shape[0] - 1)
    window = rows(whole.form, d.dice.below(whole.form.shape[0] - count + 1), count)
    form = rows(window.part, 0, d.dice.between(1, count - 1)).part
    part = _computed(d, form)
    cut = extract_slice(d, whole, window)
    updated = insert_slice(d, part, cut, window_for(d, form, window.part))
    if d.dice.chance(0.5):
        insert_slice(d, updated, whole, window)
    _perhaps_hide(d, whole, cut, part)
