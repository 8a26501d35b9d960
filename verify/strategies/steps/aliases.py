"""Steps that write or free the memref behind a `restrict` tensor, by a way that is hard to see."""

from __future__ import annotations

from collections.abc import Callable

from insitu.verify.strategies.draft import Draft, Function
from insitu.verify.strategies.operands import extract_from
from insitu.verify.strategies.scalars import condition, scalar
from insitu.verify.strategies.steps.func import call_with
from insitu.verify.strategies.structured import touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Tensor, Value, listed, typed

_MARK = "{bufferization.manual_deallocation}"


def _fill(d: Draft, buffer: Value) -> None:
    d.emit(f"linalg.fill ins({typed(scalar(d, d.base.element))}) outs({typed(buffer)})")


def _view(d: Draft, buffer: Value) -> Value:
    shape, type_ = d.base.shape, buffer.type
    if d.dice.chance(0.5):
        return d.compute(type_, f"memref.cast {buffer} : {type_} to {type_}")
    window = f"{[0] * len(shape)} {list(shape)} {[1] * len(shape)}"
    return d.compute(type_, f"memref.subview {buffer}{window} : {type_} to {type_}")


def _selected(d: Draft, buffer: Value) -> Value:
    return d.compute(buffer.type, f"arith.select {condition(d)}, {buffer}, {typed(buffer)}")


def _stored(d: Draft, buffer: Value) -> Value:
    type_ = f"memref<{buffer.type}>"
    cell = d.compute(type_, f"memref.alloca() : {type_}")
    d.emit(f"memref.store {buffer}, {cell}[] : {type_}")
    return d.compute(buffer.type, f"memref.load {cell}[] : {type_}")


def _through_callee(d: Draft, buffer: Value, type_: str, body: Callable[[Value], Value]) -> str:
    """The text of a call that passes the buffer to a new function with this body."""
    function = Function(d.name("f"))
    with d.inside("func.func", function=function, scope=[], start=0, loops=0) as lines:
        parameter = d.value(buffer.type)
        d.parameter(parameter, (), lambda: buffer)
        d.emit(f"func.return {typed(body(parameter))}")
    d.finish(function, lines, type_, "private ")
    return call_with(function, type_)


def _returned(d: Draft, buffer: Value) -> Value:
    return d.compute(buffer.type, _through_callee(d, buffer, buffer.type, lambda same: same))


@step(6, ops=9, varies=True, one_shot=False)
def hidden_alias(d: Draft) -> None:
    form, is_freed = d.base, d.dice.chance(0.3)
    promises = d.dice.choose("restrict", "restrict writable")
    buffer = d.compute(form.memref, f"memref.alloc() {_MARK * is_freed} : {form.memref}")
    _fill(d, buffer)
    ways = [buffer, d.dice.choose(*(_view, _selected, _returned) * 3, _stored)(d, buffer)]
    if d.dice.chance(0.5):
        ways.reverse()

    def as_tensor(memref: Value) -> Tensor:
        text = f"bufferization.to_tensor {memref} {promises} : {form.memref} to {form}"
        tensor = d.define(form, text)
        return touch(d, tensor) if d.dice.chance(0.3) else tensor

    kind = d.dice.below(4)
    if kind == 0:
        tensor = d.define(form, _through_callee(d, ways[0], str(form), as_tensor))
    elif kind == 1:
        with d.inside("scf.execute_region") as lines:
            d.emit(f"scf.yield {typed(as_tensor(ways[0]))}")
        tensor = d.define(form, f"scf.execute_region -> ({listed([form])}) {{", *lines, "}")
    else:
        tensor = as_tensor(ways[0])
    if is_freed:
        d.emit(f"memref.dealloc {buffer} {_MARK} : {form.memref}")
    else:
        _fill(d, ways[1])
    d.place.scope.append(extract_from(d, d.use(tensor)))
    d.hazards.add("restrict memref that is reached another way")
