"""Storage that code beyond the tensors can reach: globals, and memrefs."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.ir import MemRefType, Op, TensorType, Value
from insitu.ir.program import is_function
from insitu.ir.types import I8
from insitu.rules.extract.describer import Describer
from insitu.rules.extract.materializations import Delivery
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Need, Node, Scope, Signature

MEMORY = ()  # the ambient key of all that a memref without `restrict` may point into

_ONLY_LOOK = {
    *("memref.load", "memref.dim", "memref.rank", "memref.subview", "memref.cast"),
    *("memref.expand_shape", "memref.collapse_shape", "memref.reinterpret_cast", "memref.view"),
    *("affine.load", "vector.load", "vector.transfer_read", "bufferization.to_tensor"),
    *("func.return", "scf.yield", "scf.condition", "scf.for", "scf.while", "arith.select"),
}
_CALLS = ("func.call", "func.call_indirect", "llvm.call")


def open_ambient(d: Describer, signature: Signature) -> None:
    """A function holds each global that anyone stores to, and memory at large, throughout."""
    for variable in d.survey.stored:
        if d.survey.parents[variable] is d.survey.parents[signature.op]:
            node = signature.ambient[variable] = global_node(d, variable)
            node.is_needed = True
    if d.survey.has_unrestricted_memory:
        signature.ambient[MEMORY] = d.new(TensorType(None, I8), at=d.now)


def global_node(d: Describer, variable: Op) -> Node:
    type_ = variable.get("type")
    node = d.new(type_, at=d.now)
    node.supply, node.is_lazy = variable.get("sym_name"), True
    node.declared = MemRefType(type_.shape, type_.element, None, node.space)
    return node


def write_ambient(d: Describer, *, globals_too: bool) -> None:
    d.tick()
    for key, node in d.function.ambient.items() if d.function else ():
        if globals_too or key == MEMORY:
            d.write(node)


def memref_node(d: Describer, memref: Value, *, restrict: bool) -> Node:
    """The storage that a memref stands for, from its definition on."""
    if memref not in d.memrefs:
        assert isinstance(memref.type, MemRefType)
        scope, point = d.graph.born.get(memref, (d.scope, d.now))
        type_ = TensorType(memref.type.shape, memref.type.element)
        node = d.memrefs[memref] = d.graph.add_node(type_, d.op, scope, point)
        d.size(node)
        node.supply, node.declared, node.space = memref, memref.type, memref.type.space
        node.is_needed = True
        for source in _sources(d, memref):
            d.memrefs_within[source].append(memref)
    node = d.view(d.memrefs[memref], None, d.memrefs[memref].type, inherits=False)
    if not restrict:
        mix_with_memory(d, node)
    return node


def mix_with_memory(d: Describer, node: Node) -> None:
    if d.function and (memory := d.function.ambient.get(MEMORY)):
        d.graph.blurs.append((node, memory))
        d.hold([node], Need.STORAGE)


def deliver(d: Describer, owner: Value, target: Value, storage: Node) -> Delivery:
    """From here on, the storage of a destination keeps what it holds now."""
    witness = d.view(storage, None, storage.type, inherits=False)
    witness.is_computed = True
    d.deliveries.add(delivery := Delivery(owner, target, witness))
    return delivery


def write_over_deliveries(d: Describer, owner: Value, written: Node) -> None:
    """A write that the program itself asks for."""
    d.graph.spared += [(written, each.witness) for each in d.deliveries.into(owner, d.scope)]


def watch_entry(d: Describer) -> None:
    """A block takes over the deliveries of those that lead to it."""
    if siblings := d.scope.siblings:
        before = siblings.flow.predecessors[siblings.positions[d.scope]]
        _carry_over(d, [siblings.scopes.get(position) for position in before])


def _carry_over(d: Describer, scopes: list[Scope | None]) -> None:
    for delivery in [each for scope in scopes if scope for each in d.deliveries.kept_in(scope)]:
        memref = delivery.destination
        if memref in d.memrefs and d.scope.sees(d.memrefs[memref].scope):
            earlier = d.deliveries.into(memref, d.scope)
            if not any(each.is_kept and each.destination is memref for each in earlier):
                deliver(d, memref, memref, d.memrefs[memref])


def watch_memory(d: Describer, op: Op) -> None:
    """Record what an op may do to tensors by way of memrefs."""
    _carry_over(d, [d.graph.scopes.get(block) for region in op.regions for block in region])
    if op is d.scope.block.ops[-1]:
        _leave_block(d, op)
    ops = [op] if op in d.survey.around_tensors else list(op.walk())
    memrefs = _memrefs([value for inner in ops for value in inner.operands])
    calls = any(inner.name in _CALLS for inner in ops)
    if not memrefs and not calls:
        return
    d.last_memory_effect = d.tick()
    if op.name == "bufferization.materialize_in_destination":
        # Its own destination has been seen to.
        _write_memrefs(d, op, [kin for kin in _kin(d, memrefs) if kin not in memrefs])
    else:
        _look_at_deliveries(d, op, memrefs)
        _write_memrefs(d, op, _kin(d, [memref for inner in ops for memref in _written(inner)]))
        if any(map(_may_write, ops)):
            write_ambient(d, globals_too=calls and op not in d.survey.around_tensors)
    d.tick()
    for node, memref in d.exposed:
        if (memref is None or memref in memrefs) and d.scope.sees(node.scope):
            d.read(node)


def _leave_block(d: Describer, last: Op) -> None:
    d.tick()
    for delivery in d.deliveries.kept_in(d.scope):
        d.read(delivery.witness)
        for position in d.tensors(last.operands) if delivery.is_exclusive else ():
            d.graph.separate.append((delivery.witness, d.node(last.operands[position])))
    if last.name.endswith("return"):
        stack = [op.result for op in d.scope.block.ops if op.name == "memref.alloca"]
        _write_memrefs(d, last, _kin(d, stack))


def _look_at_deliveries(d: Describer, op: Op, memrefs: list[Value]) -> None:
    gives_up = op.name == "memref.dealloc" or "writable" in op.attributes
    for memref in _kin(d, memrefs):
        for delivery in d.deliveries.into(memref, d.scope):
            if delivery.is_kept and op.name != "memref.dealloc":
                use = d.read(delivery.witness)
                # What is given up in a loop need only last until the loop starts.
                while gives_up and use.scope is not use.node.scope and use.scope.parent:
                    use.point, use.scope = use.scope.opens, use.scope.parent
            delivery.is_kept &= not gives_up


def _write_memrefs(d: Describer, op: Op, memrefs: list[Value]) -> None:
    nodes = [d.memrefs[memref] for memref in memrefs]
    for memref, node in zip(memrefs, nodes, strict=True):
        d.tick()
        # Elsewhere, another path may still use the memref.
        d.write(node, frees=op.name == "memref.dealloc" and node.scope is d.scope)
        d.use(node, Need.STORAGE)
        write_over_deliveries(d, memref, node)


def _kin(d: Describer, memrefs: list[Value]) -> list[Value]:
    """Of the memrefs behind tensors, those that are views of these, or that these are views of."""
    found: dict[Value, None] = {}
    for memref in memrefs if d.memrefs_within else ():
        around = (source for source in _sources(d, memref) if source in d.memrefs)
        found |= dict.fromkeys([*d.memrefs_within.get(memref, ()), *around])
    visible = (m for m in found if d.memrefs[m].supply is m and d.scope.sees(d.memrefs[m].scope))
    return sorted(visible, key=lambda memref: d.memrefs[memref].id)


def _sources(d: Describer, memref: Value) -> set[Value]:
    """A memref, and those that it may be a view of."""

    def made_from(value: Value) -> list[Value]:
        op = d.survey.definitions[value]
        blocks = () if is_function(op) else (b for region in op.regions for b in region if b.ops)
        return _memrefs([*op.operands, *(v for b in blocks for v in b.terminator.operands)])

    return closure([memref], made_from)


def _memrefs(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if isinstance(value.type, MemRefType)]


def _written(op: Op) -> list[Value]:
    if op.name == "memref.copy":
        return _memrefs(op.operands[1:])
    if op.indexing_maps is not None and "operandSegmentSizes" in op.attributes:
        return _memrefs(op.segments()[-1])
    return _memrefs(op.operands) if _may_write(op) else []


def _may_write(op: Op) -> bool:
    return op.name in _CALLS or (bool(_memrefs(op.operands)) and op.name not in _ONLY_LOOK)
