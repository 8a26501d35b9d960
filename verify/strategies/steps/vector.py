"""Steps in the vector dialect: writes that may leave part of their destination as it was."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import like, pick
from insitu.verify.strategies.scalars import index, scalar
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form, Tensor, Value, listed, types


def _vector_type(shape: Sequence[int], element: str) -> str:
    return f"vector<{'x'.join(map(str, (*shape, element)))}>"


def _corner(d: Draft, tensor: Tensor, shape: Sequence[int], inside: bool) -> str:
    """Where a transfer starts. Unless `inside`, its last dimension may run over the end."""
    spans = [*[1] * (tensor.form.rank - len(shape)), *shape[:-1], shape[-1] if inside else 1]
    rooms = (size - span + 1 for size, span in zip(tensor.form.shape, spans, strict=True))
    corner = (
        d.constant(0) if room == 1 and d.dice.chance(0.8) else index(d, room) for room in rooms
    )
    return f"{tensor}[{listed(corner)}]"


def _in_bounds(shape: Sequence[int], inside: bool) -> str:
    return f"{{in_bounds = [{listed([*['true'] * (len(shape) - 1), str(inside).lower()])}]}}"


def _contents(d: Draft, form: Form, shape: Sequence[int]) -> Value:
    """A vector from one scalar, or from a tensor of this form."""
    type_, value = _vector_type(shape, form.element), scalar(d, form.element)
    if not d.dice.chance(0.5):
        return d.compute(type_, f"vector.broadcast {value} : {value.type} to {type_}")
    source, inside = like(d, form), not d.dice.chance(0.3)
    text = f"{_corner(d, source, shape, inside)}, {value} {_in_bounds(shape, inside)}"
    return d.compute(type_, f"vector.transfer_read {text} : {source.type}, {type_}")


def _mask(d: Draft, shape: Sequence[int]) -> Value:
    d.hazards.add("masked write")
    type_ = _vector_type(shape, "i1")
    lanes = listed(index(d, size + 1) for size in shape)
    return d.compute(type_, f"vector.create_mask {lanes} : {type_}")


@step(22, ops=2)
def transfer(d: Draft) -> None:
    target = pick(
        d, lambda form: form.rank > 0 and form.size > 0 and form.shape[-1] <= 16, ragged=True
    )
    form = target.form
    shape = list(form.shape[-d.dice.between(1, min(form.rank, 2)) :])
    if d.dice.chance(0.25):
        shape[-1] = d.dice.between(1, shape[-1])
    inside = not d.dice.chance(0.25)
    if tuple(shape) != form.shape or not inside:
        d.hazards.add("partial write")
    vector, masking = _contents(d, form, shape), d.dice.choose("", "", "", "operand", "region")
    if masking and d.switches.one_shot:
        masking = "operand"  # it refuses a `vector.mask` whose write needs a copy
    mask = _mask(d, shape) if masking else None
    place = _corner(d, target, shape, inside) + (f", {mask}" if masking == "operand" else "")
    text = f"vector.transfer_write {vector}, {place} {_in_bounds(shape, inside)}"
    text += f" : {types([vector, target])}"
    if mask and masking == "region":
        d.update(target, f"vector.mask {mask} {{", text, f"}} : {mask.type} -> {target.type}")
    else:
        d.update(target, text)


@step(5, ops=5)
def lanes(d: Draft) -> None:
    """A scatter, of a vector that may have been gathered."""
    target = pick(d, lambda form: form.rank == 1, (4,))
    size = target.form.size
    count, first = d.dice.between(1, min(size, 4)), d.dice.below(size)
    type_ = _vector_type([count], "i32")
    places = d.constant(f"dense<{[(first - lane) % size for lane in range(count)]}>", type_)
    vector, mask = _contents(d, target.form, [count]), _mask(d, [count])
    at = f"[{d.constant(0)}] [{places}], {mask}"
    if d.dice.chance(0.5):
        source = like(d, target.form)
        signature = f"{types([source, places, mask, vector])} into {vector.type}"
        vector = d.compute(vector.type, f"vector.gather {source}{at}, {vector} : {signature}")
    signature = f"{types([target, places, mask, vector])} -> {target.type}"
    d.update(target, f"vector.scatter {target}{at}, {vector} : {signature}")
