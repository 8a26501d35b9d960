"""MLIR's elementwise fusion, held back where it would change a result or repeat work.

The pass fuses an op into the only user of its result. An op that it does not know, a keeper, is a
second user, and so keeps the value as it is. Named ops count as generic ones, since the pass makes
them so when it folds a reshape into them.
"""

from __future__ import annotations

from collections import defaultdict

from msgspec.structs import replace

from insitu.ir.affine import AffineMap, Dim
from insitu.ir.front_ends.passes import rewritten, run
from insitu.ir.program import Block, Op, Program, Value
from insitu.ir.types import TensorType

_KEEPER = "insitu.keep"
_PURE_DIALECTS = frozenset({"arith", "math", "complex", "index"})
_PURE_OPS = frozenset(
    {"linalg.index", "linalg.yield", "tensor.extract", "tensor.dim", "scf.if", "scf.yield"}
    | {"affine.apply", "affine.min", "affine.max"}
)
# The pass fuses through these, or folds them away.
_RESHAPES = frozenset(
    {"tensor.expand_shape", "tensor.collapse_shape", "tensor.cast", "tensor.pad"}
    | {"tensor.extract_slice", "tensor.insert_slice"}
)


def fuse_elementwise(program: Program) -> Program:
    repeated = _read_repeatedly(program.module)

    def with_keepers(op: Op) -> list[Op]:
        if op.indexing_maps is None or not op.results:
            return [op]
        is_kept = _has_effects(op) or (not _only_moves(op) and not repeated.isdisjoint(op.results))
        after = [Op(_KEEPER, op.results * 2, location=op.location)] if is_kept else []
        return [_with_inits_kept(op) if op.name == "linalg.generic" else op, *after]

    kept = replace(program, module=rewritten(program.module, with_keepers))
    fused = run(kept, "linalg-fuse-elementwise-ops", "MLIR's elementwise fusion")
    module = rewritten(fused.module, lambda op: [] if op.name == _KEEPER else [op])
    return replace(fused, module=module)


def _with_inits_kept(op: Op) -> Op:
    """The pass empties each init that a body does not use, even one written only in part."""
    count = len(op.results)
    used = {value for inner in op.walk() for value in inner.operands}
    inits = zip(op.body.arguments[-count:], _maps(op)[-count:], strict=True)
    at_risk = (init for init, map_ in inits if init not in used and not map_.is_permutation)
    keepers = [Op(_KEEPER, (init,), location=op.location) for init in at_risk]
    return replace(op, regions=((Block(op.body.arguments, (*keepers, *op.body.ops)),),))


def _has_effects(op: Op) -> bool:
    _, *inside = op.walk()
    return any(op.dialect not in _PURE_DIALECTS and op.name not in _PURE_OPS for op in inside)


def _only_moves(op: Op) -> bool:
    """True for a transpose, a broadcast or a reshape, which leave nothing to run in their user."""
    return op.name in _RESHAPES or (op.indexing_maps is not None and len(op.body.ops) == 1)


def _read_repeatedly(module: Op) -> set[Value]:
    """The tensors whose elements, were they computed where they are read, would be so again."""
    homes: dict[Value, Block] = {}
    users: defaultdict[Block, list[Op]] = defaultdict(list)
    sources: dict[Value, tuple[Value, ...]] = {}
    for owner in module.walk():
        for block in (block for region in owner.regions for block in region):
            for op in block.ops:
                homes.update(dict.fromkeys(op.results, block))
                if _only_moves(op):
                    sources.update(dict.fromkeys(op.results, op.operands))
                if op.indexing_maps is not None or op.name in _RESHAPES:
                    users[block].append(op)

    pending = []
    for block, ops in users.items():
        for op in ops:
            # Another block may be a loop's.
            pending += [value for value in op.operands if homes.get(value) is not block]
            if op.indexing_maps is not None:
                pending += _broadcast_operands(op)
    repeated: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in repeated:
            repeated.add(value)
            pending += sources.get(value, ())
    return repeated


def _broadcast_operands(op: Op) -> list[Value]:
    """The inputs of which several points of the loops may read one element."""
    rows = list(zip(op.operands, _maps(op), strict=True))
    single = {
        result
        for value, map_ in rows
        if isinstance(value.type, TensorType)
        for result, size in zip(map_.results, value.type.shape or (), strict=False)
        if size == 1
    }
    inputs = len(rows) - len(op.body.terminator.operands)
    return [
        value
        for value, map_ in rows[:inputs]
        if any(
            Dim(loop) not in single and Dim(loop) not in map_.results for loop in range(map_.dims)
        )
    ]


def _maps(op: Op) -> tuple[AffineMap, ...]:
    assert op.indexing_maps is not None
    return tuple(op.indexing_maps.value)
