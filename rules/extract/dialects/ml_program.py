"""Globals. What is loaded from one is a view of it that may not be written."""

from __future__ import annotations

from insitu.ir import Op
from insitu.ir.types import is_static
from insitu.rules.extract.describer import Describer
from insitu.rules.extract.memref_effects import global_node
from insitu.rules.model.graph import Guard, Node
from insitu.rules.registry import Model


def _global(d: Describer, op: Op) -> None:
    if not is_static(op.get("type")):
        raise d.fail(f"a global buffer needs a constant shape, which {op.get('type')} lacks")


def _storage(d: Describer, op: Op) -> Node:
    variable = d.index.lookup(op, op.get("global"))
    if variable is None or (variable in d.index.stored and not d.function):
        raise d.fail("only a function can use a global, and only one of its own module")
    d.tick()
    return (d.function and d.function.ambient.get(variable)) or global_node(d, variable)


def _load(d: Describer, op: Op) -> None:
    loaded = d.view(_storage(d, op), None, op.result.type, inherits=False)
    loaded.guard, loaded.is_computed = Guard.READ_ONLY, True
    d.bind(op.result, d.site(loaded))


def _store(d: Describer, op: Op) -> None:
    d.transfer(d.operand(0), _storage(d, op), None, wish=False)


MODELS: dict[str, Model] = {
    "ml_program.global": _global,
    "ml_program.global_load": _load,
    "ml_program.global_load_const": _load,
    "ml_program.global_store": _store,
}
