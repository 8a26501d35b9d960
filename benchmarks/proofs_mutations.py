"""Small changes to a buffer program, of the kinds that a faulty bufferizer would make."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from insitu.ir import (
    INDEX,
    Attribute,
    Block,
    Builder,
    InputError,
    MemRefType,
    Op,
    Program,
    Strided,
    Value,
    parse,
    write,
)
from insitu.ir.decode import DYNAMIC
from insitu.ir.layouts import strides_of
from insitu.ir.types import I1

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_INDEXED = ("memref.subview", "memref.view", "memref.load", "memref.store", "vector.transfer_write")
_TRIES = 20


@dataclass(frozen=True)
class Place:
    block: Block
    at: int
    scope: Sequence[Value]  # some of the values that dominate it

    @property
    def op(self) -> Op:
        return self.block.ops[self.at]

    def holding(self, *ops: Op) -> list[Op]:
        return [*self.block.ops[: self.at], *ops, *self.block.ops[self.at + 1 :]]


Change = tuple[list[Op], dict[Value, Value]]  # a block's new ops, and the values that they retype
Mutation = Callable[[Place, Random], Change | None]


def _with_operand(op: Op, at: int, value: Value) -> Op:
    return replace(op, operands=(*op.operands[:at], value, *op.operands[at + 1 :]))


def _retyped(place: Place, op: Op, type_: MemRefType) -> Change:
    result = Value(type_)
    return place.holding(replace(op, results=(result,))), {op.result: result}


def _nudged(place: Place, random: Random, amounts: Sequence[int]) -> Change | None:
    op, b = place.op, Builder()
    positions = [at for at, value in enumerate(op.operands) if value.type == INDEX]
    if not positions:
        return None
    at = random.choice(positions)
    moved = b.value("arith.addi", [op.operands[at], b.index(random.choice(amounts))], INDEX)
    return place.holding(*b.ops, _with_operand(op, at, moved)), {}


def drop_copy(place: Place, random: Random) -> Change | None:
    return (place.holding(), {}) if place.op.name in ("memref.copy", "linalg.fill") else None


def swap_buffers(place: Place, random: Random) -> Change | None:
    pairs = [
        (at, other)
        for at, value in enumerate(place.op.operands)
        for other in place.scope
        if isinstance(value.type, MemRefType) and other.type == value.type and other is not value
    ]
    return (place.holding(_with_operand(place.op, *random.choice(pairs))), {}) if pairs else None


def share_buffer(place: Place, random: Random) -> Change | None:
    """Use a buffer that is there in place of a new one, which is how a copy gets left out."""
    op = place.op
    if op.name not in (*_ALLOCATIONS, "memref.view", "memref.reinterpret_cast"):
        return None
    others = [value for value in place.scope if value.type == op.result.type]
    return (place.holding(), {op.result: random.choice(others)}) if others else None


def shift_offset(place: Place, random: Random) -> Change | None:
    op = place.op
    if op.name not in _INDEXED:
        return None
    if op.name != "memref.subview" or DYNAMIC in (offsets := list(op.get("static_offsets"))):
        return _nudged(place, random, (-64, 8, 64) if op.name == "memref.view" else (-1, 1))
    source, type_ = op.operands[0].type, op.result.type
    assert isinstance(source, MemRefType) and isinstance(type_, MemRefType)
    old, new = strides_of(source), strides_of(type_)
    if not offsets or not old or not new:
        return None
    d = random.randrange(len(offsets))
    step, stride = -1 if offsets[d] else 1, old.strides[d]
    offsets[d] += step
    offset = None if new.offset is None or stride is None else new.offset + step * stride
    op = replace(op, attributes=op.attributes.set("static_offsets", Attribute.integers(offsets)))
    return _retyped(place, op, replace(type_, layout=Strided(new.strides, offset)))


def _moved(place: Place, random: Random, reach: int) -> Change | None:
    ops = place.holding()
    to = random.randint(max(place.at - reach, 0), min(place.at + reach, len(ops) - 1))
    return None if to == place.at else ([*ops[:to], place.op, *ops[to:]], {})


def move_free(place: Place, random: Random) -> Change | None:
    return _moved(place, random, 8) if place.op.name == "memref.dealloc" else None


def move_op(place: Place, random: Random) -> Change | None:
    op = place.op
    has_buffers = any(isinstance(x.type, MemRefType) for inner in op.walk() for x in inner.operands)
    is_movable = op is not place.block.terminator and op.name != "memref.dealloc"
    return _moved(place, random, 4) if has_buffers and is_movable else None


def change_free(place: Place, random: Random) -> Change | None:
    """Leave a free out, do it twice, or turn round a flag that it may depend on."""
    op = place.op
    if op.name == "memref.dealloc":
        return place.holding(*random.choice([(), (op, replace(op))])), {}
    if op.name == "arith.constant" and op.result.type == I1:
        flipped = op.attributes.set("value", Attribute("false" if op.get("value") else "true"))
        return place.holding(replace(op, attributes=flipped)), {}
    return None


def shrink_allocation(place: Place, random: Random) -> Change | None:
    op = place.op
    if op.name not in _ALLOCATIONS:
        return None
    type_ = op.result.type
    assert isinstance(type_, MemRefType)
    if op.operands or not type_.shape or not type_.shape[0]:
        return _nudged(place, random, (-1,))
    size = random.choice([type_.shape[0] - 1, type_.shape[0] // 2])
    return _retyped(place, op, replace(type_, shape=(size, *type_.shape[1:])))


MUTATIONS: Sequence[Mutation] = (
    drop_copy,
    swap_buffers,
    share_buffer,
    shift_offset,
    move_free,
    move_op,
    change_free,
    shrink_allocation,
)


def shift_slice(place: Place, random: Random) -> Change | None:
    """Move a window that is taken from a whole tensor, or put in one."""
    is_moving = place.op.name == "affine.apply" or len(place.op.operands) > 1
    if not is_moving or place.op.name not in ("affine.apply", "memref.subview"):
        return None
    return _nudged(place, random, (-1, 1))


def shift_halo(place: Place, random: Random) -> Change | None:
    """Move a window at a constant offset: a peeled slice, a border, or the rows within a halo."""
    is_fixed = place.op.name == "memref.subview" and len(place.op.operands) == 1
    return shift_offset(place, random) if is_fixed else None


def change_pace(place: Place, random: Random) -> Change | None:
    """Change a number in the map from a trip to an offset."""
    op = place.op
    if op.name != "affine.apply":
        return None
    pieces = re.split(r"\b(\d+)\b", op.attributes["map"].text)
    if len(pieces) == 1:
        return None
    at = random.randrange(1, len(pieces), 2)
    pieces[at] = str(max(int(pieces[at]) + random.choice([-1, 1]), 0))
    changed = op.attributes.set("map", Attribute("".join(pieces)))
    return place.holding(replace(op, attributes=changed)), {}


def change_trips(place: Place, random: Random) -> Change | None:
    return _nudged(place, random, (-1, 1)) if place.op.name == "scf.for" else None


OF_SLICES: Sequence[Mutation] = (shift_slice, shift_halo, change_pace, change_trips, share_buffer)


def shift_view(place: Place, random: Random) -> Change | None:
    return _nudged(place, random, (-64, -4, 4, 16, 64)) if place.op.name == "memref.view" else None


def overlay_views(place: Place, random: Random) -> Change | None:
    """Put a view at the offset of an earlier one."""
    earlier = [op for op in place.block.ops[: place.at] if op.name == "memref.view"]
    if place.op.name != "memref.view" or not earlier:
        return None
    return place.holding(_with_operand(place.op, 1, random.choice(earlier).operands[1])), {}


def share_part(place: Place, random: Random) -> Change | None:
    """Bring the threads' parts of a workspace closer together, by a factor of their offsets."""
    if place.op.name != "arith.muli" or place.op.result.type != INDEX:
        return None
    b = Builder()
    changed = _with_operand(place.op, random.randrange(2), b.index(random.choice((0, 4))))
    return place.holding(*b.ops, changed), {}


