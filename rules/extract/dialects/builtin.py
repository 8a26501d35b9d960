"""The casts by which a plugin's types cross between tensors and buffers."""

from __future__ import annotations

from insitu.ir import Op, TensorType, Type
from insitu.rules.extract.describer import Describer
from insitu.rules.extract.unknown import describe_unknown
from insitu.rules.model.graph import Guard
from insitu.rules.model.registry import Registry

CAST = "builtin.unrealized_conversion_cast"


def crosses(registry: Registry, op: Op) -> bool:
    """True for a cast between a plugin's tensor-like type and a type that is no tensor."""
    if op.name != CAST or len(op.operands) != 1 or len(op.results) != 1:
        return False
    sides = op.operands[0].type, op.result.type
    others = [side for side in sides if not registry.tensor_like(side)]
    return len(others) == 1 and not isinstance(others[0], TensorType)


def describe_crossing(d: Describer, op: Op) -> None:
    source = op.operands[0]
    if d.index.is_tensor(source.type):
        _check_agreement(d, source.type, op.result.type)
        _to_buffer(d, op)
    else:
        _check_agreement(d, op.result.type, source.type)
        _to_tensor(d, op)


def _check_agreement(d: Describer, tensor: Type, buffer: Type) -> None:
    kind = d.graph.registry.tensor_like(tensor)
    assert kind
    if buffer != kind.buffer_type(tensor) and not kind.is_compatible(tensor, buffer):
        raise d.fail(
            f"{buffer} cannot stand for {tensor}, whose buffer is {kind.buffer_type(tensor)}"
        )


def _to_tensor(d: Describer, op: Op) -> None:
    """As a `to_tensor` with `restrict`: only the tensor is used from here on."""
    node = d.new(op.result.type)
    node.supply, node.is_computed = op.operands[0], True
    node.guard = Guard.LENT if "writable" in op.attributes else Guard.READ_ONLY
    d.bind(op.result, d.site(node))


def _to_buffer(d: Describer, op: Op) -> None:
    """Nothing tells what is done to the buffer, so no tensor that is still needed may share it."""
    if d.operand(0).supply is op.operands[0]:  # still a tensor, so the op has its job to do
        describe_unknown(d, op, writes=())
        return
    node = d.pass_operand(0)
    d.tick()
    d.write(node)
    d.tick()
    d.read(node)
