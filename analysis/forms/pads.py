"""A second form of a program, in which a loop that pads its argument carries the padded tensor.

The argument becomes the interior of that tensor. A pad then only has to write the border, and the
next trip's value can be built in a padded tensor from the start. The cheaper form is the one used.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.forms.editing import define_as, slice_op
from insitu.ir import Block, Builder, Op, Program, TensorType, Value
from insitu.ir.types import is_static
from insitu.rules.extract.dialects.tensor import padding_value, tensor_type
from insitu.rules.options import Options


class _Padding(Struct, frozen=True):
    pad: Op
    low: tuple[int, ...]
    high: tuple[int, ...]

    @property
    def interior(self) -> tuple[int, ...]:
        return tuple(size or 0 for size in tensor_type(self.pad.operands[0]).shape or ())

    def around(self, b: Builder, value: Value) -> Value:
        empty = b.value("tensor.empty", [], self.pad.result.type)
        return slice_op(b, "tensor.insert_slice", [value, empty], self.low, self.interior)

    def open(self, b: Builder, padded: Value, interior: Value) -> None:
        slice_op(b, "tensor.extract_slice", [padded], self.low, self.interior, interior.type)
        define_as(b, interior)

    def slabs(self) -> Iterator[tuple[list[int], list[int]]]:
        """The border, as the offsets and sizes of boxes that do not overlap."""
        sizes = self.interior
        whole = [sum(parts) for parts in zip(self.low, sizes, self.high, strict=True)]
        for d, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            for start, width in ((0, low), (low + sizes[d], high)):
                if width:
                    rest = whole[d + 1 :]
                    yield [*self.low[:d], start, *[0] * len(rest)], [*sizes[:d], width, *rest]

    def fill_border(self, b: Builder, padded: Value) -> None:
        b.ops += self.pad.body.ops[:-1]
        for offsets, sizes in self.slabs():
            type_ = TensorType(tuple(sizes), tensor_type(padded).element)
            slab = b.value("tensor.splat", self.pad.body.terminator.operands, type_)
            padded = slice_op(b, "tensor.insert_slice", [slab, padded], offsets, sizes)
        define_as(b, self.pad.result)


def hoist_pads(program: Program, options: Options) -> Iterator[Program]:
    if not any(op.name == "tensor.pad" for op in program.ops):
        return
    (module,) = _hoist(program.module)
    if module is not program.module:
        yield replace(program, module=module)


def _hoist(op: Op) -> Sequence[Op]:
    regions = tuple(tuple(map(_hoist_in_block, region)) for region in op.regions)
    if regions != op.regions:
        op = replace(op, regions=regions)
    paddings = _paddings(op) if op.name == "scf.for" else {}
    return _carry_padded(op, paddings) if paddings else [op]


def _hoist_in_block(block: Block) -> Block:
    ops = tuple(new for op in block.ops for new in (_hoist(op) if op.regions else [op]))
    return block if ops == block.ops else Block(block.arguments, ops)


def _paddings(loop: Op) -> dict[int, _Padding]:
    """The first plain pad of each carried tensor, by its position."""
    carried = {value: position for position, value in enumerate(loop.body.arguments[1:])}
    found: dict[int, _Padding] = {}
    for op in loop.body.ops:
        if op.name == "tensor.pad" and len(op.operands) == 1 and op.operands[0] in carried:
            padding = _Padding(op, op.get("static_low"), op.get("static_high"))
            types = tensor_type(op.operands[0]), tensor_type(op.result)
            is_plain = all(is_static(type_) and not type_.encoding for type_ in types)
            widths = *padding.low, *padding.high, 0
            is_plain &= min(widths) == 0 < max(widths) and "nofold" not in op.attributes
            if is_plain and padding_value(op) is not None:
                found.setdefault(carried[op.operands[0]], padding)
    return found


def _carry_padded(loop: Op, paddings: dict[int, _Padding]) -> list[Op]:
    outside, inside = Builder(loop.location), Builder(loop.location)
    counter, *arguments = loop.body.arguments
    inits, results = list(loop.operands[3:]), list(loop.results)
    pads = {}
    for i, padding in paddings.items():
        inits[i] = padding.around(outside, inits[i])
        arguments[i], results[i] = (Value(inits[i].type, loop.location) for _ in range(2))
        padding.open(inside, arguments[i], loop.body.arguments[i + 1])
        pads[padding.pad] = padding, arguments[i]
    *ops, last = loop.body.ops
    for op in ops:
        inside.location = op.location
        if op in pads:
            padding, argument = pads[op]
            padding.fill_border(inside, argument)
        else:
            inside.ops.append(op)
    inside.location = last.location
    yields = [
        paddings[i].around(inside, v) if i in paddings else v for i, v in enumerate(last.operands)
    ]
    inside.ops.append(replace(last, operands=tuple(yields)))
    region = (inside.block([counter, *arguments]),)
    operands = (*loop.operands[:3], *inits)
    outside.ops.append(replace(loop, operands=operands, results=tuple(results), regions=(region,)))
    for i, padding in paddings.items():
        padding.open(outside, results[i], loop.results[i])
    return outside.ops
