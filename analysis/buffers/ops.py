"""What ops do with buffers. Any op that is not named here may keep or free all that it sees."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from insitu.ir.dominance import successor_operands
from insitu.ir.program import Block, Op, Region, Value
from insitu.ir.types import INDEX, MemRefType
from insitu.rules.schedule import ACCESS, VIEW

FOREIGN = Value(INDEX)  # stands for any buffer that is not ours to free

FREES = frozenset({"bufferization.dealloc", "gpu.dealloc", "memref.dealloc", "memref.realloc"})
ALLOCATIONS = frozenset({"memref.alloc", "bufferization.clone"})
# The first result is a view of the first operand.
VIEWS = frozenset(
    {
        VIEW,
        "memref.assume_alignment",
        "memref.cast",
        "memref.collapse_shape",
        "memref.expand_shape",
        "memref.extract_strided_metadata",
        "memref.memory_space_cast",
        "memref.reinterpret_cast",
        "memref.reshape",
        "memref.subview",
        "memref.transpose",
        "memref.view",
        "vector.type_cast",
    }
)
COUNTED_LOOPS = frozenset({"scf.for", "affine.for"})
LOOPS = COUNTED_LOOPS | {"scf.while"}
# These run at most one of their regions, once.
BRANCHES = frozenset(
    {
        "affine.if",
        "memref.alloca_scope",
        "scf.execute_region",
        "scf.if",
        "scf.index_switch",
        "shape.assuming",
    }
)
EXITS = frozenset(
    {
        "affine.yield",
        "func.return",
        "memref.alloca_scope.return",
        "scf.condition",
        "scf.yield",
        "shape.assuming_yield",
    }
)
_ACCESSES = frozenset(
    {
        ACCESS,
        "bufferization.clone",
        "bufferization.materialize_in_destination",
        "memref.atomic_rmw",
        "memref.copy",
        "memref.dim",
        "memref.generic_atomic_rmw",
        "memref.load",
        "memref.prefetch",
        "memref.rank",
        "memref.store",
        "affine.load",
        "affine.parallel",
        "affine.prefetch",
        "affine.store",
        "affine.vector_load",
        "affine.vector_store",
        "scf.forall",
        "scf.parallel",
    }
)
_ACCESSING_DIALECTS = ("linalg.", "tensor.", "vector.", "iree_linalg_ext.", "tm_tensor.")


class Junction(Struct, frozen=True):
    """A place where control flow meets. Each sender's row of values arrives as a receiver's."""

    senders: tuple[tuple[Op, tuple[Value, ...]], ...]
    receivers: tuple[tuple[Op | Block, tuple[Value, ...]], ...]


def is_buffer(value: Value) -> bool:
    return type(value.type) is MemRefType


def only_accesses(op: Op) -> bool:
    """True if the op is done with its buffers, and with its regions, when it ends."""
    if op.name == "gpu.launch":
        return not op.results  # its result is the token of an asynchronous launch
    return op.name in _ACCESSES or op.name.startswith(_ACCESSING_DIALECTS)


def exits(region: Region) -> list[Op]:
    return [block.ops[-1] for block in region if block.ops and block.ops[-1].name in EXITS]


def successor_rows(branch: Op, region: Region) -> Iterator[tuple[Block, Sequence[Value]]]:
    """Each block that a terminator may go to, with what that block receives."""
    ranges = successor_operands(branch)
    for position, successor in enumerate(branch.successors):
        target = region[successor]
        if ranges is None:
            yield target, [FOREIGN] * len(target.arguments)
        else:
            yield target, [branch.operands[operand] for operand in ranges[position]]


def junctions(op: Op) -> list[Junction]:
    """For a loop, the first is where each trip starts. The last gives the op's results."""
    if op.name in COUNTED_LOOPS:
        inits, end = op.operands[len(op.operands) - len(op.results) :], op.body.terminator
        receivers = ((op.body, op.body.arguments[1:]), (op, op.results))
        return [Junction(((op, inits), (end, end.operands)), receivers)]
    if op.name == "scf.while":
        before, after = op.body, op.regions[1][0]
        test, end = before.terminator, after.terminator
        return [
            Junction(((op, op.operands), (end, end.operands)), ((before, before.arguments),)),
            Junction(((test, test.operands[1:]),), ((after, after.arguments), (op, op.results))),
        ]
    senders = tuple((end, end.operands) for region in op.regions for end in exits(region))
    return [Junction(senders, ((op, op.results),))]
