"""Storage that code beyond the tensors can reach: globals, and memrefs."""

from __future__ import annotations

from insitu.ir import MemRefType, Op, TensorType, Value
from insitu.ir.types import I8
from insitu.rules.extract.describer import Describer
from insitu.rules.extract.materializations import Materialization, Owner
from insitu.rules.extract.memref_aliases import may_write, memrefs_among, writes_unseen, written_by
from insitu.rules.extract.program_index import CALLS
from insitu.rules.model.graph import Need, Node, Scope, Signature
from insitu.rules.model.views import MEMREF_VIEWS

_ONLY_NAME_MEMORY = ("bufferization.to_tensor", "memref.dim")
MEMORY = ()  # the ambient key of all that a memref without `restrict` may point into


def open_ambient(d: Describer, signature: Signature) -> None:
    """Throughout, a function holds the globals that it may reach, and memory at large."""
    for variable in d.index.reached_by(signature.op):
        if d.index.parents[variable] is d.index.parents[signature.op]:
            node = signature.ambient[variable] = global_node(d, variable)
            node.is_observed = True
    if d.outside.aliases.unrestricted:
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


def write_globals(d: Describer) -> None:
    if d.function and d.index.stored:
        d.tick()
        for key, node in d.function.ambient.items():
            if key != MEMORY:
                d.write(node)
        d.outside.last_effect = d.tick()


def memref_node(d: Describer, memref: Value, *, restrict: bool) -> Node:
    """The storage that a memref stands for, from its definition on."""
    node = d.view(storage := _storage(d, memref), None, storage.type, inherits=False)
    if not restrict:
        mix_with_memory(d, node)
    return node


def _storage(d: Describer, memref: Value) -> Node:
    if memref not in d.outside.memrefs:
        assert isinstance(memref.type, MemRefType)
        scope, point = d.graph.born.get(memref, (d.scope, d.now))
        type_ = TensorType(memref.type.shape, memref.type.element)
        node = d.outside.memrefs[memref] = d.graph.add_node(type_, d.op, scope, point)
        d.size(node)
        node.supply, node.declared, node.space = memref, memref.type, memref.type.space
        node.is_observed = True
    return d.outside.memrefs[memref]


def mix_with_memory(d: Describer, node: Node) -> None:
    if d.function and (memory := d.function.ambient.get(MEMORY)):
        d.graph.may_alias.append((node, memory))
        d.hold([node], Need.STORAGE)


def keep_materialized(d: Describer, owner: Owner, target: Owner, storage: Node) -> Materialization:
    """From here on, the storage of a destination keeps what it holds now."""
    witness = d.view(storage, None, storage.type, inherits=False)
    witness.is_computed = True
    d.outside.materializations.add(made := Materialization(owner, target, witness))
    return made


def write_over_materializations(d: Describer, owner: Owner, written: Node) -> None:
    """A write that the program itself asks for."""
    d.graph.spared += [
        (written, each.witness) for each in d.outside.materializations.into(owner, d.scope)
    ]


def watch_entry(d: Describer) -> None:
    """A block takes over the materializations of those that lead to it."""
    if siblings := d.scope.siblings:
        before = siblings.flow.predecessors[siblings.positions[d.scope]]
        _carry_over(d, [siblings.scopes.get(position) for position in before])


def _carry_over(d: Describer, scopes: list[Scope | None]) -> None:
    for made in [
        each for scope in scopes if scope for each in d.outside.materializations.kept_in(scope)
    ]:
        memref = made.destination
        if (
            isinstance(memref, Value)
            and memref in d.outside.memrefs
            and d.scope.sees(d.outside.memrefs[memref].scope)
        ):
            earlier = d.outside.materializations.into(memref, d.scope)
            if not any(each.is_kept and each.destination is memref for each in earlier):
                keep_materialized(d, memref, memref, d.outside.memrefs[memref])


def watch_memory(d: Describer, op: Op) -> None:
    """Record what an op may do to tensors by way of memrefs."""
    _carry_over(d, [d.graph.scopes.get(block) for region in op.regions for block in region])
    if op is d.scope.block.ops[-1]:
        _leave_block(d, op)
    ops = [op] if op in d.index.around_tensors else list(op.walk())
    memrefs = memrefs_among([value for inner in ops for value in inner.operands])
    calls = any(map(writes_unseen, ops))
    is_described = op in d.index.on_tensors or op.name in CALLS or op is d.scope.block.ops[-1]
    if not is_described and any(map(d.index.may_store_globals, ops)):
        write_globals(d)
    if not memrefs and not calls:
        return
    d.outside.last_effect = d.tick()
    if op.name not in MEMREF_VIEWS and op.name not in _ONLY_NAME_MEMORY:
        d.outside.last_access = d.now
    if op.name == "bufferization.materialize_in_destination":
        # The op's model has recorded the write to its destination, but not to that one's aliases.
        _write_memrefs(d, op, [kin for kin in _kin(d, memrefs) if kin not in memrefs])
    else:
        _look_at_materializations(d, op, memrefs)
        _write_memrefs(d, op, _kin(d, [memref for inner in ops for memref in written_by(inner)]))
        if any(map(may_write, ops)):
            write_ambient(d, globals_too=calls and op not in d.index.around_tensors)
    d.tick()
    for node, memref in d.outside.exposed:
        if (memref is None or memref in memrefs) and d.scope.sees(node.scope):
            d.read(node).is_sure = memref is not None


def _leave_block(d: Describer, last: Op) -> None:
    d.tick()
    for made in d.outside.materializations.kept_in(d.scope):
        d.read(made.witness)
        for position in d.tensors(last.operands) if made.is_exclusive else ():
            d.graph.separate.append((made.witness, d.node(last.operands[position])))
    if last.name.endswith("return"):
        stack = [op.result for op in d.scope.block.ops if op.name == "memref.alloca"]
        _write_memrefs(d, last, _kin(d, stack))


def _look_at_materializations(d: Describer, op: Op, memrefs: list[Value]) -> None:
    for memref in _kin(d, memrefs):
        sources = d.outside.aliases.sources
        is_nested = any(memref in sources(other) or other in sources(memref) for other in memrefs)
        gives_up = is_nested and (op.name == "memref.dealloc" or "writable" in op.attributes)
        for made in d.outside.materializations.into(memref, d.scope):
            if made.is_kept and op.name != "memref.dealloc":
                use = d.read(made.witness)
                # What is given up in a loop need only last until the loop starts.
                while gives_up and use.scope is not use.node.scope and use.scope.parent:
                    use.point, use.scope = use.scope.opens, use.scope.parent
            made.is_kept &= not gives_up


def _write_memrefs(d: Describer, op: Op, memrefs: list[Value]) -> None:
    nodes = [d.outside.memrefs[memref] for memref in memrefs]
    for memref, node in zip(memrefs, nodes, strict=True):
        d.tick()
        # Elsewhere, another path may still use the memref.
        d.write(node, frees=op.name == "memref.dealloc" and node.scope is d.scope)
        d.use(node, Need.STORAGE)
        write_over_materializations(d, memref, node)


def _kin(d: Describer, memrefs: list[Value]) -> list[Value]:
    """Of the memrefs behind tensors, those in scope that may alias these, oldest first."""
    born = d.graph.born
    found = {other for memref in memrefs for other in d.outside.aliases.behind_tensors(memref)}
    visible = [other for other in found if other in born and d.scope.sees(born[other][0])]
    visible.sort(key=d.outside.aliases.position)
    return [other for other in visible if _storage(d, other).supply is other]
