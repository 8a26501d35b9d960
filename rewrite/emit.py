"""Builds the ops of buffer programs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

from msgspec.structs import replace
from pyrsistent import PMap, pmap

from insitu.ir import (
    INDEX,
    Attribute,
    Block,
    Builder,
    Index,
    MemRefType,
    Op,
    PlainType,
    Type,
    Value,
    layouts,
)
from insitu.ir.builder import segment_sizes, static_list
from insitu.ir.indices import OPERATORS
from insitu.ir.layouts import Groups
from insitu.ir.types import I1, Shape
from insitu.rules.model.views import static

_ARITHMETIC = {"+": "addi", "-": "subi", "*": "muli", "min": "minsi", "max": "maxsi"}
_ARITHMETIC |= {"floordiv": "floordivsi", "ceildiv": "ceildivsi"}


def memref_type(value: Value) -> MemRefType:
    assert isinstance(value.type, MemRefType)
    return value.type


def rank(value: Value) -> int:
    return len(memref_type(value).shape or ())


def cast(b: Builder, value: Value, type_: Type) -> Value:
    if value.type is type_ or value.type == type_:
        return value
    is_memref = isinstance(value.type, MemRefType) and isinstance(type_, MemRefType)
    return b.value(
        "memref.cast" if is_memref else "builtin.unrealized_conversion_cast", [value], type_
    )


def define(b: Builder, value: Value) -> None:
    """Make the newest op give a value that later ops already use."""
    b.ops[-1] = replace(b.ops[-1], results=(value,))


def compute(b: Builder, operator: str, left: Index, right: Index) -> Index:
    if operator == "mod":  # never negative, as in affine maps
        whole = compute(b, "*", compute(b, "floordiv", left, right), right)
        return compute(b, "-", left, whole)
    if isinstance(left, int) and isinstance(right, int) and right != 0:
        return left - right if operator == "-" else int(OPERATORS[operator](left, right))
    if isinstance(left, int) and right == 0 and operator in ("*", "max"):
        return max(left, 0) if operator == "max" else 0
    if right == {"+": 0, "-": 0, "*": 1, "floordiv": 1}.get(operator):
        return left
    return b.value(f"arith.{_ARITHMETIC[operator]}", [b.index(left), b.index(right)], INDEX)


def size(b: Builder, buffer: Value, dimension: int) -> Index:
    extent = (memref_type(buffer).shape or ())[dimension]
    return b.value("memref.dim", [buffer, b.index(dimension)], INDEX) if extent is None else extent


def sizes(b: Builder, buffer: Value) -> list[Index]:
    return [size(b, buffer, dimension) for dimension in range(rank(buffer))]


def strided_op(
    b: Builder, name: str, source: Value, parts: Sequence[Sequence[Index]], type_: Type
) -> Value:
    """An op that takes offsets, sizes and strides."""
    dynamic = [index for part in parts for index in part if isinstance(index, Value)]
    return b.value(name, [source, *dynamic], type_, _strided_attributes(*map(static, parts)))


@lru_cache(layouts.MOST_REMEMBERED)
def _strided_attributes(*parts: Shape) -> PMap[str, Attribute]:
    names = ("static_offsets", "static_sizes", "static_strides")
    segments = segment_sizes(1, *(part.count(None) for part in parts))
    return pmap(dict(zip(names, map(static_list, parts), strict=True)) | segments)


def subview(
    b: Builder,
    source: Value,
    offsets: Sequence[Index],
    extents: Sequence[Index],
    strides: Sequence[Index] | None = None,
    dropped: frozenset[int] = frozenset(),
) -> Value:
    # The verifier refuses a constant offset at a dimension's end, even that of an empty part.
    offsets = [
        b.index(offset) if isinstance(offset, int) and end is not None and offset >= end else offset
        for offset, end in zip(offsets, memref_type(source).shape or (), strict=True)
    ]
    parts = offsets, extents, strides or [1] * len(offsets)
    starts, shape, steps = map(static, parts)
    type_ = layouts.subview_type(memref_type(source), starts, shape, steps, dropped)
    if not layouts.hides_dropped(shape, steps, dropped):
        return strided_op(b, "memref.subview", source, parts, type_)
    bare = subview(b, source, offsets, extents, strides, layouts.units(shape))
    kept = [extent for d, extent in enumerate(extents) if d not in dropped]
    groups = layouts.unit_groups(static(kept), memref_type(bare).shape or ())
    return expand(b, bare, groups or (), kept)


def expand(b: Builder, source: Value, groups: Groups, extents: Sequence[Index]) -> Value:
    shape, dynamic = static(extents), [size for size in extents if isinstance(size, Value)]
    type_ = layouts.expanded_type(memref_type(source), groups, shape)
    if any(sum(shape[d] is None for d in group) > 1 for group in groups):
        return _expand_by_strides(b, source, groups, extents, type_)
    return b.value("memref.expand_shape", [source, *dynamic], type_, _expansion(groups, shape))


def _expand_by_strides(
    b: Builder, source: Value, groups: Groups, extents: Sequence[Index], type_: MemRefType
) -> Value:
    """MLIR 22 crashes when it lowers an `expand_shape` with two dynamic sizes in one group."""
    offset: Index = 0
    runs: list[tuple[Sequence[int], Index]] = [(range(len(extents)), 1)]  # with the inner stride
    if type_.layout is not None:
        base = MemRefType((), type_.element, None, type_.space)
        types: list[Type] = [base, *[INDEX] * (1 + 2 * len(groups))]
        _, offset, *rest = b.op("memref.extract_strided_metadata", [source], types).results
        runs = list(zip(groups, rest[len(groups) :], strict=True))
    layout = layouts.strides_of(type_)
    assert layout is not None
    strides: list[Index] = [0] * len(extents)
    for dimensions, stride in runs:
        for d in reversed(dimensions):
            if d != dimensions[-1]:
                stride = compute(b, "*", strides[d + 1], extents[d + 1])
            known = layout.strides[d]
            strides[d] = b.index(stride) if known is None else known
    start = offset if layout.offset is None else layout.offset
    return strided_op(b, "memref.reinterpret_cast", source, [[start], extents, strides], type_)


@lru_cache(layouts.MOST_REMEMBERED)
def _expansion(groups: Groups, shape: Shape) -> PMap[str, Attribute]:
    return reassociation(groups).set("static_output_shape", static_list(shape))


def view_bytes(b: Builder, row: Value, type_: Type) -> Value:
    """All of a row of bytes, as a dense buffer of static shape."""
    return b.value("memref.view", [row, b.index(0)], type_)


def transpose(b: Builder, source: Value, order: Sequence[int]) -> Value:
    names = [f"d{d}" for d in range(len(order))]
    map_ = f"affine_map<({', '.join(names)}) -> ({', '.join(names[d] for d in order)})>"
    type_ = layouts.transposed_type(memref_type(source), order)
    return b.value("memref.transpose", [source], type_, {"permutation": Attribute(map_)})


@lru_cache(layouts.MOST_REMEMBERED)
def reassociation(groups: Groups) -> PMap[str, Attribute]:
    return pmap({"reassociation": Attribute(str([list(group) for group in groups]))})


def compare(b: Builder, predicate: str, left: Index, right: Index) -> Value:
    number = Attribute.integer(("eq", "ne", "slt", "sle").index(predicate))
    return b.value("arith.cmpi", [b.index(left), b.index(right)], I1, {"predicate": number})


def when(b: Builder, condition: Value, holds: bool, body: Builder) -> None:
    """Run a builder's ops only if the condition is as given."""
    idle = Builder(b.location)
    for arm in body, idle:
        arm.op("scf.yield")
    regions = [(body.block(),), ()] if holds else [(idle.block(),), (body.block(),)]
    b.op("scf.if", [condition], [], None, regions)


