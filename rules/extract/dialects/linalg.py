"""Linalg: one model for every structured op, and the few ops that are not structured."""

from __future__ import annotations

from insitu.ir import AffineMap, MemRefType, Op, TensorType, Value
from insitu.rules.extract.describer import Model
from insitu.rules.model.effects import Effects, Update
from insitu.rules.model.registry import Declared


def structured(op: Op) -> Effects:
    assert op.indexing_maps is not None
    maps: tuple[AffineMap, ...] = op.indexing_maps.value
    inputs = len(op.operands) - len(op.results)
    body = op.body
    within = body.ops if body.is_scalar else [each for inner in body.ops for each in inner.walk()]
    used = {value for inner in within for value in inner.operands}
    # An operand that the body has no argument for is not read.
    read = {i for i, argument in enumerate(body.arguments) if argument in used}
    updates = []
    for init in range(inputs, len(op.operands)):
        map_ = maps[init]
        in_step = [
            i
            for i in range(inputs)
            if i in read and maps[i].projection == map_.projection
            if isinstance(op.operands[i].type, TensorType)
        ]
        updates.append(
            Update(
                operand=init,
                keeps_old=init in read or not _writes_every_element(op, maps, map_),
                in_step=in_step if map_.is_permutation else (),
            )
        )
    reads = [i for i in range(inputs) if i in read]
    refills = len(updates) == 1 and not updates[0].keeps_old and _cheap(op, maps, reads)
    return Effects(reads=reads, results=updates, refills=refills)


def _writes_every_element(op: Op, maps: tuple[AffineMap, ...], map_: AffineMap) -> bool:
    """False also if a reduction may have no trips, which would leave the init as it is."""
    if map_.projection is None:
        return False
    if map_.is_permutation:
        return True
    running = set(map_.projection)
    for operand, other in zip(op.operands, maps, strict=True):
        shape = getattr(operand.type, "shape", None) or ()
        running.update(d for d, size in zip(other.projection or (), shape, strict=False) if size)
    return len(running) == map_.dims


def _cheap(op: Op, maps: tuple[AffineMap, ...], reads: list[int]) -> Value | bool:
    """Whether the op only fills or broadcasts."""
    if len(op.body.ops) > 1 or not maps[-1].is_permutation:
        return False
    (yielded,) = op.body.terminator.operands
    if yielded not in op.body.arguments:
        return yielded
    source = op.operands[reads[0]]
    if not isinstance(source.type, TensorType | MemRefType):
        return source
    # One that only adds unit dimensions reads as much as it writes, and is no better than a copy.
    sizes = zip(maps[-1].results, getattr(op.operands[-1].type, "shape", ()), strict=False)
    added = [size for index, size in sizes if index not in maps[reads[0]].results]
    is_broadcast = len(maps[reads[0]].results) < maps[-1].dims and any(n != 1 for n in added)
    return is_broadcast and isinstance(source.type, TensorType) and len(op.operands) == 2


def _into_second(op: Op) -> Effects:
    return Effects(reads=[0], results=[Update(operand=1, keeps_old=False)])


def _softmax(op: Op) -> Effects:
    return Effects(
        reads=[0], results=[Update(operand=1, keeps_old=False, in_step=[0], by_rows=True)]
    )


STRUCTURED = Declared(structured)
MODELS: dict[str, Model] = {
    "linalg.softmax": Declared(_softmax),
    "linalg.pack": Declared(_into_second),
    "linalg.unpack": Declared(_into_second),
}
