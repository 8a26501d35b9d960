"""The walk over a program, and what it remembers of the values that it has lowered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

from msgspec import Struct
from msgspec.structs import replace
from pyrsistent import PMap

from insitu.ir.attributes import Attribute
from insitu.ir.dense import to_array, with_signless_elements
from insitu.ir.errors import InputError
from insitu.ir.front_ends.passes import rewritten
from insitu.ir.front_ends.stablehlo.elements import (
    element_of,
    kind_of,
    rank_of,
    shape_of,
    signless,
)
from insitu.ir.front_ends.stablehlo.emitter import Emitter
from insitu.ir.program import Block, Index, Op, Region, Value
from insitu.ir.types import INDEX, TensorType


class Broadcast(Struct, frozen=True):
    """A tensor that repeats a scalar or a smaller tensor. An op that can, reads only the source.

    `dims` has the dimension behind each of the source's, or None for one of size 1.
    """

    source: Value
    dims: tuple[int | None, ...]
    sizes: tuple[Index, ...]

    @property
    def is_splat(self) -> bool:
        return not isinstance(self.source.type, TensorType)

    @property
    def access(self) -> tuple[Value, list[int | str]]:
        return self.source, ["0" if d is None else d for d in self.dims]


# What stands for a value. A scalar stands for a tensor of rank 0.
Lowered = Value | Broadcast
Handler = Callable[["Lowering", Op], Lowered | Sequence[Lowered]]
_HANDLERS: dict[str, Handler] = {}
_MAY_HAVE_EFFECTS = ("while", "if", "case", "custom_call", "get_tuple_element")


def lowers(*names: str) -> Callable[[Handler], Handler]:
    """Registers the lowering of ops. A bare name is one of StableHLO's."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.update({x if "." in x else f"stablehlo.{x}": handler for x in names})
        return handler

    return register


def refusal(op: Op, why: str) -> InputError:
    return InputError(op.location, f"cannot lower '{op.name}': {why}")


