"""Steps in the tensor dialect."""

from __future__ import annotations

import math
from dataclasses import replace

from insitu.verify.strategies import operands
from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import cast, exact, like, pick, some_form, static
from insitu.verify.strategies.scalars import exactly, extent, index, scalar
from insitu.verify.strategies.structured import touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import (
    MAX_ELEMENTS,
    Form,
    Tensor,
    Value,
    Window,
    is_float,
    listed,
    types,
)
from insitu.verify.strategies.windows import (
    any_window,
    extract_slice,
    fits,
    insert_slice,
    window_for,
)


def sliceable(d: Draft) -> Tensor:
    return pick(d, lambda form: form.rank and form.size, ragged=True)


def growable(d: Draft) -> Tensor:
    return pick(d, lambda form: form.rank and form.size <= MAX_ELEMENTS // 3, (4,), ragged=True)


@step(44)
def insert(d: Draft) -> None:
    operands.insert_into(d, pick(d, lambda form: form.size, ragged=True))


@step(14)
def extract(d: Draft) -> None:
    d.place.scope.append(operands.extract_from(d, pick(d, lambda form: form.size, ragged=True)))


@step(8)
def source(d: Draft) -> None:
    form = some_form(d, () if d.dice.chance(0.15) else None)
    d.dice.choose(operands.constant, operands.splat, operands.empty, operands.generate)(d, form)


@step(3, ops=2)
def from_elements(d: Draft) -> None:
    form = d.base.shaped(d.dice.choose((2,), (4,), (2, 2), (1,), ()))
    elements = listed(scalar(d, form.element) for _ in range(form.size))
    d.define(form, f"tensor.from_elements {elements} : {form}")


@step(30)
def take_slice(d: Draft) -> None:
    whole = sliceable(d)
    extract_slice(d, whole, any_window(d, whole.form))


@step(18)
def put_slice(d: Draft) -> None:
    whole = sliceable(d)
    parts = [t for t in d.tensors() if fits(t.form, whole.form) and not t.blank]
    parts = [part for part in parts if part is not whole or d.dice.chance(0.1)]
    if parts and not d.dice.chance(0.3):
        part = d.use(d.dice.among(parts))
        window = window_for(d, part.form, whole.form)
    else:
        window = _exact_window(d, whole.form)
        part = exact(d, window.part)
    insert_slice(d, part, whole, window)


def _exact_window(d: Draft, whole: Form) -> Window:
    return window_for(d, whole.shaped(d.dice.between(1, size) for size in whole.shape), whole)


@step(14)
def put_back(d: Draft) -> None:
    """Insert a slice, or an update of one, where it came from or beside that."""
    homes = [tensor for tensor in d.tensors() if tensor.home and not tensor.blank]
    if homes:
        _put_back(d, d.use(d.dice.among(homes)))


@step(14, ops=3)
def update_slice(d: Draft) -> None:
    whole = sliceable(d)
    _put_back(d, touch(d, extract_slice(d, whole, any_window(d, whole.form))))


def _put_back(d: Draft, part: Tensor) -> None:
    assert part.home
    whole, window = part.home
    if d.dice.chance(0.25) and not whole.form.ragged:
        whole = like(d, whole.form)
    if d.dice.chance(0.2) and fits(part.form, whole.form):
        window = window_for(d, part.form, whole.form)
    result = insert_slice(d, part, d.use(whole), window)
    if result.home and d.dice.chance(0.5):
        _put_back(d, result)


@step(6, varies=True)
def change_type(d: Draft) -> None:
    tensor = pick(d, lambda form: form.rank)
    dynamic = tensor.form.dynamic ^ {d.dice.below(tensor.form.rank)}
    cast(d, tensor, replace(tensor.form, dynamic=dynamic)).used = False


@step(3, ops=2, varies=True)
def forget_rank(d: Draft) -> None:
    tensor = pick(d, ragged=True)
    type_ = f"tensor<*x{tensor.form.element}>"
    unranked = d.compute(type_, f"tensor.cast {tensor} : {tensor.type} to {type_}")
    if d.dice.chance(0.7):
        d.emit(f"{d.bind_index(tensor.form.rank + 1)} = tensor.rank {unranked} : {type_}")
    d.define(tensor.form, f"tensor.cast {unranked} : {type_} to {tensor.type}", origin="a view")
    d.hazards.add("unranked tensor")


def _groups(rank: int, at: int) -> list[list[int]]:
    """Each dimension by itself, but for `at` and the next."""
    return [[n, n + 1] if n == at else [n] for n in range(rank) if n != at + 1]


@step(9)
def collapse(d: Draft) -> None:
    _collapsed(
        d, pick(d, lambda form: form.rank > 1 or (form.shape == (1,) and not form.dynamic), (2, 2))
    )


def _collapsed(d: Draft, tensor: Tensor) -> Tensor:
    old = tensor.form
    groups = _groups(old.rank, d.dice.below(old.rank - 1)) if old.rank > 1 else []
    dynamic = (at for at, group in enumerate(groups) if old.dynamic & set(group))
    form = old.shaped((math.prod(old.shape[n] for n in group) for group in groups), dynamic)
    return d.define(
        form, f"tensor.collapse_shape {tensor} {groups} : {old} into {form}", origin="a view"
    )


@step(8)
def expand(d: Draft) -> None:
    _expanded(d, pick(d, lambda form: form.rank < 3, (4,)))


def _expanded(d: Draft, tensor: Tensor) -> Tensor:
    old = tensor.form
    form, groups = old.shaped([1]), []
    if old.rank:
        at = d.dice.below(old.rank)
        size = old.shape[at]
        inner = d.dice.choose(*(n for n in (2, 2, 3, 4, 1, size) if size % n == 0))
        shape = (*old.shape[:at], size // inner, inner, *old.shape[at + 1 :])
        form = old.shaped(shape, (n + (n > at) for n in old.dynamic))
        groups = _groups(form.rank, at)
    sizes = listed(exactly(d, n) if at in form.dynamic else n for at, n in enumerate(form.shape))
    text = f"tensor.expand_shape {tensor} {groups} output_shape [{sizes}] : {old} into {form}"
    return d.define(form, text, origin="a view")


@step(5, ops=7)
def nested_tiles(d: Draft) -> None:
    """One view of a view is written, and another, which it may or may not meet, is read."""
    whole = pick(d, lambda form: form.rank and form.size > 3, (8,))

    def tile() -> Tensor:
        part = whole
        for _ in range(d.dice.between(1, 2)):
            if not part.form.rank or part.form.ragged:
                break
            if d.dice.chance(0.3):
                part = (_collapsed if part.form.rank > 1 else _expanded)(d, d.use(part))
            part = extract_slice(d, d.use(part), any_window(d, part.form))
        return part

    kept, written = tile(), touch(d, tile())
    if written.home and d.dice.chance(0.5):
        _put_back(d, written)
    if kept.form.size:
        d.place.scope.append(operands.extract_from(d, d.use(kept)))


@step(4, ops=2)
def reshape(d: Draft) -> None:
    tensor = pick(d, lambda form: form.rank)
    old = tensor.form
    form = old.shaped(d.dice.choose((old.size,), old.shape[::-1], (1, old.size)))
    type_ = f"tensor<{form.rank}xindex>"
    if d.dice.chance(0.4):
        text = f"tensor.from_elements {listed(map(d.constant, form.shape))} : {type_}"
    else:
        text = f"arith.constant dense<{list(form.shape)}> : {type_}"
    text = f"tensor.reshape {tensor}({d.compute(type_, text)}) : ({old}, {type_}) -> {form}"
    d.define(form, text, origin="a view")


@step(7, ops=2)
def pad(d: Draft, tensor: Tensor | None = None) -> Tensor:
    tensor = d.use(tensor or growable(d))
    old, at = tensor.form, d.dice.below(tensor.form.rank)
    widths = [
        (d.dice.choose(1, 0, 2), d.dice.choose(1, 0)) if n == at else (0, 0)
        for n in range(old.rank)
    ]
    if old.size <= 8 and d.dice.chance(0.4):
        widths = [(1, 1)] * old.rank
    low: list[object] = [before for before, _ in widths]
    shape = tuple(size + sum(width) for size, width in zip(old.shape, widths, strict=True))
    form = replace(old, shape=shape)
    if d.dynamic and d.dice.chance(0.3):
        low[at], form = exactly(d, widths[at][0]), replace(form, dynamic=form.dynamic | {at})
    text = f"tensor.pad {tensor} low[{listed(low)}] high{[after for _, after in widths]} {{"
    return d.define(form, text, *operands.yielding_body(d, form), f"}} : {old} to {form}")


@step(8)
def concat(d: Draft, first: Tensor | None = None, second: Tensor | None = None) -> Tensor:
    first = d.use(first or growable(d))
    old, at = first.form, d.dice.below(first.form.rank)
    parts = [first, d.use(second)] if second else [first]
    for _ in range(d.dice.choose(1, 1, 2) - bool(second)):
        size = d.dice.choose(old.shape[at], 1, 2) or 1
        parts.append(like(d, old.shaped((*old.shape[:at], size, *old.shape[at + 1 :]))))
    if d.dice.chance(0.3):
        parts.reverse()
    shape = (*old.shape[:at], sum(part.form.shape[at] for part in parts), *old.shape[at + 1 :])
    dynamic = frozenset.intersection(*(part.form.dynamic for part in parts))
    dynamic |= {at for part in parts if at in part.form.dynamic}
    form = Form(old.element, shape, dynamic, old.ragged)
    return d.define(form, f"tensor.concat dim({at}) {listed(parts)} : ({types(parts)}) -> {form}")


@step(2, ops=2, varies=True)
def measure(d: Draft) -> None:
    """A use that reads no element."""
    tensor = pick(d, lambda form: form.rank, ragged=True)
    size = extent(d, tensor, d.dice.below(tensor.form.rank))
    d.place.scope.append(d.compute("i32", f"arith.index_cast {size} : index to i32"))


def _coordinates(d: Draft, whole: Form) -> tuple[Value, Form]:
    """Distinct rows of a tensor, and the form that they have once gathered."""
    rows = whole.shape[0]
    if d.dice.chance(0.3):
        type_, count = "tensor<1x1xindex>", 1
        text = f"tensor.from_elements {index(d, rows)} : {type_}"
    else:
        count, first = d.dice.between(1, rows), d.dice.below(rows)
        type_ = f"tensor<{count}x1xindex>"
        text = f"arith.constant dense<{[[(first - n) % rows] for n in range(count)]}> : {type_}"
    unit = [1] if whole.rank < 3 and d.dice.chance(0.3) else []
    return d.compute(type_, text), whole.shaped((count, *unit, *whole.shape[1:]))


@step(3, ops=2, one_shot=False)
def gather(d: Draft) -> None:
    tensor = static(d, pick(d, lambda form: form.rank))
    at, form = _coordinates(d, tensor.form)
    signature = f"({types([tensor, at])}) -> {form}"
    d.define(form, f"tensor.gather {tensor}[{at}] gather_dims([0]) : {signature}")


@step(4, ops=2, one_shot=False)
def scatter(d: Draft) -> None:
    target = static(d, pick(d, lambda form: form.rank))
    at, form = _coordinates(d, target.form)
    part = exact(d, form)
    signature = f"({types([part, target, at])}) -> {target.type}"
    text = f"tensor.scatter {part} into {target}[{at}] scatter_dims([0]) unique : {signature}"
    d.update(target, text)
    d.hazards.add("partial write")


@step(2, one_shot=False)
def bitcast(d: Draft) -> None:
    """There and back, since few other ops take unsigned integers."""
    tensor = pick(d, ragged=True)
    if not is_float(tensor.form.element):
        other = tensor.form.of(f"u{tensor.form.element}")
        bits = d.compute(str(other), f"tensor.bitcast {tensor} : {tensor.type} to {other}")
        d.define(tensor.form, f"tensor.bitcast {bits} : {other} to {tensor.type}")
