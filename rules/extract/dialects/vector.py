"""Vector: transfers, gathers and scatters, with or without a mask around them."""

from __future__ import annotations

from insitu.ir import AffineMap, Op, TensorType, Type, VectorType
from insitu.ir.affine import Dim
from insitu.rules.extract.declared import describe_effects
from insitu.rules.extract.describer import Describer, Model
from insitu.rules.model.buffer_types import dense_type
from insitu.rules.model.effects import Effects, Read, Update
from insitu.rules.model.registry import Declared
from insitu.rules.model.views import Slice


def _window(op: Op, vector: VectorType, base: int) -> Slice | None:
    """The box that a transfer touches. It may reach past the tensor's end."""
    tensor = op.operands[base].type
    assert isinstance(tensor, TensorType) and tensor.shape is not None
    if vector.scalable or isinstance(tensor.element, VectorType):
        return None
    map_: AffineMap = op.get("permutation_map")
    sizes = [1] * len(tensor.shape)
    for result, lanes in zip(map_.results, vector.shape, strict=True):
        if isinstance(result, Dim):
            sizes[result.position] = lanes
    return Slice.box(op.operands[base + 1 : base + 1 + len(sizes)], sizes)


def _transfer_read(op: Op) -> Effects:
    assert isinstance(op.result.type, VectorType)
    return Effects(reads=[Read(0, _window(op, op.result.type, 0))])


def _transfer_write(d: Describer, op: Op, *, masked: bool = False) -> None:
    assert isinstance(op.operands[0].type, VectorType)
    window = _window(op, op.operands[0].type, 1)
    # A write that starts further in covers less than its size suggests.
    at_origin = window and all(d.graph.indices.expand(i) == 0 for i in window.offsets)
    fills = window and (at_origin or not d.is_whole(window, d.operand(1)))
    fills = fills and not masked and not op.segments()[3]
    update = Update(operand=1, window=window, fills_window=bool(fills))
    describe_effects(d, op, Effects(results=[update]))


def _flat(op: Op) -> dict[int, Type]:
    """The index vector counts elements from the base's offsets on, across the ends of its rows."""
    return {0: dense_type(op.operands[0].type, any_offset=True)}


def _gather(op: Op) -> Effects:
    return Effects(reads=[0], operand_types=_flat(op))


def _scatter(op: Op) -> Effects:
    return Effects(results=[Update(operand=0)], operand_types=_flat(op))


def _mask(d: Describer, op: Op) -> None:
    """The masked op's copies cannot stand beside it, so they go before the mask."""
    *masked, last = op.body.ops
    for inner in masked:
        d.begin(inner)
        model = MODELS.get(inner.name)
        if inner.name == "vector.transfer_write":
            _transfer_write(d, inner, masked=True)
        elif isinstance(model, Declared):
            describe_effects(d, inner, model.effects(inner))
        else:
            raise d.fail(f"cannot bufferize '{inner.name}' under a vector.mask")
    d.op = op
    for position in d.tensors(op.results):
        d.bind(op.results[position], d.node(last.operands[position]))


MODELS: dict[str, Model] = {
    "vector.transfer_read": Declared(_transfer_read),
    "vector.transfer_write": _transfer_write,
    "vector.gather": Declared(_gather),
    "vector.scatter": Declared(_scatter),
    "vector.mask": _mask,
}