class Lowering(Emitter):
    """Its methods take values of the source program, and give values of the lowered one."""

    def __init__(self) -> None:
        super().__init__()
        self._values: dict[Value, Value] = {}
        self._broadcasts: dict[Value, Broadcast] = {}
        self.definitions: dict[Value, Op] = {}
        self.unrounded: dict[Value, Value] = {}  # the wider sums that a product was rounded from

    def bind(self, value: Value, lowered: Lowered) -> None:
        type_ = signless(value.type)
        if isinstance(lowered, Value):
            if not isinstance(type_, TensorType):
                self._values[value] = lowered
                return
            if isinstance(lowered.type, TensorType):
                self._values[value] = self.retyped(lowered, type_)
                if type_.shape != ():
                    return
                lowered = self.extract(lowered, [])
            lowered = Broadcast(lowered, (), ())
        known = zip(shape_of(value), lowered.sizes, strict=True)
        lowered = replace(lowered, sizes=tuple(size if n is None else n for n, size in known))
        self._broadcasts[value] = lowered
        if not lowered.is_splat:
            self._values[value] = self.retyped(self.materialized(lowered), type_)

    def materialized(self, view: Broadcast) -> Value:
        loops = range(len(view.sizes))
        init = self.empty(view.sizes, element_of(view.source)), loops
        return self.generic(len(loops), [view.access], [init], lambda given: given[:1])[0]

    def alias(self, value: Value, same: Value) -> None:
        """Lets one value of the source stand for another."""
        if same in self._broadcasts:
            self._broadcasts[value] = self._broadcasts[same]
        if same in self._values:
            self._values[value] = self._values[same]

    def tensor(self, value: Value) -> Value:
        """Each use of a splat gets a fill of its own, which it may write over."""
        if value in self._values:
            return self._values[value]
        if value not in self._broadcasts:
            raise refusal(self.definitions[value], "its tuple is passed on whole")
        splat = self._broadcasts[value]
        if not splat.sizes:
            return self.from_elements([splat.source], [])
        return self.retyped(self.fill(splat.sizes, splat.source), signless(value.type))

    def view(self, value: Value) -> Broadcast:
        if value in self._broadcasts:
            return self._broadcasts[value]
        tensor = self._values[value]
        if not rank_of(tensor):
            return Broadcast(self.once(tensor, lambda: self.extract(tensor, [])), (), ())
        return Broadcast(tensor, tuple(range(rank_of(tensor))), tuple(self.sizes(tensor)))

    def unchanged(self, value: Value) -> Lowered:
        """What stands for the result of an op that only passes this operand on."""
        return self._broadcasts.get(value) or self._values[value]

    def extents(self, value: Value) -> list[Index]:
        return list(self.view(value).sizes)

    def element(self, value: Value, indices: Sequence[Index] = ()) -> Value:
        """An element of a tensor, by default the only one of a tensor of rank 0."""
        view = self.view(value)
        if view.is_splat:
            return view.source
        return self.extract(view.source, [0 if d is None else indices[d] for d in view.dims])

    def element_as_index(self, value: Value, indices: Sequence[Index] = ()) -> Value:
        name = "index_castui" if kind_of(element_of(value)) == "unsigned" else "index_cast"
        return self.cast(name, self.element(value, indices), INDEX)

    def listed(self, value: Value) -> list[Index]:
        """The sizes or offsets in a tensor, in row-major order. Constants come as numbers."""
        if None in (shape := shape_of(value)):
            raise InputError(self.location, "cannot lower a list of sizes of unknown length")
        op = self.definitions.get(value, Op(""))
        if (
            op.name == "stablehlo.constant"
            and (array := to_array(op.attributes["value"])) is not None
        ):
            return [int(number) for number in array.flat]
        if op.name == "stablehlo.reshape" or (
            op.name == "stablehlo.concatenate" and op.get("dimension") == 0
        ):
            return [entry for operand in op.operands for entry in self.listed(operand)]
        places = product(*(range(size or 0) for size in shape))
        return [self.element_as_index(value, place) for place in places]

    def inline(self, region: Region, arguments: Sequence[Lowered | None]) -> Sequence[Value]:
        """Lowers a region's ops here, and gives the source's values that it returns.

        An argument that is None has been bound already.
        """
        (block,), location = region, self.location
        for argument, lowered in zip(block.arguments, arguments, strict=True):
            if lowered is not None:
                self.bind(argument, lowered)
        for op in block.ops[:-1]:
            self.lower(op)
        self.location = location
        return block.terminator.operands

    def call(self, region: Region, scalars: Sequence[Value]) -> list[Value]:
        """Applies a region on tensors of rank 0, such as a comparator, to scalars."""
        return [self.element(result) for result in self.inline(region, scalars)]

    def lower(self, op: Op) -> None:
        self.location = op.location
        self.definitions.update(dict.fromkeys(op.results, op))
        handler = _HANDLERS.get(op.name)
        if op.dialect in ("stablehlo", "chlo"):
            _check(op, handler)
        elif handler is None or not all(map(_is_ranked, op.operands)):
            self.ops.append(self.carry_over(op))
            return
        assert handler is not None
        is_pure = op.name.partition(".")[2] not in _MAY_HAVE_EFFECTS
        if is_pure and op.results and all(map(_is_empty, op.results)):
            results: Lowered | Sequence[Lowered] = [self._nothing(x) for x in op.results]
        else:
            results = handler(self, op)
        self.location = op.location
        if isinstance(results, Value | Broadcast):
            results = [results]
        for result, lowered in zip(op.results, results, strict=False):
            self.bind(result, lowered)

    def _nothing(self, value: Value) -> Value:
        return self.empty([size or 0 for size in shape_of(value)], signless(element_of(value)))

    def carry_over(self, op: Op) -> Op:
        """An op of another dialect stays, with its regions lowered and its integers signless."""
        if op.name == "scf.forall.in_parallel":  # a splat's fill may not stand inside it
            op = rewritten(op, lambda insert: [self._with_source_built(insert)])
        operands = tuple(map(self.tensor, op.operands))
        results = tuple(map(self._carried, op.results))
        regions = tuple(map(self._carried_region, op.regions))
        attributes = _signless_attributes(op.attributes)
        return replace(
            op, operands=operands, results=results, regions=regions, attributes=attributes
        )

    def _with_source_built(self, insert: Op) -> Op:
        source, *others = insert.operands
        built = Value(source.type, source.location)
        self._values[built] = self.tensor(source)
        return replace(insert, operands=(built, *others))

    def _carried(self, value: Value) -> Value:
        self._values[value] = Value(signless(value.type), value.location)
        return self._values[value]

    def _carried_region(self, region: Region) -> Region:
        blocks = {}
        for position in _definitions_first(region):
            with self.new_block():
                arguments = [self._carried(argument) for argument in region[position].arguments]
                for op in region[position].ops:
                    self.lower(op)
                blocks[position] = self.block(arguments)
        return tuple(blocks[position] for position in range(len(region)))


def _is_ranked(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.shape is not None


def _is_empty(value: Value) -> bool:
    return 0 in shape_of(value) and None not in shape_of(value)


def _check(op: Op, handler: Handler | None) -> None:
    if handler is None:
        raise refusal(op, "insitu has no lowering for it")
    if op.origin is not None:
        raise refusal(op, "it is of another version of StableHLO")
    if op.name.endswith((".tuple", ".get_tuple_element", ".custom_call")):
        return
    for value in (*op.operands, *op.results):
        type_ = value.type
        is_plain = isinstance(type_, TensorType) and type_.shape is not None and not type_.encoding
        if not is_plain or str(element_of(value)).startswith("!"):
            raise refusal(op, f"{type_} is not a plain, ranked tensor of numbers")


def _definitions_first(blocks: Sequence[Block]) -> list[int]:
    """An order in which each block follows those that dominate it."""
    order: dict[int, None] = {}
    pending = list(reversed(range(len(blocks))))
    while pending:
        if (position := pending.pop()) not in order:
            order[position] = None
            pending += blocks[position].terminator.successors if blocks[position].ops else ()
    return list(order)


def _signless_attributes(attributes: PMap[str, Attribute]) -> PMap[str, Attribute]:
    for name in ("function_type", "type"):
        if name in attributes and not isinstance(
            type_ := attributes[name].value, str | int | tuple
        ):
            attributes = attributes.set(name, Attribute.of_type(signless(type_)))
    for name in ("value", "initial_value"):
        if name in attributes and attributes[name].is_elements:
            attributes = attributes.set(name, with_signless_elements(attributes[name]))
    return attributes