def choose(
    b: Builder,
    conditions: Sequence[Value],
    then: Callable[[Builder], Value],
    otherwise: Callable[[Builder], Value],
) -> Value:
    """Run `then` if all the conditions hold, and else `otherwise`."""
    if not conditions:
        return then(b)
    condition = reduce(lambda one, other: b.value("arith.andi", [one, other], I1), conditions)
    regions = []
    for arm in (then, otherwise):
        inner = Builder(b.location)
        inner.op("scf.yield", [value := arm(inner)])
        regions.append((inner.block(),))
    return b.op("scf.if", [condition], [value.type], None, regions).result


def load(b: Builder, buffer: Value, indices: Sequence[Index]) -> Value:
    return b.value("memref.load", [buffer, *map(b.index, indices)], memref_type(buffer).element)


def store(b: Builder, value: Value, buffer: Value, indices: Sequence[Index]) -> None:
    b.op("memref.store", [value, buffer, *map(b.index, indices)])


@lru_cache(layouts.MOST_REMEMBERED)
def _structured_attributes(
    name: str, dimensions: int, is_shaped: tuple[bool, ...], outputs: int
) -> tuple[PMap[str, Attribute], Attribute]:
    """With the indexing maps, which a named op leaves implicit."""
    names = ", ".join(f"d{d}" for d in range(dimensions))
    listed = (f"affine_map<({names}) -> ({names if each else ''})>" for each in is_shaped)
    maps = Attribute(f"[{', '.join(listed)}]")
    attributes = segment_sizes(len(is_shaped) - outputs, outputs)
    if name == "linalg.generic":
        kinds = ", ".join(["#linalg.iterator_type<parallel>"] * dimensions)
        attributes |= {"indexing_maps": maps, "iterator_types": Attribute(f"[{kinds}]")}
    return pmap(attributes), maps


