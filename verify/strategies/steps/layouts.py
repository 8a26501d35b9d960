"""Steps that give an op a buffer whose layout it may be unable to take."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft, Function
from insitu.verify.strategies.operands import exact, extract_from, fresh, like, pick, static
from insitu.verify.strategies.scalars import exactly, scalar
from insitu.verify.strategies.steps.func import call_with
from insitu.verify.strategies.steps.tensor import concat, pad
from insitu.verify.strategies.structured import derive, touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Tensor, Value, Window, listed, typed, types
from insitu.verify.strategies.windows import extract_slice, insert_slice, rows, window_for


def _flat_lanes(d: Draft, tensor: Tensor) -> None:
    """A gather or a scatter whose offsets run through all of the tensor, as the vectorizer's do."""
    form, size = tensor.form, tensor.form.size
    count, first = min(size, 3), d.dice.below(size)
    lanes = [(size - 1 - first - lane) % size for lane in range(count)]
    places = d.constant(f"dense<{lanes}>", f"vector<{count}xi32>")
    mask = d.constant("dense<true>", f"vector<{count}xi1>")
    value, type_ = scalar(d, form.element), f"vector<{count}x{form.element}>"
    vector = d.compute(type_, f"vector.broadcast {value} : {value.type} to {type_}")
    at = f"{tensor}[{listed([d.constant(0)] * form.rank)}] [{places}], {mask}, {vector}"
    signature = types([tensor, places, mask, vector])
    if d.dice.chance(0.4):
        d.update(tensor, f"vector.scatter {at} : {signature} -> {form}")
        return
    vector = d.compute(type_, f"vector.gather {at} : {signature} into {type_}")
    text = f"vector.reduction <add>, {vector} : {type_} into {form.element}"
    d.place.scope.append(d.compute(form.element, text))


def _unranked(d: Draft, tensor: Tensor) -> Value:
    d.hazards.add("unranked tensor")
    type_ = f"tensor<*x{tensor.form.element}>"
    return d.compute(type_, f"tensor.cast {tensor} : {tensor.type} to {type_}")


def _flatten(d: Draft, tensor: Tensor) -> None:
    source = _unranked(d, tensor) if d.dice.chance(0.6) and not d.switches.constant else tensor
    flat = tensor.form.shaped([tensor.form.size])
    shape = d.constant(f"dense<[{flat.size}]>", "tensor<1xindex>")
    text = f"tensor.reshape {source}({shape}) : ({types([source, shape])}) -> {flat}"
    d.place.scope.append(extract_from(d, d.use(d.define(flat, text, origin="a view"))))


@step(7, ops=8, one_shot=False)
def needs_dense(d: Draft) -> None:
    """An op that needs a dense buffer takes a slice, or a value that could be built in one."""
    source = static(d, pick(d, lambda form: form.rank == 2 and 1 < form.size <= 16, (2, 2)))
    form, kind = source.form, d.dice.below(5)
    wider = form.shaped((form.shape[0], form.shape[1] + 2))
    if kind == 0:
        part = extract_slice(d, like(d, wider), window_for(d, form, wider))
    else:
        part = derive(d, source)
    d.dice.choose(_flat_lanes, _flatten)(d, d.use(part))
    if kind == 1:
        insert_slice(d, part, like(d, wider), window_for(d, form, wider))
    elif kind == 2:
        pad(d, part)
    elif kind > 2:
        concat(d, part, like(d, form))
    d.hazards.add("op that needs a dense buffer")


@step(6, ops=4, one_shot=False)
def odd_stride(d: Draft) -> None:
    """A slice that runs backwards, or that repeats one row, and is then written."""
    whole = pick(d, lambda form: form.rank and form.shape[0] > 1)
    whole = derive(d, whole) if d.dice.chance(0.6) else whole
    size, stride = whole.form.shape[0], d.dice.choose(0, 0, -1)
    count = d.dice.between(2, size)
    window = rows(whole.form, size - 1, count, stride if d.dice.chance(0.3) else exactly(d, stride))
    part = extract_slice(d, d.use(whole), window)
    if not stride:
        part.home = None  # to insert through it would have no meaning
    d.dice.choose(derive, touch)(d, part)
    d.hazards.add("negative stride" if stride else "stride of zero")


