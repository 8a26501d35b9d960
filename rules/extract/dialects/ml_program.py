"""Globals. A loaded tensor is a view of its global, and writable if a store is sure to follow."""

from __future__ import annotations

from insitu.ir import Op
from insitu.ir.types import is_static
from insitu.rules.extract.describer import Describer, Model
from insitu.rules.extract.memref_effects import (
    global_node,
    keep_materialized,
    write_over_materializations,
)
from insitu.rules.model.graph import Guard, Node


def _global(d: Describer, op: Op) -> None:
    if not is_static(op.get("type")):
        raise d.fail(f"a global buffer needs a constant shape, which {op.get('type')} lacks")


def _variable(d: Describer, op: Op) -> Op:
    variable = d.index.lookup(op, op.get("global"))
    if variable is None or (variable in d.index.stored and not d.function):
        raise d.fail("only a function can use a global, and only one of its own module")
    return variable


def _storage(d: Describer, variable: Op) -> Node:
    d.tick()
    return (d.function and d.function.ambient.get(variable)) or global_node(d, variable)


def _is_sequential(d: Describer) -> bool:
    """True if a tensor in a global can be followed to the end of this block, and no further."""
    return not d.scope.siblings and not d.scope.parallel_depth


def _open(d: Describer, variable: Op, node: Node) -> None:
    """Values may be built in a view of the global from its last load or store on."""
    earliest = d.scope.start, d.outside.last_effect, d.outside.global_effects.get(variable, ())
    node.floor = max(earliest)
    for made in d.outside.materializations.into(variable, d.scope):
        if made.is_kept and made.witness.scope is d.scope:
            d.read(made.witness)
            made.is_kept = False


def _load(d: Describer, op: Op) -> None:
    variable = _variable(d, op)
    loaded = d.view(_storage(d, variable), None, op.result.type, inherits=False)
    loaded.is_computed = True
    if variable in d.index.stored and _is_sequential(d) and op in _dying_loads(d):
        _open(d, variable, loaded)
    else:
        loaded.guard = Guard.READ_ONLY
    d.outside.global_effects[variable] = d.now
    d.bind(op.result, d.site(loaded))


def _dying_loads(d: Describer) -> set[Op]:
    """The loads of this block after which nothing can see the global until it is stored to."""
    block = d.scope.block
    if block not in d.outside.dying_loads:
        found, stored = d.outside.dying_loads.setdefault(block, set()), set[object]()
        for op in reversed(block.ops):
            if op.name == "ml_program.global_store":
                stored.add(op.get("global"))
            elif op.name == "ml_program.global_load" and op.get("global") in stored:
                found.add(op)
            for inner in op.walk() if stored else ():
                if d.index.may_store_globals(inner):
                    stored.clear()
                elif inner.name.startswith("ml_program.global_load"):
                    stored.discard(inner.get("global"))
    return d.outside.dying_loads[block]


def _store(d: Describer, op: Op) -> None:
    variable, source = _variable(d, op), d.operand(0)
    storage = target = _storage(d, variable)
    if _is_sequential(d):
        place = d.view(storage, None, storage.type, inherits=False)
        _open(d, variable, place)
        target = d.view(place, None, storage.type, inherits=False)
        target.is_destination = target.is_observed = True
    piece = d.transfer(source, target, None, wish=target is not storage)
    write_over_materializations(d, variable, piece)
    d.outside.global_effects[variable] = d.now
    if target is not storage:
        made = keep_materialized(d, variable, variable, storage)
        made.is_exclusive = True
        d.graph.spared.append((storage, made.witness))  # a callee may store to it again


MODELS: dict[str, Model] = {
    "ml_program.global": _global,
    "ml_program.global_load": _load,
    "ml_program.global_load_const": _load,
    "ml_program.global_store": _store,
}
