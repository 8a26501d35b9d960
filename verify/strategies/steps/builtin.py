"""Steps about modules and element types."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import extract_from, insert_into
from insitu.verify.strategies.scalars import scalar
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form, Tensor, Value, listed
from insitu.verify.strategies.windows import extract_slice, insert_slice, rows


@step(2, one_shot=False)
def nest(d: Draft) -> None:
    d.module = d.dice.choose("builtin.module", "gpu.module")


@step(5, ops=9)
def compound_elements(d: Draft) -> None:
    """Update a tensor of vectors or complex numbers. Other steps see only scalars taken from it."""
    is_complex = d.dice.chance(0.5)
    part = "f32" if is_complex else d.base.element
    form = Form("complex<f32>" if is_complex else f"vector<2x{part}>", (4,))

    def element() -> Value:
        name = "complex.create" if is_complex else "vector.from_elements"
        parts = listed(scalar(d, part) for _ in range(2))
        return d.compute(form.element, f"{name} {parts} : {form.element}")

    def observe(tensor: Tensor) -> Value:
        whole = extract_from(d, d.use(tensor))
        if is_complex:
            return d.compute(part, f"complex.im {whole} : {form.element}")
        return d.compute(part, f"vector.extract {whole}[1] : {part} from {form.element}")

    with d.inside() as lines:
        first, second = element(), element()
        old = d.define(form, f"tensor.from_elements {listed([first, second] * 2)} : {form}")
        new = insert_into(d, old, element())
        if d.dice.chance(0.5):
            half = extract_slice(d, d.dice.choose(old, new), rows(form, d.dice.below(3), 2))
            new = insert_slice(d, half, new, rows(form, d.dice.below(3), 2))
        seen = [observe(new), observe(old)]
    d.emit(*lines)
    d.place.scope.extend(seen)
    d.hazards.add("complex elements" if is_complex else "vector elements")
