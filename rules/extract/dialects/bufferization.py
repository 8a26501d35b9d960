"""The bufferization dialect, in which a program says where its tensors are."""

from __future__ import annotations

from insitu.ir import MemRefType, Op, TensorType
from insitu.ir.layouts import may_coincide
from insitu.rules.extract.declared import check_space
from insitu.rules.extract.describer import Describer, Model
from insitu.rules.extract.dialects.tensor import sizes_of
from insitu.rules.extract.materializations import InTensor
from insitu.rules.extract.memref_effects import (
    MEMORY,
    keep_materialized,
    memref_node,
    mix_with_memory,
    write_over_materializations,
)
from insitu.rules.extract.program_index import MATERIALIZE
from insitu.rules.extract.unknown import describe_unknown
from insitu.rules.model.graph import Guard, Need, Pin, Store, Wish


def _alloc_tensor(d: Describer, op: Op) -> None:
    sizes, copied, _ = op.segments()
    source = d.node(copied[0]) if copied else None
    node = d.new(op.result.type, source.sizes if source else sizes_of(op.result, sizes))
    node.may_move, node.source, node.space_of = True, source, source
    if "memory_space" in op.attributes:
        spaced = d.index.parse_type(f"memref<i8, {op.attributes['memory_space'].text}>")
        if not isinstance(spaced, MemRefType):
            raise d.fail(f"{op.attributes['memory_space'].text} cannot be a memory space")
        node.space, node.space_of = spaced.space, None
    elif not source:
        check_space(d, node)
    if source:
        d.read(source).feeds = node
    d.bind(op.result, node)


def _dealloc_tensor(d: Describer, op: Op) -> None:
    node = d.pass_operand(0, inherits=False)
    d.tick()
    d.write(node, frees=True)


def _to_tensor(d: Describer, op: Op) -> None:
    node = memref_node(d, op.operands[0], restrict=op not in d.outside.aliases.unrestricted)
    node.type, node.is_computed = op.result.type, True
    may_dangle = op.result not in d.anchored and d.outside.aliases.is_freed_elsewhere(
        op.operands[0]
    )
    is_writable = "writable" in op.attributes and not may_coincide(op.operands[0].type)
    node.guard = Guard.LENT if is_writable and not may_dangle else Guard.READ_ONLY
    d.bind(op.result, node if op.result in d.anchored else d.site(node))


def _to_buffer(d: Describer, op: Op) -> None:
    if d.operand(0).supply is op.operands[0]:  # still a tensor, so the op has its job to do
        describe_unknown(d, op, writes=())
        return
    node = d.pass_operand(0)
    node.wanted = op.result.type
    mix_with_memory(d, node)
    if d.function and MEMORY in d.function.ambient:
        d.graph.spared.append((d.function.ambient[MEMORY], node))
    d.tick()
    if "read_only" not in op.attributes:
        d.write(node)
    d.tick()
    d.read(node)
    d.outside.memrefs[op.result] = node
    # Once the memref is handed on, any other may be it.
    escapes = any(
        user.regions
        or user.successors
        or user.name.endswith(("yield", "condition"))
        or any(isinstance(result.type, MemRefType) for result in user.results)
        for user in d.index.users[op.result]
    )
    d.outside.exposed.append((node, None if escapes else op.result))


def _materialize(d: Describer, op: Op) -> None:
    source, target = op.operands
    if not isinstance(target.type, TensorType):
        _materialize_in_memref(d, op)
    elif target in d.anchored:
        _materialize_in_anchor(d, op)
    else:
        node = d.destination(1, inherits=False, own=False)
        d.transfer(d.node(source), node, None)
        d.bind(op.result, node)


def _materialize_in_memref(d: Describer, op: Op) -> None:
    source, target, restrict = d.operand(0), op.operands[1], "restrict" in op.attributes
    # A value that is built in the memref must be known to go no further than this block.
    may_place = restrict and not d.scope.siblings
    start = d.now
    storage = memref_node(d, target, restrict=restrict)
    storage.floor = max(d.scope.start, d.outside.last_effect) if may_place else None
    node = d.view(storage, None, storage.type, inherits=False)
    node.is_destination = node.is_observed = True
    piece = d.transfer(
        source, node, None, wish=may_place and d.outside.memrefs[target].supply is target
    )
    d.graph.spared += [(piece, exposed) for exposed, _ in d.outside.exposed]
    write_over_materializations(d, target, piece)
    d.outside.last_effect = d.tick()
    d.use(node, Need.CONTENTS)
    if d.outside.memrefs[target].supply is target:
        if d.graph.may_place and "deliver" in d.options.moves:
            floor = max(d.scope.start, d.outside.last_access, *d.graph.stops[-1:])
            wish, root = Wish(source, piece, d.scope), d.outside.memrefs[target]
            d.graph.stores.append(Store(wish, root, floor, start, d.now, restrict))
        keep_materialized(d, target, target, d.outside.memrefs[target]).is_exclusive = may_place
    is_uncalled = d.function and d.function.op not in d.index.called
    is_apart = is_uncalled and d.function and source in d.function.parameters
    if d.index.by_name["bufferization.to_tensor"] and not may_place and not is_apart:
        source.guard = source.guard or Guard.LENT  # it may be in the memref, beyond this block too


def _materialize_in_anchor(d: Describer, op: Op) -> None:
    source, target = op.operands
    chain = [v for v in d.index.stored_in(target) if d.index.definitions[v].name != MATERIALIZE]
    owner = chain[-1]
    if (root := d.index.definitions[owner]).name == "bufferization.to_tensor":
        owner = root.operands[0]
    node = d.pinned(d.graph.given[target], Pin("the result cannot be made in its destination"))
    node.is_destination = node.is_observed = True
    node.is_lazy, node.operand, node.guard = False, 1, Guard.LENT
    d.graph.taken[op, 1] = node
    # The blocks that follow see a value that is built there, and could update it.
    piece = d.transfer(d.node(source), node, None, wish=not d.scope.block.terminator.successors)
    write_over_materializations(d, owner, piece)
    made = keep_materialized(d, owner, chain[0], node)
    d.outside.materializations.in_tensors.append(InTensor(made, node, d.graph.given[chain[-1]]))
    # The result may need saving before the program writes the memref.
    may_move = isinstance(owner.type, MemRefType) and op.result not in d.anchored
    d.bind(op.result, d.site(node) if may_move else node)


MODELS: dict[str, Model] = {
    "bufferization.alloc_tensor": _alloc_tensor,
    "bufferization.dealloc_tensor": _dealloc_tensor,
    MATERIALIZE: _materialize,
    "bufferization.to_buffer": _to_buffer,
    "bufferization.to_tensor": _to_tensor,
}
