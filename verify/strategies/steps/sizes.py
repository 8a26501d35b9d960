"""Steps whose dynamic sizes come from a caller, a division or a loop's counter."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft, Function
from insitu.verify.strategies.operands import exact
from insitu.verify.strategies.scalars import exactly, extent, scalar
from insitu.verify.strategies.steps.func import call_with
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import typed


@step(2, ops=5, varies=True)
def size_for_callee(d: Draft) -> None:
    """A callee makes as many elements as its caller says."""
    count, function = d.dice.choose(2, 4, 8), Function(d.name("f"))
    form = d.base.shaped([count], [0])
    with d.inside("func.func", function=function, scope=[], start=0, loops=0) as lines:
        size = d.value("index", "%n")
        d.parameter(size, (), lambda: d.constant(count))
        made = d.define(form, f"tensor.splat {scalar(d, form.element)}[{size}] : {form}")
        d.emit(f"func.return {typed(made)}")
    d.finish(function, lines, made.type, "private ")
    d.define(form, call_with(function, made.type), origin="a call's result")
    d.hazards.add("size that is passed to a callee")


@step(2, ops=4, varies=True, one_shot=False)
def split_into_dynamic_sizes(d: Draft) -> None:
    """One dimension is expanded into two whose sizes the program does not say."""
    flat, wide = d.base.shaped([8], [0]), d.base.shaped([2, 4], [0, 1])
    tensor = d.use(exact(d, flat))
    outer, size = exactly(d, 2), extent(d, tensor, 0)
    inner = d.compute("index", f"arith.divui {size}, {outer} : index")
    text = f"tensor.expand_shape {tensor} [[0, 1]] output_shape [{outer}, {inner}]"
    d.define(wide, f"{text} : {flat} into {wide}", origin="a view")
    d.hazards.add("expansion into several dynamic sizes")


@step(3, ops=6, varies=True)
def long_step(d: Draft) -> None:
    """A temporary is as long as the counter of a loop whose one step passes its end."""
    element, type_ = d.base.element, f"tensor<?x{d.base.element}>"
    start, far = scalar(d, element), exactly(d, d.dice.choose(2, 1 << 40))
    counter, carried = d.value("index", "%i"), d.value(element)
    with d.inside("scf.for", trips=1) as body:
        made = d.compute(type_, f"tensor.splat {carried}[{counter}] : {type_}")
        first = d.compute(element, f"tensor.extract {made}[{d.constant(0)}] : {type_}")
        d.emit(f"scf.yield {typed(first)}")
    bounds = f"{counter} = {d.constant(1)} to {far} step {far}"
    header = f"scf.for {bounds} iter_args({carried} = {start}) -> {element} {{"
    d.place.scope.append(d.compute(element, header))
    d.emit(*body, "}")
    d.hazards.add("step that passes the end of its loop")