OF_WORKSPACES: Sequence[Mutation] = (shift_view, overlay_views, share_part, swap_buffers, move_op)


def _places(op: Op, scope: Sequence[Value]) -> Iterator[Place]:
    for block in (block for region in op.regions for block in region):
        visible = [*scope, *block.arguments]
        for at, inner in enumerate(block.ops):
            yield Place(block, at, tuple(visible))
            yield from _places(inner, visible)
            visible += inner.results


def _rebuilt(op: Op, block: Block, ops: Sequence[Op], values: Mapping[Value, Value]) -> Op:
    def of_block(old: Block) -> Block:
        inner = ops if old is block else old.ops
        return Block(old.arguments, tuple(_rebuilt(x, block, ops, values) for x in inner))

    regions = tuple(tuple(map(of_block, region)) for region in op.regions)
    return replace(op, operands=tuple(values.get(x, x) for x in op.operands), regions=regions)


def _is_in_order(ops: Sequence[Op]) -> bool:
    later = {result for op in ops for result in op.results}
    for op in ops:
        if any(value in later for inner in op.walk() for value in inner.operands):
            return False
        later.difference_update(op.results)
    return True


def mutant(program: Program, mutation: Mutation, random: Random) -> Program | None:
    """One that MLIR's verifier accepts, if some are found."""
    places = list(_places(program.module, ()))
    random.shuffle(places)
    changes = ((x, change) for x in places if (change := mutation(x, random)))
    for _, (place, (ops, values)) in zip(range(_TRIES), changes, strict=False):
        if _is_in_order(ops):
            module = _rebuilt(program.module, place.block, ops, values)
            try:
                return parse(write(replace(program, module=module, parsed=None)), "<mutant>")
            except InputError:
                continue
    return None