def structured(
    b: Builder,
    name: str,
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    body: Callable[[Builder, Sequence[Value]], Sequence[Value]],
) -> None:
    """A linalg op over all the elements of its operands. `body` takes one of each."""
    operands, dimensions = [*inputs, *outputs], rank(outputs[0])
    elements = [Value(getattr(v.type, "element", v.type), b.location) for v in operands]
    inner = Builder(b.location)
    inner.op("linalg.yield", body(inner, elements))
    is_shaped = tuple(isinstance(operand.type, MemRefType) for operand in operands)
    attributes, maps = _structured_attributes(name, dimensions, is_shaped, len(outputs))
    regions = ((inner.block(elements),),)
    b.ops.append(Op(name, tuple(operands), (), attributes, regions, (), b.location, maps))


def generate(
    b: Builder, target: Value, element: Callable[[Builder, list[Value], Value], Value]
) -> None:
    """Write each element of a buffer, as a function of its indices and of what it holds."""

    def body(inner: Builder, old: Sequence[Value]) -> list[Value]:
        dimensions = ({"dim": Attribute.integer(d)} for d in range(rank(target)))
        indices = [inner.value("linalg.index", [], INDEX, d) for d in dimensions]
        return [element(inner, indices, old[0])]

    structured(b, "linalg.generic", [], [target], body)


def fill(b: Builder, scalar: Value, target: Value) -> None:
    if isinstance(scalar.type, PlainType) and not scalar.type.text.startswith("!"):
        structured(b, "linalg.fill", [scalar], [target], lambda _, elements: elements[:1])
    else:
        structured(b, "linalg.generic", [], [target], lambda *_: [scalar])


def for_each(
    b: Builder,
    extents: Sequence[Index],
    body: Callable[[Builder, list[Value]], None],
    outer: Sequence[Value] = (),
) -> None:
    if not extents:
        body(b, list(outer))
        return
    counter, inner = Value(INDEX, b.location), Builder(b.location)
    for_each(inner, extents[1:], body, [*outer, counter])
    inner.op("scf.yield")
    region: tuple[Block] = (inner.block([counter]),)
    b.op("scf.for", [b.index(0), b.index(extents[0]), b.index(1)], [], None, [region])
