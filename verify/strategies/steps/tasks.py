"""Steps with a region that runs many times in no given order, or at a time that is unknown."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import extract_from, fill, pick
from insitu.verify.strategies.scalars import can_repeat, combine, scalar
from insitu.verify.strategies.structured import derive, touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Tensor, Value, declared, typed


def _element(d: Draft, tensor: Tensor) -> Value:
    """One of the tensor, or of something that is made from it here."""
    if d.dice.chance(0.4):
        tensor = d.dice.choose(touch, derive)(d, tensor)
    return extract_from(d, d.use(tensor))


@step(4, ops=9, varies=True, one_shot=False)
def parallel_reduction(d: Draft) -> None:
    if not can_repeat(d, 3):
        return
    tensor = pick(d, lambda form: form.size)
    element, start = tensor.form.element, scalar(d, tensor.form.element)
    with d.inside("scf.parallel", trips=3, parallel=True) as body:
        counter = d.bind_index(3)
        term = _element(d, tensor)
        with d.inside("scf.reduce") as reducer:
            left, right = d.value(element), d.value(element)
            d.emit(f"^bb0({declared([left, right])}):")
            total = combine(d, combine(d, left, right), _element(d, tensor))
            d.emit(f"scf.reduce.return {typed(total)}")
        d.emit(f"scf.reduce({typed(term)}) {{", *reducer, "}")
    bounds = f"({d.constant(0)}) to ({d.constant(3)}) step ({d.constant(1)})"
    header = f"scf.parallel ({counter}) = {bounds} init ({start}) -> {element} {{"
    d.place.scope.append(d.compute(element, header))
    d.emit(*body, "}")
    d.hazards.add("tensor in the region of a reduction")


@step(1, ops=7, varies=True, one_shot=False)
def task(d: Draft) -> None:
    """A task reads a tensor that is updated, or seems dead, before the task is awaited."""
    tensor = pick(d, lambda form: form.size)
    tensor = derive(d, tensor) if d.dice.chance(0.6) else tensor
    token, future = "!async.token", f"!async.value<{tensor.form.element}>"
    gate = d.compute(token, f'"async.runtime.create"() : () -> {token}')
    with d.inside("async.execute") as lines:
        value = _element(d, tensor)
        d.emit(f'"async.yield"({value}) : ({value.type}) -> ()')
    done, result = d.value(token), d.value(future)
    header = f'"async.execute"({gate}) <{{operandSegmentSizes = array<i32: 1, 0>}}> ({{'
    d.emit(f"{done}, {result} = {header}", *lines, f"}}) : ({token}) -> ({token}, {future})")
    d.dice.choose(fill, touch, derive)(d, tensor if d.dice.chance(0.7) else pick(d))
    d.emit(f'"async.runtime.set_available"({gate}) : ({token}) -> ()')
    text = f'"async.await"({result}) : ({future}) -> {value.type}'
    d.place.scope.append(d.compute(value.type, text))
    d.hazards.add("asynchronous task")