@step(4, ops=5, one_shot=False)
def callee_with_odd_layout(d: Draft) -> None:
    """The callee wants its rows backwards."""
    operand = static(d, pick(d, lambda form: form.rank in (1, 2) and form.shape[0] > 1, (4,)))
    form, function = operand.form, Function(d.name("f"))
    row = form.size // form.shape[0]
    offset = d.dice.choose("?", "?", form.size - row)
    layout = f"strided<{[-row, 1][: form.rank]}, offset: {offset}>"
    with d.inside("func.func", function=function, scope=[], start=0, loops=0) as lines:
        tensor = d.bind(form)
        d.parameter(tensor, (), lambda: operand, f" {{bufferization.buffer_layout = {layout}}}")
        result = extract_from(d, touch(d, tensor) if d.dice.chance(0.4) else tensor)
        d.emit(f"func.return {typed(result)}")
    d.finish(function, lines, result.type, "private ")
    d.place.scope.append(d.compute(result.type, call_with(function, result.type)))
    d.hazards.add("negative stride")


@step(2, ops=4, one_shot=False)
def tiled_argument(d: Draft) -> None:
    """No strides express its layout, so no view of it can be had. LLVM cannot lower it either."""
    if d.place.function is not d.entry:
        return
    form, square = d.base.shaped([8]), d.base.shaped([2, 4])
    tensor, layout = (
        d.value(str(form), "%a"),
        "affine_map<(d0) -> ((d0 mod 2) * 4 + d0 floordiv 2)>",
    )
    attributes = f" {{bufferization.buffer_layout = {layout}}}"
    d.parameter(tensor, [d.numbers(form.element, form.shape)], lambda: tensor, attributes)
    if d.dice.chance(0.5):
        text = f"tensor.expand_shape {tensor} [[0, 1]] output_shape [2, 4] : {form} into {square}"
        d.define(square, text, origin="a view")
    else:
        half = form.shaped([4])
        d.define(half, f"tensor.extract_slice {tensor}[2] [4] [1] : {form} to {half}")
    d.hazards.add("layout without strides")


@step(4, ops=4, varies=True, one_shot=False)
def unit_dimensions(d: Draft) -> None:
    """One of two unit dimensions goes, from a view whose strides are not known."""
    whole = d.base.shaped((2, 3, 2, 2), range(4))
    part = whole.shaped(d.dice.choose((1, 3, 1, 2), (1, 2, 1, 2), (1, 2, 1, 1), (1, 2, 2, 1)))
    gone = d.dice.choose(*(at for at in (2, 2, 2, 3, 0) if part.shape[at] == 1))
    less = whole.shaped(size for at, size in enumerate(part.shape) if at != gone)
    text = f"[0, 0, 0, 0] {list(part.shape)} [1, 1, 1, 1]"
    source, kind = fresh(d, whole), d.dice.below(4)
    if kind == 0:
        insert_slice(d, derive(d, exact(d, less)), source, Window(text, whole, less))
    elif kind == 1:
        derive(d, extract_slice(d, source, Window(text, whole, less)))
    else:
        view, at = d.use(extract_slice(d, source, Window(text, whole, part))), max(gone - 1, 0)
        groups = [[n, n + 1] if n == at else [n] for n in range(4) if n != at + 1]
        derive(d, d.define(less, f"tensor.collapse_shape {view} {groups} : {part} into {less}"))
    d.hazards.add("one of two unit dimensions dropped")


@step(2, ops=2, varies=True, one_shot=False)
def unranked_bitcast(d: Draft) -> None:
    tensor = pick(d)
    source = _unranked(d, tensor)
    d.define(tensor.form, f"tensor.bitcast {source} : {source.type} to {tensor.type}")
