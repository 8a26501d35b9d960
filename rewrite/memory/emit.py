"""The ops behind a schedule's allocations, views and releases."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce

from msgspec.structs import replace

from insitu.ir.attributes import Attribute
from insitu.ir.builder import Builder, segment_sizes
from insitu.ir.indices import Formula, Term
from insitu.ir.layouts import strides_of
from insitu.ir.program import Index, Op, Value
from insitu.ir.types import I1, INDEX, MemRefType, TensorType
from insitu.rewrite.emit import compute, strided_op
from insitu.rules.schedule import Choice, Condition, Release, Storage, Veil, View

_ARITHMETIC = {"+": "addi", "*": "muli", "min": "minsi", "max": "maxsi"}
_ARITHMETIC |= {"floordiv": "floordivsi", "ceildiv": "ceildivsi"}
_NOT_EQUAL = Attribute.integer(1)
_TRUTHS = {True: Attribute("true", True), False: Attribute("false", False)}

Dimensions = Mapping[Value, tuple[Value, int]]  # that the unknowns of formulas stand for


class Emitter(Builder):
    """Builds one block. `renames` holds the values that others stand for, and is added to."""

    def __init__(self, renames: dict[Value, Value], allocations: set[Value]) -> None:
        super().__init__()
        self._renames, self._allocations = renames, allocations
        self._truths: dict[bool, Value] = {}
        self._sizes: dict[Term, Value] = {}

    def use(self, value: Condition) -> Value:
        if isinstance(value, Value):
            return self._renames.get(value, value)
        if value not in self._truths:
            self._truths[value] = self.value("arith.constant", [], I1, {"value": _TRUTHS[value]})
        return self._truths[value]

    def allocate(self, storage: Storage, dimensions: Dimensions) -> None:
        self.location = storage.buffer.location
        sizes = [self.size(size, dimensions) for size in storage.sizes]
        attributes = {**storage.attributes, **segment_sizes(len(sizes), 0)}
        self._define(storage.buffer, self.op("memref.alloc", sizes, [], attributes))

    def veil(self, veil: Veil) -> None:
        self.location = veil.pool.location
        callee = {"callee": Attribute.symbol(veil.function)}
        for name in veil.names:
            self._define(name, self.op("func.call", [veil.pool], [], callee))

    def choose(self, choice: Choice) -> None:
        self.location = choice.buffer.location
        taken = [self._address(self.use(holder)) for holder in choice.holders]
        chosen = choice.places[-1]
        for place in reversed(choice.places[:-1]):
            address = self._address(place)
            is_free = reduce(
                partial(self._logic, "andi"), [self._differ(address, other) for other in taken]
            )
            chosen = self.value("arith.select", [is_free, place, chosen], place.type)
        self._define(choice.buffer, self.ops[-1])

    def view(self, view: View, dimensions: Dimensions) -> None:
        storage, wanted = view.through or self.use(view.storage), view.buffer.type
        assert isinstance(wanted, MemRefType) and isinstance(storage.type, MemRefType)
        self.location = view.buffer.location
        if view.offset is not None or storage.type.element != wanted.element:
            operands = [storage, self.size(view.offset or 0, dimensions), *view.sizes]
            self._define(view.buffer, self.op("memref.view", operands))
            return
        dynamic = iter(view.sizes)
        sizes = [next(dynamic) if size is None else size for size in wanted.shape or ()]
        strides: list[Index] = [1] if sizes else []
        for size in reversed(sizes[1:]):
            strides.insert(0, compute(self, "*", strides[0], size))
        strided_op(self, "memref.reinterpret_cast", storage, [[0], sizes, strides], wanted)
        self.ops[-1] = replace(self.ops[-1], results=(view.buffer,))

    def release(self, release: Release) -> None:
        buffer = self.use(release.buffer)
        self.location = buffer.location
        owned = release.owned
        address = self._address(buffer) if release.heirs else buffer
        for heir in release.heirs:
            differs = self._differ(address, self._address(self.use(heir.buffer)))
            kept = differs if owned is True else self._logic("andi", owned, differs)
            if heir.after is not None:
                taken = self._logic("xori", kept, owned)
                after = taken if heir.before is False else self._logic("ori", heir.before, taken)
                self._renames[heir.after] = after
            owned = kept
        if owned is True:
            self._free(buffer)
            return
        then = Emitter(self._renames, self._allocations)
        then.location = self.location
        then._free(buffer)
        then.op("scf.yield")
        self.op("scf.if", [self.use(owned)], regions=[(then.block(),), ()])

    def _free(self, buffer: Value) -> None:
        type_ = buffer.type
        assert isinstance(type_, MemRefType)
        if buffer not in self._allocations and strides_of(type_) is not None:  # it may be a view
            parts = [INDEX] * (1 + 2 * len(type_.shape or ()))
            base = MemRefType((), type_.element, None, type_.space)
            buffer = self.op("memref.extract_strided_metadata", [buffer], [base, *parts]).results[0]
        self.op("memref.dealloc", [buffer])

    def _address(self, buffer: Value) -> Value:
        return self.value("memref.extract_aligned_pointer_as_index", [buffer], INDEX)

    def _differ(self, one: Value, other: Value) -> Value:
        return self.value("arith.cmpi", [one, other], I1, {"predicate": _NOT_EQUAL})

    def _logic(self, name: str, left: Condition, right: Condition) -> Value:
        return self.value(f"arith.{name}", [self.use(left), self.use(right)], I1)

    def size(self, size: Term, dimensions: Dimensions) -> Value:
        if size not in self._sizes:
            self._sizes[size] = self._computed(size, dimensions)
        return self._sizes[size]

    def _computed(self, size: Term, dimensions: Dimensions) -> Value:
        if isinstance(size, int):
            return self.index(size)
        if isinstance(size, Formula):
            left, right = self.size(size.left, dimensions), self.size(size.right, dimensions)
            if size.operator != "mod":
                return self.value(f"arith.{_ARITHMETIC[size.operator]}", [left, right], INDEX)
            quotient = self.value("arith.floordivsi", [left, right], INDEX)
            multiple = self.value("arith.muli", [quotient, right], INDEX)
            return self.value("arith.subi", [left, multiple], INDEX)
        if size in dimensions:
            shaped, dimension = dimensions[size]
            name = "tensor.dim" if isinstance(shaped.type, TensorType) else "memref.dim"
            return self.value(name, [self.use(shaped), self.index(dimension)], INDEX)
        size = self.use(size)
        return size if size.type == INDEX else self.value("arith.index_cast", [size], INDEX)

    def _define(self, buffer: Value, op: Op) -> None:
        """Make the newest op give a value that the draft or the schedule already speaks of."""
        self.ops[-1] = replace(op, results=(buffer,))
