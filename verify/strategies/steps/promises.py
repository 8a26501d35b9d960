"""Steps in which the program asserts, claims or promises something that the output must respect."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft, Function
from insitu.verify.strategies.operands import exact, extract_from, insert_into, pick, static
from insitu.verify.strategies.scalars import exactly
from insitu.verify.strategies.steps.func import call_with
from insitu.verify.strategies.structured import derive, touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import typed
from insitu.verify.strategies.windows import insert_slice, rows


@step(3, ops=5, varies=True)
def guarded_insertion(d: Draft) -> None:
    """An assertion on an offset stands between a value and its insertion there."""
    whole = static(d, pick(d, lambda form: form.rank and form.shape[0] > 1, (4,)))
    last = whole.form.shape[0] - 1
    offset = exactly(d, d.dice.between(0, last))
    window = rows(whole.form, offset, 1)
    part = derive(d, exact(d, window.part))
    fits = d.compute("i1", f"arith.cmpi ule, {offset}, {d.constant(last)} : index")
    d.emit(f'cf.assert {fits}, "out of range"')
    insert_slice(d, d.use(part), whole, window)
    d.hazards.add("assertion before an insertion")


@step(3, ops=5, one_shot=False)
def aligned_load(d: Draft) -> None:
    """A new tensor's buffer is read by a load that states its alignment."""
    form = d.base.shaped([4])
    tensor, memref = d.use(derive(d, exact(d, form))), f"memref<4x{form.element}>"
    buffer = d.compute(memref, f"bufferization.to_buffer {tensor} read_only : {form} to {memref}")
    text = f"memref.load {buffer}[{d.constant(0)}] {{alignment = 64}} : {memref}"
    d.place.scope.append(d.compute(form.element, text))
    d.hazards.add("load that states an alignment")


@step(3, ops=7)
def pure_callee(d: Draft) -> None:
    """A callee that has no effects on tensors is called before an update, and after it."""
    operands = [static(d, pick(d, lambda form: form.size, (4,)))]
    function = Function(d.name("f"), attributes=" attributes {llvm.readnone}")
    with d.inside("func.func", function=function, scope=[], start=0, loops=0) as lines:
        tensor = d.bind(operands[0].form)
        d.parameter(tensor, (), lambda: d.use(operands[-1]), " {llvm.readonly}")
        result = extract_from(d, insert_into(d, tensor) if d.dice.chance(0.3) else tensor)
        d.emit(f"func.return {typed(result)}")
    d.finish(function, lines, result.type, "private ")
    d.place.scope.append(d.compute(result.type, call_with(function, result.type)))
    operands.append(touch(d, operands[0]))
    d.place.scope.append(d.compute(result.type, call_with(function, result.type)))
    d.hazards.add("callee that is marked free of effects")
