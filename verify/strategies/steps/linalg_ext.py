"""Steps with the ops that JAX's and PyTorch's front ends add to linalg."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import destination, exact, pick, static
from insitu.verify.strategies.scalars import combine
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form, Tensor, Value, declared, is_float, listed, typed


def _operand(d: Draft) -> Tensor:
    return static(d, pick(d, lambda form: form.rank in (1, 2) and 0 < form.size <= 8, (4,)))


def _emit(d: Draft, head: str, inputs: list[Value], inits: list[Tensor], body: str = "") -> None:
    """The region, if any, is a `combination` or a `comparison` of two elements."""
    dialect, element, lines = head.partition(".")[0], inits[0].form.element, list[str]()
    text = f"{head} {f'ins({typed(*inputs)}) ' if inputs else ''}outs({typed(*inits)})"
    results = f"{':' if head.endswith('fft') else '->'} {listed(init.type for init in inits)}"
    if body:
        with d.inside(head) as lines:
            left, right = d.value(element), d.value(element)
            d.emit(f"^bb0({declared([left, right])}):")
            test = (
                f"arith.{'cmpf ogt' if is_float(element) else 'cmpi sgt'}, {left}, {typed(right)}"
            )
            value = combine(d, left, right) if body == "combination" else d.compute("i1", test)
            d.emit(f"{dialect}.yield {typed(value)}", f"}} {results}")
    for init in inits:
        d.write(init)
    d.define_all([init.form for init in inits], f"{text} {'{' if body else results}", *lines)


def _rows(d: Draft, whole: Form) -> tuple[Value, Form]:
    """Indices of rows, which may repeat, and the form of those rows."""
    count = d.dice.between(1, 3)
    places, type_ = [[d.dice.below(whole.shape[0])] for _ in range(count)], f"tensor<{count}x1xi32>"
    indices = d.compute(type_, f"arith.constant dense<{places}> : {type_}")
    return indices, whole.shaped((count, *whole.shape[1:]))


@step(8, ops=5, one_shot=False)
def front_end_op(d: Draft) -> None:
    tensor, kind = _operand(d), d.dice.below(7)
    form, dialect = tensor.form, d.dice.choose("iree_linalg_ext", "iree_linalg_ext", "tm_tensor")
    last = f"dimension({form.rank - 1})"
    if kind < 2:
        indices, part = _rows(d, form)
        mapping = "dimension_map = [0]"
        if dialect == "tm_tensor":
            mapping = "{dimension_map = array<i64: 0>}"
        head = f"{dialect}.scatter {mapping} unique_indices(false)"
        _emit(d, head, [exact(d, part), indices], [tensor], "combination")
    elif kind == 2:
        indices, part = _rows(d, form)
        target = static(d, destination(d, part))
        _emit(d, "iree_linalg_ext.gather dimension_map = [0]", [tensor, indices], [target])
    elif kind == 3:
        _emit(d, f"{dialect}.sort {last}", [], [tensor], "comparison")
    elif kind == 4:
        head = f"{dialect}.scan {last} inclusive({d.dice.choose('true', 'false')})"
        inits = [static(d, destination(d, form)), exact(d, form.shaped(form.shape[:-1]))]
        _emit(d, head, [tensor], inits, "combination")
    elif kind == 5:
        best = form.shaped((*form.shape[:-1], min(2, form.shape[-1])))
        inits = [exact(d, best), exact(d, best.of("i32"))]
        _emit(d, f"{dialect}.topk {last}", [tensor], inits, "comparison")
    else:
        signal = Form("f32", (4,))
        stage = d.constant(d.dice.between(1, 2))
        _emit(d, "iree_linalg_ext.fft", [stage], [exact(d, signal), exact(d, signal)])
    d.hazards.add("op of a front end")
