"""A value is computed first, and what it goes into is made afterwards."""

from __future__ import annotations

from insitu.verify.strategies import operands
from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import cast, like, pick
from insitu.verify.strategies.structured import derive
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import MAX_ELEMENTS, Form, Tensor
from insitu.verify.strategies.windows import extract_slice, insert_slice, rows, window_for


def _computed(d: Draft, form: Form) -> Tensor:
    return d.use(cast(d, derive(d, like(d, form)), form))


def _perhaps_hide(d: Draft, *tensors: Tensor) -> None:
    """A later step that uses one of these would often take the chance away."""
    if d.dice.chance(0.7):
        d.place.scope[:] = [value for value in d.place.scope if value not in tensors]


@step(6, ops=5)
def into_later_fill(d: Draft) -> None:
    form = pick(d, lambda form: form.rank and 0 < form.size <= MAX_ELEMENTS // 3).form.static()
    parts = [_computed(d, form) for _ in range(1 + d.dice.chance(0.25))]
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
