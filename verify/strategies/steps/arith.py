"""Steps in the arith and math dialects."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import exact, pick
from insitu.verify.strategies.scalars import condition
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import is_float


@step(12, varies=True)
def select(d: Draft) -> None:
    first = pick(d)
    text = f"arith.select {condition(d)}, {first}, {exact(d, first.form)} : {first.type}"
    d.define(first.form, text, origin="one of several tensors")


@step(10, one_shot=False)
def on_tensors(d: Draft) -> None:
    first = pick(d)
    form, kind = first.form, d.dice.below(6)
    second, suffix = exact(d, form), "f" if is_float(form.element) else "i"
    if kind < 4:
        d.define(form, f"arith.{'add' if kind < 3 else 'sub'}{suffix} {first}, {second} : {form}")
    elif kind == 4:
        d.define(form, f"math.abs{suffix} {first} : {form}")
    else:
        test = "cmpf olt" if suffix == "f" else "cmpi slt"
        mask = d.compute(str(form.of("i1")), f"arith.{test}, {first}, {second} : {form}")
        d.define(form, f"arith.select {mask}, {first}, {exact(d, form)} : {mask.type}, {form}")


@step(2, ops=2, one_shot=False)
def index_cast(d: Draft) -> None:
    tensor = pick(d, ragged=True)
    if not is_float(tensor.form.element):
        other = tensor.form.of("index")
        wide = d.compute(str(other), f"arith.index_cast {tensor} : {tensor.type} to {other}")
        d.define(tensor.form, f"arith.index_cast {wide} : {other} to {tensor.type}")
