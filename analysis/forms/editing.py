"""What the moves that make another form ask of a program, and how they edit it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from insitu.ir import Block, Builder, Index, Location, Op, Program, Type, Value
from insitu.ir.builder import segment_sizes, split_mixed
from insitu.ir.dominance import definitions
from insitu.ir.indices import Indices
from insitu.rewrite.dialects.builtin import substitute

LOOPS = ("scf.for", "affine.for")
RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape")
VIEWS = (*RESHAPES, "tensor.extract_slice")


class Uses:
    """Who defines and who uses each value."""

    def __init__(self, program: Program) -> None:
        self._ops = program.ops
        self.definitions = definitions(program.module)
        self.indices = Indices(self.definitions)

    @cached_property
    def users(self) -> defaultdict[Value, list[Op]]:
        found = defaultdict(list)
        for op in self._ops:
            for value in op.operands:
                found[value].append(op)
        return found

    @cached_property
    def positions(self) -> dict[Op, int]:
        """In source order."""
        return {op: position for position, op in enumerate(self._ops)}

    def maker(self, value: Value) -> Op | None:
        """None for a block's argument."""
        op = self.definitions[value]
        return op if value in op.results else None


def inits_of(loop: Op) -> tuple[Value, ...]:
    return loop.operands[len(loop.operands) - len(loop.results) :]


def with_inits(loop: Op, inits: Sequence[Value]) -> Op:
    return replace(loop, operands=(*loop.operands[: -len(inits)], *inits))


def edited(op: Op, edits: Mapping[Op, Sequence[Op]]) -> Op:
    """The op with others in place of some ops within it. What replaces an op is edited in turn."""

    def block_of(block: Block) -> Block:
        ops = [new for old in block.ops for new in edits.get(old, (old,))]
        ops = [edited(each, edits) if each.regions else each for each in ops]
        return block if tuple(ops) == block.ops else Block(block.arguments, tuple(ops))

    regions = tuple(tuple(map(block_of, region)) for region in op.regions)
    return op if regions == op.regions else replace(op, regions=regions)


def slice_op(
    b: Builder,
    name: str,
    tensors: Sequence[Value],
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    type_: Type | None = None,
) -> Value:
    """An `extract_slice` or `insert_slice` of a box. By default it has its last operand's type."""
    parts = {"static_offsets": offsets, "static_sizes": sizes, "static_strides": [1] * len(sizes)}
    split = {key: split_mixed(part) for key, part in parts.items()}
    attributes = {key: static for key, (static, _) in split.items()}
    dynamic = [values for _, values in split.values()]
    attributes |= segment_sizes(*[1] * len(tensors), *map(len, dynamic))
    operands = [*tensors, *(value for values in dynamic for value in values)]
    return b.value(name, operands, type_ or tensors[-1].type, attributes)


def define_as(b: Builder, value: Value) -> None:
    """Makes the newest op define a value that the program already uses."""
    b.ops[-1] = replace(b.ops[-1], results=(value,))


def renamed(op: Op, values: Mapping[Value, Value]) -> Op:
    """The op with other values in place of some that it uses, in its regions too."""
    if not any(value in values for inner in op.walk() for value in inner.operands):
        return op
    return substitute(op, dict(values))


def cloned(op: Op, values: Mapping[Value, Value]) -> Op:
    """Likewise, but a copy that defines values of its own."""
    defined = [result for inner in op.walk() for result in inner.results]
    blocks = (block for inner in op.walk() for region in inner.regions for block in region)
    defined += [argument for block in blocks for argument in block.arguments]
    new = {**values, **{value: Value(value.type, value.location) for value in defined}}

    def anew(old: Op) -> Op:
        regions = tuple(
            tuple(Block(mapped(each.arguments), tuple(map(anew, each.ops))) for each in region)
            for region in old.regions
        )
        operands, results = mapped(old.operands), mapped(old.results)
        return replace(old, operands=operands, results=results, regions=regions)

    def mapped(row: Sequence[Value]) -> tuple[Value, ...]:
        return tuple([new.get(value, value) for value in row])

    # Explanations tell the ops of a program apart by the identity of their locations.
    at = op.location
    return replace(anew(op), location=Location(at.file, at.line, at.column, at.raw))
