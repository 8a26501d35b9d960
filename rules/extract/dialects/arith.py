"""Arith and math: constants, selects, and elementwise ops on whole tensors."""

from __future__ import annotations

from insitu.ir import Attribute, Op, TensorType
from insitu.rules.extract.declared import check_space, describe_effects
from insitu.rules.extract.describer import Describer, Model
from insitu.rules.model.buffer_types import converted
from insitu.rules.model.effects import Effects, New
from insitu.rules.model.graph import Guard, Refill
from insitu.rules.model.registry import Declared

ELEMENTWISE_DIALECTS = ("arith", "math")


def elementwise(op: Op) -> Effects:
    tensors = [i for i, value in enumerate(op.operands) if isinstance(value.type, TensorType)]
    return Effects(reads=tensors, results=[New(like=tensors[0], in_step=tensors)] * len(op.results))


def constant(d: Describer, op: Op, value: Attribute | None = None) -> None:
    node = d.new(op.result.type)
    check_space(d, node)
    node.supply, node.guard = value or op.attributes["value"], Guard.READ_ONLY
    node.declared = converted(d.graph, node, "identity-layout-map")
    node.is_computed = node.is_lazy = True
    scalar = node.supply.splat if "refill" in d.options.moves and not value else None
    if scalar is not None and not str(scalar.type).startswith(("si", "ui")):
        node.refill = Refill(scalar)  # arith has no signed or unsigned scalars
    d.bind(op.result, node)


def _select(d: Describer, op: Op) -> None:
    if isinstance(op.operands[0].type, TensorType):
        describe_effects(d, op, elementwise(op))
        return
    sent = d.send(range(1, 3))
    since = d.tick()
    d.receive(op.results)
    for node in sent.values():
        d.jump({0: node}, op.results, since)


ELEMENTWISE = Declared(elementwise)
MODELS: dict[str, Model] = {"arith.constant": constant, "arith.select": _select}
