"""Storage that code beyond the tensors can reach: globals, and memrefs."""

from __future__ import annotations

from insitu.ir import MemRefType, Op, TensorType, Value
from insitu.ir.types import I8
from insitu.rules.describer import Describer
from insitu.rules.graph import Need, Node, Signature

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
    node = d.view(d.memrefs[memref], None, d.memrefs[memref].type, inherits=False)
    if not restrict:
        mix_with_memory(d, node)
    return node


def mix_with_memory(d: Describer, node: Node) -> None:
    if d.function and (memory := d.function.ambient.get(MEMORY)):
        d.graph.blurs.append((node, memory))
        d.hold([node], Need.STORAGE)


def watch_memory(d: Describer, op: Op) -> None:
    """Record what an op may do to tensors by way of memrefs."""
    ops = [op] if op in d.survey.around_tensors else list(op.walk())
    memrefs = [v for inner in ops for v in inner.operands if isinstance(v.type, MemRefType)]
    calls = any(inner.name in _CALLS for inner in ops)
    if not memrefs and not calls:
        return
    d.last_memory_effect = d.tick()
    if op.name != "bufferization.materialize_in_destination" and any(map(_may_write, ops)):
        write_ambient(d, globals_too=calls and op not in d.survey.around_tensors)
    d.tick()
    for node, memref in d.exposed:
        if (memref is None or memref in memrefs) and d.scope.sees(node.scope):
            d.read(node)


def _may_write(op: Op) -> bool:
    has_memref = any(isinstance(value.type, MemRefType) for value in op.operands)
    return op.name in _CALLS or (has_memref and op.name not in _ONLY_LOOK)
