"""Steps that load and store global tensors."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import exact
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form


def variable(d: Draft, form: Form) -> str:
    if form not in d.globals:
        name = d.globals[form] = d.name("@g")
        value = f"{d.elements(form)} : {form}"
        d.symbols.append(f"ml_program.global private mutable {name}({value}) : {form}")
    return d.globals[form]


@step(6, ops=2)
def load(d: Draft) -> None:
    text = f"ml_program.global_load {variable(d, d.base)} : {d.base}"
    d.define(d.base, text, origin="a loaded global")


@step(6, ops=3)
def store(d: Draft) -> None:
    if d.place.parallel:
        return
    if d.dice.chance(0.4):
        load(d)
    if d.globals:
        d.hazards.add("store to a global that is in use")
    value = exact(d, d.base)
    d.emit(f"ml_program.global_store {variable(d, d.base)} = {value} : {d.base}")
    d.place.function.stores = True
    if d.dice.chance(0.4):
        load(d)
