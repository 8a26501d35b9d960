"""Which memrefs may point into one buffer, and which ops write through them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from insitu.ir import Block, MemRefType, Op, Region, Value
from insitu.ir.dominance import successor_operands
from insitu.ir.program import is_function
from insitu.rules.extract.program_index import CALLS, ProgramIndex
from insitu.rules.model.contents import closure

_ONLY_LOOK = {
    *("memref.load", "memref.dim", "memref.rank", "memref.subview", "memref.cast"),
    *("memref.expand_shape", "memref.collapse_shape", "memref.reinterpret_cast", "memref.view"),
    *("affine.load", "vector.load", "vector.transfer_read", "bufferization.to_tensor"),
    *("func.return", "scf.yield", "scf.condition", "scf.for", "scf.while", "arith.select"),
}
_TAKE_POINTERS = (
    "builtin.unrealized_conversion_cast",
    "memref.extract_aligned_pointer_as_index",
    "ptr.to_ptr",
)
_POINTER_WRITES = (
    *("llvm.store", "llvm.atomicrmw", "llvm.cmpxchg", "llvm.intr.mem", "llvm.intr.masked.s"),
    *("llvm.inline_asm", "ptr.store", "ptr.masked_store", "ptr.scatter"),
)
_FREES = ("memref.dealloc", "memref.realloc")


def memrefs_among(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if isinstance(value.type, MemRefType)]


def writes_unseen(op: Op) -> bool:
    """True if the op may write memory that none of its operands is a memref of."""
    return op.name in CALLS or op.name.startswith(_POINTER_WRITES)


def may_write(op: Op) -> bool:
    return writes_unseen(op) or (bool(memrefs_among(op.operands)) and op.name not in _ONLY_LOOK)


def written_by(op: Op) -> list[Value]:
    if op.name == "memref.copy":
        return memrefs_among(op.operands[1:])
    if op.indexing_maps is not None and "operandSegmentSizes" in op.attributes:
        return memrefs_among(op.segments()[-1])
    return memrefs_among(op.operands) if may_write(op) else []


class MemrefAliases:
    """Two memrefs may alias if they have a source in common, whatever the order of the ops."""

    def __init__(self, index: ProgramIndex, *, trusts_restrict: bool) -> None:
        self._index, self._trusts_restrict = index, trusts_restrict
        self._sources: dict[Value, set[Value]] = {}

    def sources(self, memref: Value) -> set[Value]:
        """A memref, and those that it may be a view of."""
        if memref not in self._sources:
            self._sources[memref] = closure([memref], self.made_from)
        return self._sources[memref]

    def behind_tensors(self, memref: Value) -> set[Value]:
        """Of the memrefs that tensors are made of or put in, those that may alias this one."""
        found = {m for source in self.sources(memref) for m in self._converted.get(source, ())}
        return {other for other in found if not self._are_apart(memref, other)}

    def position(self, memref: Value) -> int:
        return self._positions[memref]

    @cached_property
    def _positions(self) -> dict[Value, int]:
        return {value: position for position, value in enumerate(self._index.definitions)}

    @cached_property
    def _converted(self) -> dict[Value, list[Value]]:
        found: defaultdict[Value, list[Value]] = defaultdict(list)
        for name in ("bufferization.to_tensor", "bufferization.materialize_in_destination"):
            for memref in (
                m for op in self._index.by_name[name] for m in memrefs_among(op.operands)
            ):
                for source in self.sources(memref):
                    found[source].append(memref)
        return found

    def _are_apart(self, one: Value, other: Value) -> bool:
        """True for two subviews of one memref whose constant bounds do not meet."""
        views = [self._index.definitions[memref] for memref in (one, other)]
        if any(op.name != "memref.subview" or len(op.operands) > 1 for op in views):
            return False
        axes = zip(*map(_spans, views), strict=False)
        is_apart = any(a[1] < b[0] or b[1] < a[0] for a, b in axes)
        return is_apart and views[0].operands == views[1].operands

    @cached_property
    def unrestricted(self) -> set[Op]:
        """Each `to_tensor` without `restrict`, or whose buffer is written where it is not in scope.

        Its tensor is taken to lie anywhere in memory.
        """
        return {
            op
            for op in self._index.by_name["bufferization.to_tensor"]
            if not (self._trusts_restrict and "restrict" in op.attributes)
            or self._is_written_by_address(op.operands[0])
            or self._is_written_across_a_call(op)
            or self._is_written_beyond_its_block(op)
        }

    def may_change(self, conversion: Op) -> bool:
        """True if the program may write or free the memref of a `to_tensor`."""
        if conversion in self.unrestricted:
            return any(map(may_write, self._index.parents))
        return bool(self._writers(conversion.operands[0]))

    def is_freed_elsewhere(self, memref: Value) -> bool:
        """True if another block may free it while its function runs."""
        function = self._index.function_of(self._blocks[memref].ops[0])
        callers = {self._index.function_of(call) for call in self._calls.get(function, ())}
        return any(
            op.name in _FREES
            and self._blocks[op] is not self._blocks[memref]
            and self._index.function_of(op) not in callers - {function}
            for op in self._writers(memref)
        )

    def _is_written_by_address(self, memref: Value) -> bool:
        return not self._addressable.isdisjoint(self.sources(memref))

    def _is_written_across_a_call(self, op: Op) -> bool:
        """By a callee that is passed tensors too, or by a caller to which tensors return."""
        index, writers = self._index, self._writers(op.operands[0])
        if any(w.name in CALLS and self._has_tensors(w.operands) for w in writers):
            return True
        function = index.function_of(op)
        calls = self._calls.get(function, [])
        if not any(self._has_tensors(call.results) for call in calls):
            return False
        caller = index.parents[calls[0]]
        is_once = len(calls) == 1 and is_function(caller) and caller not in index.called
        if not (is_once and len(caller.regions[0]) == 1):
            return any(
                self._is_outside(source, function) for source in self.sources(op.operands[0])
            )
        return any(w is not calls[0] and index.function_of(w) is not function for w in writers)

    def _is_outside(self, memref: Value, function: Op | None) -> bool:
        """True if code beyond a function may hold the memref."""
        op = self._index.definitions[memref]
        is_returned = any(user.name == "func.return" for user in self._index.users.get(memref, ()))
        is_foreign = op.name == "memref.get_global" or self._index.function_of(op) is not function
        return is_returned or is_foreign

    def _is_written_beyond_its_block(self, op: Op) -> bool:
        """After tensors have left the block that defines the memref, as for the next trip."""
        memref = op.operands[0]
        block = self._blocks[memref]
        owner, last = self._index.parents[block.ops[0]], block.terminator
        is_outermost = is_function(owner) and block is owner.body
        if is_outermost or not (last.successors or self._has_tensors(last.operands)):
            return False
        writers, sources = self._writers(memref), self.sources(memref)
        names = {self._index.definitions[source].name for source in sources}
        if "memref.get_global" not in names and all(self._blocks[s] is block for s in sources):
            return any(self._blocks[writer] is not block for writer in writers)
        return bool(writers) or "writable" in op.attributes

    def _has_tensors(self, values: Sequence[Value]) -> bool:
        return any(self._index.is_tensor(value.type) for value in values)

    def _writers(self, memref: Value) -> set[Op]:
        return {op for source in self.sources(memref) for op in self._written.get(source, ())}

    @cached_property
    def _written(self) -> dict[Value, list[Op]]:
        """The ops that write through each memref or a view of it."""
        found: defaultdict[Value, list[Op]] = defaultdict(list)
        for op in self._index.parents:
            for source in {s for memref in written_by(op) for s in self.sources(memref)}:
                found[source].append(op)
        return found

    @cached_property
    def _addressable(self) -> set[Value]:
        """What a call or a store through a pointer may reach without being handed it."""
        index = self._index
        if not any(map(writes_unseen, index.parents)):
            return set()
        leaked = [op.operands for name in _TAKE_POINTERS for op in index.by_name[name]]
        found = closure(memrefs_among([*self._stored, *chain(*leaked)]), self.made_from)
        callees = {inner for function in index.called for inner in function.walk()}
        for first in self._globals.values():
            if not callees.isdisjoint(self._writers(first)):
                found.add(first)
        return found

    @cached_property
    def _stored(self) -> list[Value]:
        stores = self._index.by_name["memref.store"] + self._index.by_name["affine.store"]
        return memrefs_among([op.operands[0] for op in stores])

    @cached_property
    def _globals(self) -> dict[str, Value]:
        """For each global, the first memref of it, which stands for the rest."""
        ops = reversed(self._index.by_name["memref.get_global"])
        return {op.get("name"): op.result for op in ops}

    @cached_property
    def _calls(self) -> dict[Op | None, list[Op]]:
        found: dict[Op | None, list[Op]] = {}
        for call in self._index.by_name["func.call"]:
            found.setdefault(self._index.lookup(call, call.get("callee")), []).append(call)
        return found

    @cached_property
    def _blocks(self) -> dict[Op | Value, Block]:
        found: dict[Op | Value, Block] = {}
        for block in {b for op in self._index.parents.values() for r in op.regions for b in r}:
            results = (value for op in block.ops for value in op.results)
            found.update(dict.fromkeys([*block.arguments, *block.ops, *results], block))
        return found

    def made_from(self, memref: Value) -> list[Value]:
        op = self._index.definitions[memref]
        if op.name == "memref.get_global":
            return [self._globals[op.get("name")]]
        if op.name in ("memref.load", "affine.load"):
            return self._stored
        if memref not in op.results and (region := _region_of(op, memref)):
            return memrefs_among(list(_passed_to(region, memref)))
        if is_function(op):
            position = op.body.arguments.index(memref)
            return [call.operands[position] for call in self._calls.get(op, ())]
        body = self._index.lookup(op, op.get("callee")) if op.name == "func.call" else op
        blocks = [b for region in (body or op).regions for b in region if b.ops]
        given = [value for block in blocks for value in block.terminator.operands]
        return memrefs_among([*op.operands, *given])


def _spans(subview: Op) -> Iterator[tuple[int, int]]:
    """The lowest and highest index in each dimension."""
    parts = map(subview.get, ("static_offsets", "static_sizes", "static_strides"))
    for offset, size, stride in zip(*parts, strict=True):
        last = offset + (size - 1) * stride
        yield min(offset, last), max(offset, last)


def _region_of(op: Op, argument: Value) -> Region | None:
    """The region in which a branch passes this argument, if one does."""
    return next((r for r in op.regions if any(argument in b.arguments for b in r[1:])), None)


def _passed_to(region: Region, argument: Value) -> Iterator[Value]:
    for branch in (block.terminator for block in region):
        ranges = successor_operands(branch)
        for edge, target in enumerate(branch.successors):
            arguments = region[target].arguments
            if argument in arguments and ranges is None:
                yield from branch.operands
            elif argument in arguments and ranges:
                yield branch.operands[ranges[edge][arguments.index(argument)]]
