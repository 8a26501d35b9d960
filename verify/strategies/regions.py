"""What enters a block and what leaves it."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import cast, extract_from, insert_into, like, pick
from insitu.verify.strategies.structured import derive, named, touch
from insitu.verify.strategies.values import Form, Index, Tensor, Value


def some_tensors(d: Draft) -> list[Tensor]:
    """Operands for a loop, a call or a block. They tend to agree in form, and may repeat."""
    tensors = [pick(d, ragged=True)]
    for _ in range(d.dice.choose(0, 0, 1, 1, 1, 2)):
        unlike = tensors[0].form.ragged or d.dice.chance(0.25)
        tensors.append(pick(d, ragged=True) if unlike else like(d, tensors[0].form))
    if len(set(tensors)) < len(tensors):
        d.hazards.add("one tensor passed twice")
    return tensors


def carried(d: Draft) -> tuple[list[Tensor], list[Form]]:
    """The inits of a loop, and the forms that they keep through every trip."""
    tensors = some_tensors(d)
    forms = [_loosened(d, tensor.form) for tensor in tensors]
    inits = [cast(d, tensor, form) for tensor, form in zip(tensors, forms, strict=True)]
    for init in inits:
        d.write(init)
    return inits, forms


def _loosened(d: Draft, form: Form) -> Form:
    """Sometimes a form that lets each trip or arm give its own size."""
    if d.dynamic and form.rank == 1 and form.size and d.dice.chance(0.25):
        return Form(form.element, (1,), frozenset([0]), ragged=True)
    return form


def unused(d: Draft) -> list[Value]:
    """The values of this block that nothing has read."""
    own = d.place.scope[d.place.start :]
    return [
        value
        for value in own
        if not (value.used or isinstance(value, Index) or getattr(value, "blank", False))
    ]


def open_results(d: Draft) -> tuple[list[Tensor], list[Form]]:
    """What a block gives where no types are set yet, and the forms that this sets."""
    tensors = [value for value in unused(d) if isinstance(value, Tensor)][-2:]
    for tensor in tensors:
        d.use(tensor)
    if not tensors or d.dice.chance(0.3):
        tensors.append(pick(d, ragged=True))
    forms = [_loosened(d, tensor.form) for tensor in tensors]
    return _closed(d, tensors, forms), forms


def results(d: Draft, forms: Sequence[Form], arguments: Sequence[Tensor] = ()) -> list[Tensor]:
    """A tensor of each form. `arguments` are those that a loop's body got in their places."""
    tensors = []
    for at, form in enumerate(forms):
        waiting = [v for v in unused(d) if isinstance(v, Tensor) and form.admits(v.form)]
        waiting = [tensor for tensor in waiting if tensor not in arguments]
        kind = d.dice.below(8)
        if waiting and kind < 6:
            tensor = waiting[0]
        elif arguments and kind < 4:
            tensor = (derive if kind == 3 else touch)(d, arguments[at])
        else:
            tensor = like(d, form)
        tensors.append(d.use(tensor))
        if arguments and tensor.loops < d.place.loops:
            d.hazards.add("loop that yields a tensor from outside")
        elif tensor in arguments and tensor is not arguments[at]:
            d.hazards.add("loop that swaps tensors")
    return _closed(d, tensors, forms)


def _closed(d: Draft, tensors: list[Tensor], forms: Sequence[Form]) -> list[Tensor]:
    """Fold most values that would be lost into the results, so that a fault in them shows."""
    lost = [value for value in unused(d) if d.dice.chance(0.6)] if tensors else []
    for value in lost:
        at = d.dice.below(len(tensors))
        tensors[at] = d.use(_absorb(d, tensors[at], value))
    return [cast(d, tensor, form) for tensor, form in zip(tensors, forms, strict=True)]


def _absorb(d: Draft, target: Tensor, value: Value) -> Tensor:
    if isinstance(value, Tensor):
        if not target.form.ragged and target.form.admits(value.form):
            return named(d, "add", [target, d.use(value)], target)
        if value.form.element != target.form.element or not value.form.size * target.form.size:
            return target
        value = extract_from(d, d.use(value))
    if value.type != target.form.element or not target.form.size:
        return target
    return insert_into(d, target, value)
