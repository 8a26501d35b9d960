"""Which ops of a block must keep their order, and the program that another order gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import IntEnum

from msgspec.structs import replace

from insitu.analysis.memory.order.precedence import Order, Precedence
from insitu.ir import Block, MemRefType, Op, Program, TensorType, Value
from insitu.ir.call_graph import CallGraph
from insitu.ir.indices import Indices, counters
from insitu.ir.program import is_function
from insitu.ir.types import is_static

Orders = Mapping[Block, Order]  # for the blocks that are not as they were written

_VALUE_DIALECTS = ("arith", "complex", "index", "linalg", "math", "tensor", "vector")
_TENSOR_OPS = ("iree_linalg_ext.", "tm_tensor.", "bufferization.alloc_tensor")
_STRUCTURED = ("scf.", "affine.for", "affine.if", "affine.yield")
_INDEX_FORMULAS = ("affine.apply", "affine.min", "affine.max")
_KNOWN_OPS = (*_TENSOR_OPS, *_STRUCTURED, *_INDEX_FORMULAS)
_JUMPS = ("func.return", "cf.br", "cf.cond_br")
_DIVISIONS = ("divs", "divu", "rems", "remu")
_WITH_EFFECTS = ("vector.print",)
_SAFE_ON_ANY_SHAPE = ("tensor.dim", "tensor.rank", "tensor.empty")


class Motion(IntEnum):
    FREE = 0
    GUARDED = 1  # may trap or not end, so it stays between the same two effects
    EFFECT = 2


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def has_effect(op: Op) -> bool:
    """True if it may do more than give its results, apart from what its regions do."""
    is_known = op.dialect in _VALUE_DIALECTS or op.name.startswith(_KNOWN_OPS) or op.name in _JUMPS
    return not is_known or op.name in _WITH_EFFECTS or _has_memrefs(op) or is_function(op)


def _has_memrefs(op: Op) -> bool:
    return any(isinstance(value.type, MemRefType) for value in (*op.operands, *op.results))


class Dependences:
    def __init__(self, program: Program, indices: Indices) -> None:
        self.blocks: dict[Block, Precedence] = {}  # those whose ops may move
        self._program, self._indices, self._calls = program, indices, CallGraph(program)
        self._motions: dict[Op, Motion] = {}
        # A tensor that is tied to a memref sees, or is freed by, effects that never name it.
        self._ties_tensors = any(
            op.dialect in ("bufferization", "async") and not op.name.startswith(_TENSOR_OPS)
            for op in program.ops
        )
        for function in (f for group in self._calls.groups for f in group if f.regions[0]):
            self._motions[function] = max(self._inner(function), Motion.GUARDED)
            self._visit(function)

    def reordered(self, orders: Orders) -> Program:
        module = _rebuilt(self._program.module, orders)
        if module is self._program.module:
            return self._program
        return replace(self._program, module=module)

    def _visit(self, op: Op) -> None:
        for block in (block for region in op.regions for block in region):
            if block.ops and op.name != "scf.forall.in_parallel":
                uses = [list(dict.fromkeys(_uses(inner))) for inner in block.ops]
                if any(is_tensor(value) for row in uses for value in row):
                    self.blocks[block] = self._precedence(block, uses)
            for inner in block.ops:
                if inner.name.startswith(_STRUCTURED):
                    self._visit(inner)

    def _precedence(self, block: Block, uses: list[list[Value]]) -> Precedence:
        *ops, _ = block.ops
        defined = {value: position for position, op in enumerate(ops) for value in op.results}
        before = [{defined[value] for value in row if value in defined} for row in uses]
        effect, guarded = set[int](), set[int]()
        for position, op in enumerate(ops):
            motion = self.motion(op)
            if motion is not Motion.FREE:
                before[position] |= effect
            if motion is Motion.GUARDED:
                guarded.add(position)
            elif motion is Motion.EFFECT:
                before[position] |= guarded
                effect, guarded = {position}, set()
        before[-1] = set(range(len(ops)))
        return Precedence(block, uses, [sorted(row) for row in before], defined)

    def motion(self, op: Op) -> Motion:
        if op not in self._motions:
            self._motions[op] = max(self._own_motion(op), self._inner(op))
        return self._motions[op]

    def _inner(self, op: Op) -> Motion:
        inner = (each for region in op.regions for block in region for each in block.ops)
        return max(map(self.motion, inner), default=Motion.FREE)

    def _own_motion(self, op: Op) -> Motion:
        if op.name == "func.call" and not _has_memrefs(op):
            # A callee that is not known yet is part of a recursion.
            return self._motions.get(self._calls.callee.get(op, op), Motion.EFFECT)
        if has_effect(op):
            return Motion.EFFECT
        if op.name.startswith(_TENSOR_OPS) or op.name in _JUMPS:
            return Motion.GUARDED
        tensors = list(filter(is_tensor, (*op.operands, *op.results)))
        return Motion.GUARDED if self._may_trap(op, tensors) else Motion.FREE

    def _may_trap(self, op: Op, tensors: list[Value]) -> bool:
        name, constant = op.name, self._indices.constant
        if name == "scf.while" or (tensors and self._ties_tensors):
            return True
        if name.startswith(_STRUCTURED):
            return any(constant(counter.step) is None for counter in counters(op))
        if any(word in name for word in _DIVISIONS):
            return constant(op.operands[-1]) in (None, 0, -1)
        if name in _INDEX_FORMULAS or name in _SAFE_ON_ANY_SHAPE or not tensors:
            return name in _INDEX_FORMULAS
        indices = (v for v in op.operands if not is_tensor(v) and str(v.type) == "index")
        is_indexed = op.dialect == "vector" or name in ("tensor.gather", "tensor.scatter")
        is_fixed = all(constant(v) is not None for v in indices) and not is_indexed
        return not (is_fixed and all(is_static(value.type) for value in tensors))


def _uses(op: Op) -> Iterable[Value]:
    if not op.regions:
        return op.operands
    inner = list(op.walk())
    own = {value for each in inner for value in each.results}
    own.update(v for each in inner for region in each.regions for b in region for v in b.arguments)
    return (value for each in inner for value in each.operands if value not in own)


def _rebuilt(op: Op, orders: Orders) -> Op:
    def block_of(block: Block) -> Block:
        ops = tuple([block.ops[n] for n in orders[block]]) if block in orders else block.ops
        ops = tuple([_rebuilt(each, orders) if each.regions else each for each in ops])
        return block if ops == block.ops else Block(block.arguments, ops)

    regions = tuple(tuple(map(block_of, region)) for region in op.regions)
    return op if regions == op.regions else replace(op, regions=regions)
