"""Steps in the bufferization dialect, where tensors meet buffers."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import destination, empty, exact, extract_from, pick, static
from insitu.verify.strategies.scalars import condition, index, scalar
from insitu.verify.strategies.steps.cf import jump
from insitu.verify.strategies.structured import derive, named, touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form, Tensor, Value, listed, typed

MUST_WRITE_ARGUMENT = "value that is materialized in a tensor argument"


def runs_once(d: Draft) -> bool:
    return d.place.function is d.entry and not d.place.loops


def own_argument(d: Draft, form: Form, type_: str) -> Value:
    """An argument of the entry function that no other step will see."""
    value = d.value(type_, "%a")
    d.parameter(value, [d.numbers(form.element, form.shape)], lambda: value)
    return value


@step(5)
def allocate_copy(d: Draft) -> None:
    tensor = pick(d, ragged=True)
    d.define(tensor.form, f"bufferization.alloc_tensor() copy({tensor}) : {tensor.type}")


@step(3, ops=4)
def other_memory_space(d: Draft) -> None:
    """Work in another memory space. Nothing else sees it, since no join may mix two."""
    tensor = static(d, pick(d))
    with d.inside() as lines:
        text = f"bufferization.alloc_tensor() copy({tensor}) {{memory_space = 1 : i64}}"
        far = touch(d, d.define(tensor.form, f"{text} : {tensor.type}"))
    d.emit(*lines)
    named(d, "add", [far, tensor], destination(d, tensor.form))
    d.hazards.add("two memory spaces")


@step(4, ops=4)
def freed_by_hand(d: Draft) -> None:
    """A temporary that no other step sees, since none may use it once it is freed."""
    source = static(d, pick(d))
    if d.dice.chance(0.5):
        _buffer_freed_by_hand(d, source)
        return
    with d.inside() as lines:
        text = f"bufferization.alloc_tensor() : {source.type}"
        temporary = named(d, "add", [source, source], d.define(source.form, text))
        seen = extract_from(d, temporary)
        d.emit(f"bufferization.dealloc_tensor {typed(temporary)}")
    d.emit(*lines)
    d.place.scope.append(seen)


def _buffer_freed_by_hand(d: Draft, source: Tensor) -> None:
    form, mark = source.form, "{bufferization.manual_deallocation}"
    buffer = d.compute(form.memref, f"memref.alloc() {mark} : {form.memref}")
    text = f"bufferization.materialize_in_destination {source} in writable {buffer}"
    d.emit(f"{text} : ({form}, {buffer.type}) -> ()")
    at = listed(index(d, size) for size in form.shape)
    d.place.scope.append(d.compute(form.element, f"memref.load {buffer}[{at}] : {buffer.type}"))
    d.emit(f"memref.dealloc {buffer} {mark} : {buffer.type}")


@step(5)
def materialize(d: Draft, source: Tensor | None = None) -> None:
    """The destination has no other use, or else a bufferizer would be right to refuse."""
    source = d.use(source or pick(d))
    form, kind = source.form, d.dice.below(4)
    text = f"bufferization.materialize_in_destination {source} in"
    if kind == 3 and runs_once(d):
        buffer = own_argument(d, form, form.memref)
        promise = d.dice.choose("writable", "restrict writable")
        d.emit(f"{text} {promise} {buffer} : ({form}, {buffer.type}) -> ()")
        return
    if kind < 2 and runs_once(d):
        target = own_argument(d, form, source.type)
        d.hazards.add(MUST_WRITE_ARGUMENT)
    else:
        target = empty(d, form)
        d.place.scope.remove(target)
    d.define(form, f"{text} {target} : ({form}, {form}) -> {form}")


def _materialized_in(d: Draft, source: Tensor, target: Value) -> Value:
    text = f"bufferization.materialize_in_destination {source} in {target}"
    return d.compute(source.type, f"{text} : ({source.type}, {source.type}) -> {source.type}")


@step(4, ops=7, varies=True, one_shot=False)
def materialize_then_update(d: Draft) -> None:
    """A value that could be built in an argument is updated later, and the argument keeps it."""
    if not runs_once(d):
        return
    other = static(d, pick(d, lambda form: form.size))
    form, kind = other.form, d.dice.below(4)
    target = own_argument(d, form, other.type)
    if kind == 0:
        test = condition(d)
        with d.inside("scf.if") as arm:
            _materialized_in(d, source := d.use(derive(d, other)), target)
            d.emit(f"scf.yield {typed(source)}")
        otherwise = ("} else {", f"scf.yield {typed(other)}", "}")
        source = d.define(form, f"scf.if {test} -> ({form}) {{", *arm, *otherwise)
    else:
        result = _materialized_in(d, source := d.use(derive(d, other)), target)
        if kind == 1:
            _materialized_in(d, source := d.use(derive(d, other)), result)
        elif kind == 2:
            text = f"arith.select {condition(d)}, {result}, {other} : {form}"
            d.place.scope.append(extract_from(d, d.use(d.define(form, text))))
        else:
            jump(d)
    touch(d, source)
    d.hazards.update((MUST_WRITE_ARGUMENT, "update of a value that was materialized"))


def _to_tensor(d: Draft, buffer: Value, form: Form, promises: str) -> None:
    text = f"bufferization.to_tensor {buffer}{promises} : {buffer.type} to {form}"
    d.define(form, text, origin="" if "writable" in promises else "a read-only buffer")


@step(4)
def from_buffer(d: Draft) -> None:
    promises = d.dice.choose(" restrict", " restrict writable")
    if runs_once(d) and not d.dice.chance(0.3):
        buffer = own_argument(d, d.base, d.base.memref)
    else:
        value = scalar(d, d.base.element)
        buffer = d.compute(d.base.memref, f"memref.alloc() : {d.base.memref}")
        d.emit(f"linalg.fill ins({typed(value)}) outs({typed(buffer)})")
    _to_tensor(d, buffer, d.base, promises)


@step(3, ops=4, nests=True, one_shot=False)
def from_passing_buffer(d: Draft) -> None:
    """The buffer is filled anew or freed, and the tensors that were made from it live on."""
    form, mark, is_freed = d.base, "{bufferization.manual_deallocation}", d.dice.chance(0.5)
    first, second = scalar(d, form.element), scalar(d, form.element)
    buffer = d.compute(form.memref, f"memref.alloc() {mark * is_freed} : {form.memref}")
    d.emit(f"linalg.fill ins({typed(first)}) outs({typed(buffer)})")
    _to_tensor(d, buffer, form, d.dice.choose(" restrict writable", " restrict"))
    _take_some_steps(d)
    if is_freed:
        d.emit(f"memref.dealloc {buffer} {mark} : {buffer.type}")
    else:
        d.emit(f"linalg.fill ins({typed(second)}) outs({typed(buffer)})")
    d.hazards.add("buffer changed under a tensor")


@step(3, ops=4, nests=True, one_shot=False)
def back_to_buffer(d: Draft) -> None:
    """A result goes back into the argument that it was computed from, and is used again."""
    if runs_once(d) and not d.place.depth:
        buffer = own_argument(d, d.base, d.base.memref)
        _to_tensor(d, buffer, d.base, " restrict writable")
        _take_some_steps(d)
        text = f"bufferization.materialize_in_destination {exact(d, d.base)} in writable {buffer}"
        d.emit(f"{text} : ({d.base}, {buffer.type}) -> ()")


def _take_some_steps(d: Draft) -> None:
    """In the current block."""
    with d.inside(scope=d.place.scope, lines=d.place.lines):
        d.take_steps()


@step(2, ops=2, one_shot=False)
def from_shared_buffer(d: Draft) -> None:
    if runs_once(d):
        buffer = own_argument(d, d.base, d.base.memref)
        for _ in range(d.dice.between(1, 2)):
            _to_tensor(d, buffer, d.base, "")


@step(3, ops=2)
def to_buffer(d: Draft) -> None:
    tensor = pick(d)
    form = tensor.form
    type_ = form.memref
    if not d.dice.chance(0.4):
        type_ = f"{type_[:-1]}, strided<[{listed('?' * form.rank)}], offset: ?>>"
    buffer = d.compute(type_, f"bufferization.to_buffer {tensor} read_only : {form} to {type_}")
    at = listed(index(d, size) for size in form.shape)
    d.place.scope.append(d.compute(form.element, f"memref.load {buffer}[{at}] : {type_}"))
