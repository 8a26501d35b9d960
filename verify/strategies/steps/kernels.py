"""The shapes of small kernels: staged tiles that go back to a memref, and conversions."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import empty, extract_from, like, pick, static
from insitu.verify.strategies.scalars import index
from insitu.verify.strategies.steps.bufferization import own_argument, runs_once
from insitu.verify.strategies.structured import derive, named, touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form, Tensor, Value, affine_map, listed, loops, typed


@step(7, ops=5)
def conversion(d: Draft) -> None:
    """Integers become floats, most often of the same width, and most often die there."""
    form = pick(d).form.static().of(d.dice.choose("i32", "i32", "i64"))
    source = d.use(static(d, derive(d, like(d, form))))
    result = form.of("f64" if (form.element == "i64") != d.dice.chance(0.1) else "f32")
    if d.dice.chance(0.5):
        d.define(result, f"arith.sitofp {source} : {form} to {result}")
    else:
        target, same = empty(d, result), affine_map(form.rank, loops(form.rank))
        old, new, converted = (d.value(each.element) for each in (form, result, result))
        kinds = listed(['"parallel"'] * form.rank)
        d.update(
            target,
            f"linalg.generic {{indexing_maps = [{same}, {same}], iterator_types = [{kinds}]}} "
            f"ins({typed(source)}) outs({typed(target)}) {{",
            f"^bb0({old}: {old.type}, {new}: {new.type}):",
            f"  {converted} = arith.sitofp {old} : {old.type} to {new.type}",
            f"  linalg.yield {typed(converted)}",
            f"}} -> {result}",
        )
    if d.dice.chance(0.7):
        d.place.scope.remove(source)


@step(8, ops=9, one_shot=False)
def staged_tile(d: Draft) -> None:
    """A tile is loaded from a memref, and a result stored to it or to another, without promises."""
    if not runs_once(d):
        return
    form = Form(d.base.element, (d.dice.between(1, 4),))
    whole = form.shaped((form.size + 2,))
    memory = own_argument(d, whole, whole.memref)
    other = memory if d.dice.chance(0.5) else own_argument(d, whole, whole.memref)
    with d.inside() as lines:
        tile = _loaded(d, _window(d, memory, form), form)
        result = named(d, "add", [tile, tile], empty(d, form))
        if d.dice.chance(0.3):
            result = touch(d, result)
        seen = [_element(d, memory, whole)] if d.dice.chance(0.15) else []
        target = _window(d, other, form)
        text = f"bufferization.materialize_in_destination {d.use(result)} in writable {target}"
        d.emit(f"{text} : ({result.type}, {target.type}) -> ()")
        if d.dice.chance(0.15):
            seen.append(extract_from(d, touch(d, result)))
    d.emit(*lines)
    d.place.scope.extend([*seen, _element(d, other, whole)])


def _window(d: Draft, memory: Value, form: Form) -> Value:
    type_ = f"{form.memref[:-1]}, strided<[1], offset: ?>>"
    text = f"memref.subview {memory}[{index(d, 3)}] [{form.size}] [1] : {memory.type} to {type_}"
    return d.compute(type_, text)


def _loaded(d: Draft, window: Value, form: Form) -> Tensor:
    """Most often by way of a copy."""
    if d.dice.chance(0.8):
        staged = d.compute(form.memref, f"memref.alloca() : {form.memref}")
        d.emit(f"memref.copy {window}, {staged} : {window.type} to {staged.type}")
        text = f"bufferization.to_tensor {staged} restrict writable : {staged.type} to {form}"
        return d.define(form, text)
    text = f"bufferization.to_tensor {window} : {window.type} to {form}"
    return d.define(form, text, origin="a read-only buffer")


def _element(d: Draft, memory: Value, form: Form) -> Value:
    return d.compute(form.element, f"memref.load {memory}[{index(d, form.size)}] : {memory.type}")
