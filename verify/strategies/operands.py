"""Tensor operands: one in scope where that will do, or else a new one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.scalars import exactly, extent, index, scalar
from insitu.verify.strategies.values import Form, Tensor, Value, affine_map, declared, listed, loops
from insitu.verify.strategies.windows import extract_slice, fits, window_for


def pick(
    d: Draft,
    wanted: Callable[[Form], object] = lambda form: True,
    otherwise: tuple[int, ...] | None = None,
    *,
    ragged: bool = False,
) -> Tensor:
    """A tensor whose form is wanted. If none is in scope, a new one of the shape `otherwise`."""
    found = [
        tensor
        for tensor in d.tensors()
        if not tensor.blank and (ragged or not tensor.form.ragged) and wanted(tensor.form)
    ]
    if not d.dice.chance(0.1) and found:
        return d.use(d.dice.among(found))
    return fresh(d, some_form(d, otherwise))


def some_form(d: Draft, shape: tuple[int, ...] | None = None) -> Form:
    form = d.base if shape is None else d.base.shaped(shape)
    if d.dynamic:
        return form.shaped(form.shape, (at for at in range(form.rank) if d.dice.chance(0.5)))
    return form


def like(d: Draft, form: Form, *, blank: bool = False) -> Tensor:
    """A tensor with these sizes and elements. Its type may leave other dimensions open."""
    if form.ragged and not form.size:
        form = replace(form, shape=(1,))
    tensors = [tensor for tensor in d.tensors() if blank or not tensor.blank]
    found = [tensor for tensor in tensors if form.admits(tensor.form)]
    kind = d.dice.below(10)
    if found and kind < 8:
        return d.use(d.dice.among(found))
    larger = [t for t in tensors if t.form.size > form.size and fits(form, t.form)]
    if larger and 2 < kind < 9:
        whole = d.use(d.dice.among(larger))
        return d.use(extract_slice(d, whole, window_for(d, form.static(), whole.form)))
    return fresh(d, form.static() if form.ragged else form)


def exact(d: Draft, form: Form) -> Tensor:
    return cast(d, like(d, form), form)


def destination(d: Draft, form: Form) -> Tensor:
    """For an op that writes every element and reads none."""
    return empty(d, form) if d.dice.chance(0.3) else like(d, form, blank=True)


def cast(d: Draft, tensor: Tensor, form: Form) -> Tensor:
    if tensor.type == str(form):
        return tensor
    tensor.used = True
    text = f"tensor.cast {tensor} : {tensor.type} to {form}"
    return d.define(form, text, used=True, blank=tensor.blank, origin=tensor.origin)


def static(d: Draft, tensor: Tensor) -> Tensor:
    return cast(d, tensor, tensor.form.static())


def sizes_of(d: Draft, form: Form) -> str:
    """The operands that give a new tensor its dynamic sizes."""
    found = [t for t in d.tensors() if t.form == form] if form.dynamic else []
    if found and d.dice.chance(0.6):
        model = d.dice.among(found)
        return listed(extent(d, model, at) for at in sorted(form.dynamic))
    return listed(exactly(d, form.shape[at]) for at in sorted(form.dynamic))


def empty(d: Draft, form: Form) -> Tensor:
    name = "bufferization.alloc_tensor" if d.dice.chance(0.1) else "tensor.empty"
    return d.define(form, f"{name}({sizes_of(d, form)}) : {form}", blank=True, used=True)


def empty_like(d: Draft, model: Tensor) -> Tensor:
    if not model.form.ragged:
        return empty(d, model.form)
    sizes = listed(extent(d, model, at) for at in sorted(model.form.dynamic))
    return d.define(model.form, f"tensor.empty({sizes}) : {model.type}", blank=True, used=True)


def fresh(d: Draft, form: Form) -> Tensor:
    make = d.dice.choose(*(argument,) * 6, constant, constant, splat, filled, filled, generate)
    if make is argument and d.place.function.sealed:
        make = constant
    return d.use(make(d, form))


def argument(d: Draft, form: Form) -> Tensor:
    attributes = argument_attributes(d, form)
    read_only = "writable = false" in attributes
    tensor = d.bind(form, origin="a read-only argument" if read_only else "", used=True)
    tensor.loops = 0
    samples = [d.numbers(form.element, form.shape)]
    d.parameter(tensor, samples, lambda: exact(d, form), attributes)
    return tensor


def argument_attributes(d: Draft, form: Form) -> str:
    attributes = []
    if d.dice.chance(0.3):
        attributes.append(f"bufferization.writable = {d.dice.choose('false', 'false', 'true')}")
    if d.dice.chance(0.12) and form.rank:
        attributes.append(f"bufferization.buffer_layout = {_layout(d, form)}")
        d.hazards.add("given layout")
    if d.dice.chance(0.04) and not attributes:
        attributes.append('bufferization.access = "read-write"')
    return f" {{{listed(attributes)}}}" if attributes else ""


def _layout(d: Draft, form: Form) -> str:
    kind = d.dice.below(4)
    if kind == 0:
        return affine_map(form.rank, loops(form.rank))
    if kind == 1 or form.dynamic:
        return f"strided<[{listed('?' * form.rank)}], offset: ?>"
    gap = d.dice.between(1, 2)
    order = range(form.rank) if d.dice.chance(0.3) else reversed(range(form.rank))
    strides = [0] * form.rank
    for at in order:
        strides[at], gap = gap, gap * form.shape[at]
    offset = d.dice.below(4)
    if d.dice.chance(0.3):
        terms = (f"d{at} * {stride}" for at, stride in enumerate(strides))
        return affine_map(form.rank, [f"{' + '.join(terms)} + {offset}"])
    return f"strided<[{listed(strides)}], offset: {offset}>"


def constant(d: Draft, form: Form) -> Tensor:
    value = f"dense<{d.numbers(form.element)}>" if d.dice.chance(0.35) else d.elements(form)
    text = f"arith.constant {value} : {form.static()}"
    return cast(d, d.define(form.static(), text, origin="a constant"), form)


def splat(d: Draft, form: Form) -> Tensor:
    sizes = f"[{sizes_of(d, form)}]" if form.dynamic else ""
    return d.define(form, f"tensor.splat {scalar(d, form.element)}{sizes} : {form}")


def filled(d: Draft, form: Form) -> Tensor:
    return fill(d, empty(d, form))


def fill(d: Draft, target: Tensor) -> Tensor:
    value = scalar(d, target.form.element)
    text = f"linalg.fill ins({value} : {value.type}) outs({target} : {target.type})"
    return d.update(target, f"{text} -> {target.type}")


def generate(d: Draft, form: Form) -> Tensor:
    if not form.rank:
        return d.define(form, f"tensor.from_elements {scalar(d, form.element)} : {form}")
    header = f"tensor.generate {sizes_of(d, form)}".rstrip()
    return d.define(form, f"{header} {{", *yielding_body(d, form), f"}} : {form}")


def yielding_body(d: Draft, form: Form) -> list[str]:
    """The region of a `generate` or a `pad`, which may read a tensor from outside."""
    source = outer_source(d, form.element) if d.dice.chance(0.3) and not form.ragged else None
    value = None if source else scalar(d, form.element)
    with d.inside("tensor.generate") as lines:
        counters = [d.bind_index(size) for size in form.shape]
        d.emit(f"^bb0({declared(counters)}):")
        d.emit(f"tensor.yield {extract_from(d, source) if source else value} : {form.element}")
    return lines


def outer_source(d: Draft, element: str) -> Tensor | None:
    """A tensor for the scalar body of an op to read."""
    found = [t for t in d.tensors() if t.form.element == element and t.form.size and not t.blank]
    if not found:
        return None
    d.hazards.add("body that reads a tensor from outside")
    return d.use(d.dice.among(found))


def position(d: Draft, tensor: Tensor) -> str:
    """Such as `%t[%i, %j]`."""
    return f"{tensor}[{listed(index(d, size) for size in tensor.form.shape)}]"


def extract_from(d: Draft, tensor: Tensor) -> Value:
    text = f"tensor.extract {position(d, tensor)} : {tensor.type}"
    return d.compute(tensor.form.element, text)


def insert_into(d: Draft, target: Tensor, value: Value | None = None) -> Tensor:
    value = value or scalar(d, target.form.element)
    return d.update(target, f"tensor.insert {value} into {position(d, target)} : {target.type}")
