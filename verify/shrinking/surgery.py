"""Replacing ops and values, and changing a function's signature. Nothing here checks validity."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from insitu.ir import Attribute, Block, FunctionType, Op, Value

T = TypeVar("T")
Changes = Iterator[Callable[[], Op]]  # each makes an edited module


def edited(
    root: Op, ops: Mapping[Op, Sequence[Op]], values: Mapping[Value, Value] | None = None
) -> Op:
    """`root` with other ops in the place of some within it, and other values for some uses.

    The edits also apply within the new ops.
    """
    renamed = values or {}

    def final(value: Value) -> Value:
        return final(renamed[value]) if value in renamed else value

    def rebuilt_ops(old: Iterable[Op]) -> Iterator[Op]:
        for op in old:
            yield from rebuilt_ops(ops[op]) if op in ops else [rebuilt(op)]

    def rebuilt(op: Op) -> Op:
        if not op.regions and renamed.keys().isdisjoint(op.operands):
            return op
        regions = tuple(
            tuple(Block(block.arguments, tuple(rebuilt_ops(block.ops))) for block in region)
            for region in op.regions
        )
        return replace(op, operands=tuple(map(final, op.operands)), regions=regions)

    return rebuilt(root)


def without(items: Sequence[T], positions: Collection[int]) -> tuple[T, ...]:
    return tuple(item for position, item in enumerate(items) if position not in positions)


def blocks_in(root: Op) -> list[Block]:
    """The outer ones first."""
    return [block for op in root.walk() for region in op.regions for block in region]


def used_in(ops: Iterable[Op]) -> list[Value]:
    uses = (value for op in ops for inner in op.walk() for value in inner.operands)
    return list(dict.fromkeys(uses))


def taken_in(ops: Sequence[Op]) -> list[Value]:
    """The values that the ops use and do not define, in the order of their first uses."""
    defined = {value for op in ops for inner in op.walk() for value in inner.results}
    defined.update(value for op in ops for block in blocks_in(op) for value in block.arguments)
    return [value for value in used_in(ops) if value not in defined]


def functions_of(module: Op) -> list[Op]:
    return [op for op in module.walk() if op.name == "func.func" and op.regions[0]]


def calls_of(function: Op, module: Op) -> list[Op]:
    name = function.get("sym_name")
    return [op for op in module.walk() if op.name == "func.call" and op.get("callee") == name]


def returns_of(function: Op) -> list[Op]:
    ends = (block.terminator for block in function.regions[0])
    return [op for op in ends if op.name == "func.return"]


def with_arguments(function: Op, dropped: Collection[int] = (), added: Sequence[Value] = ()) -> Op:
    entry, *others = function.regions[0]
    entry = replace(entry, arguments=(*without(entry.arguments, dropped), *added))
    inputs = tuple(argument.type for argument in entry.arguments)
    function = replace(function, regions=((entry, *others),))
    function = with_type(function, replace(function.get("function_type"), inputs=inputs))
    return _with_marks(function, "arg_attrs", dropped, len(added))


def with_results(function: Op, dropped: Collection[int] = (), added: Sequence[Value] = ()) -> Op:
    returns = {
        op: [replace(op, operands=(*without(op.operands, dropped), *added))]
        for op in returns_of(function)
    }
    type_ = function.get("function_type")
    results = (*without(type_.results, dropped), *(value.type for value in added))
    function = with_type(edited(function, returns), replace(type_, results=results))
    return _with_marks(function, "res_attrs", dropped, len(added))


def with_type(function: Op, type_: FunctionType) -> Op:
    attributes = function.attributes.set("function_type", Attribute.of_type(type_))
    return replace(function, attributes=attributes)


def _with_marks(function: Op, name: str, dropped: Collection[int], added: int) -> Op:
    """Keeps a list with a dictionary for each argument or result in step with them."""
    if name not in function.attributes:
        return function
    marks = without(function.attributes[name].elements, dropped)
    listed = Attribute.array([*marks, *[Attribute.dictionary({})] * added])
    return replace(function, attributes=function.attributes.set(name, listed))
