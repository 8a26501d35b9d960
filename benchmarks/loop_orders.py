"""Give each reduction the order of loops that suits the strides of its operands."""

from __future__ import annotations

from operator import mul

from msgspec.structs import replace

from insitu.ir import Attribute, MemRefType, Op, parse, write
from insitu.ir.affine import Dim
from insitu.ir.layouts import strides_of

_FEW_TRIPS = 8  # a shorter loop fills no vector


def with_suitable_orders(text: str) -> str:
    """The program's named ops must be generic by now."""
    program = parse(text)
    return write(replace(program, module=_ordered(program.module)))


def _ordered(op: Op) -> Op:
    if op.name != "linalg.generic":
        regions = (
            tuple(replace(block, ops=tuple(map(_ordered, block.ops))) for block in region)
            for region in op.regions
        )
        return replace(op, regions=tuple(regions))
    kinds = op.attributes["iterator_types"].elements
    reduces = ["reduction" in kind.text for kind in kinds]
    if not any(reduces) or any(inner.name == "linalg.index" for inner in op.walk()):
        return op
    order = _order(op, reduces)
    loops = ", ".join(f"d{loop}" for loop in order)
    maps = Attribute.array(
        Attribute(f"affine_map<({loops}) -> {each.text.partition(' -> ')[2]}")
        for each in op.attributes["indexing_maps"].elements
    )
    changed = {"indexing_maps": maps, "iterator_types": Attribute.array(kinds[n] for n in order)}
    return replace(op, attributes=op.attributes.update(changed), indexing_maps=maps)


def _order(op: Op, reduces: list[bool]) -> list[int]:
    """Long steps go outside. Among loops of unit step, one that LLVM may vectorize is innermost."""
    loops = range(len(reduces))
    steps, trips = [0 for _ in loops], [_FEW_TRIPS for _ in loops]
    for operand, map_ in zip(op.operands, op.get("indexing_maps"), strict=True):
        if not isinstance(operand.type, MemRefType):
            continue
        strides = _strides(operand.type)
        origin = sum(map(mul, strides, map_.apply([0 for _ in loops])))
        for loop in loops:
            next_ = sum(map(mul, strides, map_.apply([int(n == loop) for n in loops])))
            steps[loop] = max(steps[loop], abs(next_ - origin))
        for index, size in zip(map_.results, operand.type.shape or (), strict=True):
            if isinstance(index, Dim) and size is not None:
                trips[index.position] = size
    innermost = min(loops, key=lambda n: (trips[n] < _FEW_TRIPS, steps[n], reduces[n], -trips[n]))
    return sorted(loops, key=lambda n: (n == innermost, trips[n] >= _FEW_TRIPS, -steps[n]))


def _strides(memref: MemRefType) -> list[int]:
    """A stride that the type leaves open is taken to be that of a dense buffer."""
    dense = MemRefType(tuple(size or _FEW_TRIPS for size in memref.shape or ()), memref.element)
    known, usual = strides_of(memref), strides_of(dense)
    assert known and usual
    pairs = zip(known.strides, usual.strides, strict=True)
    return [guess or 0 if stride is None else stride for stride, guess in pairs]
