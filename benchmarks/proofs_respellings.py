"""Changes to one attribute, flag, type or constant of a buffer program, whose ops stay in place."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from random import Random

from msgspec.structs import replace

from benchmarks.proofs_mutations import Change, Mutation, Place
from insitu.ir import Attribute, Block, MemRefType, Op, PlainType, Strided, Type, Value
from insitu.ir.layouts import strides_of

_TOKEN = re.compile(r"-?\d+\.\d+(?:e[-+]\d+)?|(?<![\w.])-?\d+\b|[a-zA-Z_]\w*")
_ALIKE = (
    ("true", "false"),
    ("parallel", "reduction"),
    ("private", "public"),
    ("add", "mul", "xor", "maxsi", "minsi"),
    ("d0", "d1", "d2", "0"),
    ("mod", "floordiv", "ceildiv"),
)
_CONSTANTS = ("value", "initial_value")
_STRUCTURAL = ("operandSegmentSizes", "case_operand_segments", "function_type")
_OVERFLOWS = ("overflowFlags", "#arith.overflow<nsw>"), ("overflowFlags", "#arith.overflow<nuw>")
_FAST = ("fastmath", "#arith.fastmath<nnan>"), ("fastmath", "#arith.fastmath<fast>")
_FLAGS = {
    r"arith\.(add|sub|mul|shl|trunc)i": _OVERFLOWS,
    r"arith\.(div|shr)[su]i": [("isExact", "unit")],
    r"arith\.(add|sub|mul|div|cmp)f|math\.absf": _FAST,
    r"memref\.(load|store)|vector\.(load|store)": [("alignment", "128 : i64")],
    r"memref\.global": [("constant", "unit")],
    r"memref\.alloc": [("bufferization.manual_deallocation", "unit")],
    r"scf\.for": [("unsignedCmp", "unit")],
    r"func\.func": [("llvm.readnone", "unit"), ("llvm.readonly", "unit")],
}
_ELEMENTS = {"i8": "i16", "i16": "i8", "i32": "i16", "i64": "i32", "f32": "f64", "f64": "f32"}


def _with_attribute(place: Place, name: str, text: str) -> Change:
    op = place.op
    return place.holding(replace(op, attributes=op.attributes.set(name, Attribute(text)))), {}


def _others(token: str) -> Sequence[str]:
    if re.fullmatch(r"-?\d+", token):
        return [str(n) for n in (int(token) + 1, int(token) - 1, -int(token), 2 * int(token), 0)]
    if re.match(r"-?\d", token):
        return [f"{x:.9e}" for x in (float(token) + 1, -float(token), float(token) * 1.0001)]
    return next((words for words in _ALIKE if token in words), ())


def _respelled(place: Place, names: Sequence[str], random: Random) -> Change | None:
    """One number or word of one of these attributes."""
    choices = []
    for name in sorted(names):
        text = place.op.attributes[name].text
        start = text.find("->") + 1 if text.startswith("affine_map") else 0
        end = text.rfind(" : ") if " : " in text else len(text)
        for token in _TOKEN.finditer(text, start, end):
            before, after = text[: token.start()], text[token.end() :]
            choices += [(name, before + x + after) for x in _others(token[0]) if x != token[0]]
    return _with_attribute(place, *random.choice(choices)) if choices else None


def change_attribute(place: Place, random: Random) -> Change | None:
    skipped = (*_CONSTANTS, *_STRUCTURAL)
    return _respelled(place, [x for x in place.op.attributes if x not in skipped], random)


def change_constant(place: Place, random: Random) -> Change | None:
    return _respelled(place, [x for x in place.op.attributes if x in _CONSTANTS], random)


def drop_attribute(place: Place, random: Random) -> Change | None:
    op = place.op
    names = sorted(name for name in op.attributes if name not in ("value", *_STRUCTURAL))
    if not names:
        return None
    attributes = op.attributes.discard(random.choice(names))
    return place.holding(replace(op, attributes=attributes)), {}


def add_flag(place: Place, random: Random) -> Change | None:
    flags = next((x for pattern, x in _FLAGS.items() if re.fullmatch(pattern, place.op.name)), None)
    return _with_attribute(place, *random.choice(flags)) if flags else None


def _other_type(type_: Type, random: Random) -> Type | None:
    if not isinstance(type_, MemRefType):
        return PlainType(_ELEMENTS[str(type_)]) if str(type_) in _ELEMENTS else None
    layout = strides_of(type_)
    if not type_.shape or not layout:
        return None
    d = random.randrange(len(type_.shape))
    shape, strides = list(type_.shape), list(layout.strides)
    shape[d] = random.choice([None, (shape[d] or 2) + 1, (shape[d] or 2) - 1])
    strides[d] = random.choice([None, 1, (strides[d] or 1) + 1])
    return random.choice(
        [
            replace(type_, shape=tuple(shape)),
            replace(type_, layout=Strided(tuple(strides), layout.offset)),
            replace(type_, layout=Strided(layout.strides, random.choice([None, 0, 1]))),
            replace(type_, layout=None),
            replace(type_, space="3 : i64"),
        ]
    )


def _retyped(op: Op, values: Mapping[Value, Value]) -> Op:
    def each(old: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(values.get(value, value) for value in old)

    regions = tuple(
        tuple(Block(each(b.arguments), tuple(_retyped(x, values) for x in b.ops)) for b in region)
        for region in op.regions
    )
    return replace(op, operands=each(op.operands), results=each(op.results), regions=regions)


def _with_type(place: Place, old: Value, type_: Type, *, everywhere: bool) -> Change:
    """A function in which one value has another type, or all the values of that value's type."""
    alike = [x for x in _values(place.op) if x.type == old.type] if everywhere else [old]
    op = _retyped(place.op, {value: Value(type_) for value in alike})
    signature = replace(op.get("function_type"), inputs=tuple(x.type for x in op.body.arguments))
    for block in op.regions[0]:
        if block.terminator.name == "func.return":
            signature = replace(signature, results=tuple(x.type for x in block.terminator.operands))
    attributes = op.attributes.set("function_type", Attribute.of_type(signature))
    return place.holding(replace(op, attributes=attributes)), {}


def _values(function: Op) -> list[Value]:
    ops = list(function.walk())
    arguments = (x for op in ops for region in op.regions for b in region for x in b.arguments)
    return [*arguments, *(x for op in ops for x in op.results)]


def change_type(place: Place, random: Random) -> Change | None:
    if place.op.name != "func.func" or not (values := _values(place.op)):
        return None
    buffers = [value for value in values if isinstance(value.type, MemRefType)]
    old = random.choice(buffers if buffers and random.random() < 0.8 else values)
    type_ = _other_type(old.type, random)
    return type_ and _with_type(place, old, type_, everywhere=random.random() < 0.6)


RESPELLINGS: Sequence[Mutation] = (
    *[change_attribute] * 4,
    drop_attribute,
    *[add_flag] * 4,
    *[change_constant] * 2,
    *[change_type] * 16,  # MLIR's verifier refuses most
)
