"""The move `fold`: an op does not run if nothing uses its result, or if that is at hand already."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile

from msgspec.structs import replace

from insitu.analysis.forms.editing import VIEWS, Uses, define_as, edited, renamed, slice_op
from insitu.analysis.forms.unused import may_cost, unused_ops
from insitu.ir import INDEX, Attribute, Builder, Index, MemRefType, Op, Program, Value
from insitu.ir.call_graph import CallGraph
from insitu.ir.types import PlainType, is_static
from insitu.rules.extract.dialects.arith import ELEMENTWISE_DIALECTS
from insitu.rules.extract.dialects.tensor import only_reads, padding_value, slice_of, tensor_type
from insitu.rules.model.views import Slice, may_repeat
from insitu.rules.options import Options

_UPDATES = ("tensor.insert", "tensor.insert_slice", "vector.transfer_write")
_VIEWS = ("tensor.cast", *VIEWS)
# Without pads and concats, which may themselves fold to their sources.
_MAKERS = ("tensor.empty", "tensor.splat", "tensor.generate", "tensor.from_elements")
_DEEPEST = 64  # ops that a tensor is followed back through
_MOST_PARTS = 64  # of a concat, since each slice of it is held against each


def fold(program: Program, options: Options) -> Iterator[Program]:
    folder = _Folder(program)
    edits = {op: ops for op in program.ops if op.name in _FOLDS and (ops := folder.of(op))}
    module = edited(program.module, edits) if edits else program.module
    module = renamed(module, folder.scalars) if folder.scalars else module
    unused = unused_ops(program.ops if module is program.module else list(module.walk()))
    if count := len(edits) + sum(map(may_cost, unused)):
        module = edited(module, dict.fromkeys(unused, ()))
        yield replace(program, module=module, made_by=(*program.made_by, *["fold"] * count))


class _Folder:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.scalars: dict[Value, Value] = {}  # what is at hand in place of some results

    @cached_property
    def _uses(self) -> Uses:
        return Uses(self._program)

    @cached_property
    def _exits(self) -> set[Op]:
        return set(CallGraph(self._program).outer_exits())

    def of(self, op: Op) -> list[Op]:
        """The ops that take its place, or none if it stays."""
        b = Builder(op.location)
        if len(op.results) == 1 and not getattr(op.result.type, "encoding", None):
            _FOLDS[op.name](self, b, op)
        if b.ops:
            define_as(b, op.result)
        return b.ops

    def _splat(self, b: Builder, op: Op) -> None:
        """A splat of a constant is a constant. One that is only written has nothing to gain."""
        scalar, type_ = self._constant(op.operands[0]), op.result.type
        users = self._uses.users[op.result]
        if not isinstance(op.operands[0].type, PlainType):  # no constant is a tensor of vectors
            return
        if scalar and is_static(type_) and not all(_writes(each, op.result) for each in users):
            number = scalar.text.rpartition(" : ")[0] or scalar.text  # `true` has no type
            b.value("arith.constant", [], type_, {"value": Attribute(f"dense<{number}> : {type_}")})

    def _extract(self, b: Builder, op: Op) -> None:
        """An element that is listed, or an index just put there, which may be an offset."""
        maker = self._uses.maker(op.operands[0])
        if maker and maker.name == "tensor.insert" and op.result.type == INDEX:
            term = self._uses.indices.term
            if list(map(term, maker.operands[2:])) == list(map(term, op.operands[1:])):
                self._forward(op, maker.operands[0])
        elif maker and maker.name == "tensor.from_elements" and len(op.operands) == 2:
            position = self._uses.indices.constant(op.operands[1])
            if position is not None and 0 <= position < len(maker.operands):
                self._forward(op, maker.operands[position])

    def _forward(self, op: Op, scalar: Value) -> None:
        self.scalars[op.result] = self.scalars.get(scalar, scalar)

    def _copy(self, b: Builder, op: Op) -> None:
        if op.operands[0] is op.operands[1]:
            b.value("tensor.cast", op.operands[:1], op.result.type)

    def _generic(self, b: Builder, op: Op) -> None:
        """One that copies a tensor onto itself."""
        assert op.indexing_maps
        if len(op.operands) == 2 and op.body.terminator.operands == op.body.arguments[:1]:
            source, target = op.indexing_maps.value
            if source == target and len(op.body.ops) == 1:
                self._copy(b, op)

    def _pad(self, b: Builder, op: Op) -> None:
        widths = (*op.mixed("static_low", op.segments()[1]), *_highs(op))
        if "nofold" not in op.attributes and all(map(self._is_zero, widths)):
            self._as_view(b, op, op.operands[0])

    def _concat(self, b: Builder, op: Op) -> None:
        if len(op.operands) == 1:
            self._as_view(b, op, op.operands[0])

    def _extract_slice(self, b: Builder, op: Op) -> None:
        """Of the very part that has just been inserted, padded or joined."""
        maker = self._uses.maker(op.operands[0])
        for part, offsets in _parts(maker) if maker else ():
            sizes = [size for size in tensor_type(part).shape or () if size is not None]
            if slice_of(op, op.result) == Slice.box(offsets, sizes):
                self._as_view(b, op, part)
                return
        if maker and maker.name == "tensor.insert_slice":
            part, window = maker.operands[0], slice_of(op, op.result)
            is_same = part.type == op.result.type and slice_of(maker, part) == window
            if is_same and not may_repeat(window, self._uses.indices):
                self._as_view(b, op, part)

    def _as_view(self, b: Builder, op: Op, source: Value) -> None:
        """Not if that could make a destination of an argument that is only an input."""
        users = self._uses.users[op.result]
        is_read = (
            each in self._exits if each.name == "func.return" else only_reads(each, op.result)
            for each in users
        )
        if (self._is_made_here(source) or all(is_read)) and not self._has_spaces(source):
            b.value("tensor.cast", [source], op.result.type)

    def _has_spaces(self, source: Value) -> bool:
        """True if a copy of it may be meant to bring it to another memory space."""
        return bool(tensor_type(source).encoding) or self._names_spaces

    @cached_property
    def _names_spaces(self) -> bool:
        ops = self._program.ops
        memrefs = (op.operands[0].type for op in ops if op.name == "bufferization.to_tensor")
        is_given = any(isinstance(type_, MemRefType) and type_.space for type_ in memrefs)
        return is_given or any("memory_space" in op.attributes for op in ops)

    def _is_made_here(self, value: Value) -> bool:
        """True if it descends, by views and updates, from a tensor that an op makes anew."""
        for _ in range(_DEEPEST):
            op = self._uses.maker(value)
            if op is None or op.name in _MAKERS or op.dialect in ELEMENTWISE_DIALECTS:
                return op is not None and op.name != "arith.select"
            if op.name in _VIEWS:
                value = op.operands[0]
            elif op.name == "tensor.insert":  # the other updates may fold too
                value = op.operands[1]
            elif op.indexing_maps is not None:
                value = op.operands[op.results.index(value) - len(op.results)]
            else:
                break
        return False

    def _insert_slice(self, b: Builder, op: Op) -> None:
        source, window = op.operands[0], slice_of(op, op.operands[0])
        is_whole = source.type == op.result.type and is_static(source.type)
        if is_whole and all(stride == 1 for stride in window.strides):
            self._as_view(b, op, op.operands[0])
        else:
            self._pad_in_fill(b, op)

    def _pad_in_fill(self, b: Builder, op: Op) -> None:
        """A pad that is put in a fill of its own value needs no border."""
        padded, target = op.operands[:2]
        pad, fill = self._uses.maker(padded), self._uses.maker(target)
        if not (pad and pad.name == "tensor.pad" and fill and fill.name == "linalg.fill"):
            return
        value, window = padding_value(pad), slice_of(op, padded)
        is_alone = len(self._uses.users[padded]) == 1 and "nofold" not in pad.attributes
        is_box = not window.dropped and all(stride == 1 for stride in window.strides)
        if not (value and self._are_same(value, fill.operands[0]) and is_alone and is_box):
            return
        source, lows = pad.operands[0], pad.mixed("static_low", pad.segments()[1])
        if any((self._uses.indices.constant(side) or 0) < 0 for side in (*lows, *_highs(pad))):
            return
        starts = op.mixed("static_offsets", op.segments()[2])
        offsets = [_sum(b, start, low) for start, low in zip(starts, lows, strict=True)]
        sizes: list[Index] = [
            b.value("tensor.dim", [source, b.index(d)], INDEX) if size is None else size
            for d, size in enumerate(tensor_type(source).shape or ())
        ]
        slice_op(b, "tensor.insert_slice", [source, target], offsets, sizes)

    def _constant(self, value: Value) -> Attribute | None:
        op = self._uses.maker(value)
        return op.attributes["value"] if op and op.name == "arith.constant" else None

    def _are_same(self, one: Value, other: Value) -> bool:
        first, second = self._constant(one), self._constant(other)
        return one is other or bool(first and second and first.text == second.text)

    def _is_zero(self, index: Index) -> bool:
        return (index if isinstance(index, int) else self._uses.indices.constant(index)) == 0


_FOLDS = {
    "linalg.copy": _Folder._copy,
    "linalg.generic": _Folder._generic,
    "tensor.extract": _Folder._extract,
    "tensor.concat": _Folder._concat,
    "tensor.extract_slice": _Folder._extract_slice,
    "tensor.insert_slice": _Folder._insert_slice,
    "tensor.pad": _Folder._pad,
    "tensor.splat": _Folder._splat,
}


def _parts(op: Op) -> Iterator[tuple[Value, Sequence[Index]]]:
    """The operands of constant size that a pad or a concat holds, each with its offsets."""
    if op.name == "tensor.pad" and "nofold" not in op.attributes and is_static(op.operands[0].type):
        yield op.operands[0], op.mixed("static_low", op.segments()[1])
    elif op.name == "tensor.concat" and len(op.operands) <= _MOST_PARTS:
        axis, start = op.get("dim"), 0
        for part in takewhile(lambda each: is_static(each.type), op.operands):
            shape = tensor_type(part).shape or ()
            yield part, [start * (d == axis) for d in range(len(shape))]
            start += shape[axis] or 0


def _highs(pad: Op) -> tuple[Index, ...]:
    return pad.mixed("static_high", pad.segments()[2])


def _writes(user: Op, value: Value) -> bool:
    """True if an op takes a tensor as its destination, and in no other way."""
    if user.name in _UPDATES:
        return user.operands[0] is not value
    return user.indexing_maps is not None and value not in user.operands[: -len(user.results)]


def _sum(b: Builder, left: Index, right: Index) -> Index:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    return b.value("arith.addi", [b.index(left), b.index(right)], INDEX)
