"""What a function's signature and ops promise its caller about storage."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from insitu.ir import Op, TensorType, Value
from insitu.verify.destinations import destinations_of, updated_values
from insitu.verify.symbols import Symbols, argument_attribute

MATERIALIZE = "bufferization.materialize_in_destination"
ALLOCATORS = ("memref.alloc", "memref.realloc", "bufferization.clone")  # on the heap
_PAIRING = ("tf.aliasing_output", "iree.abi.output")


@dataclass(frozen=True, slots=True, kw_only=True)
class Demands:
    """What a caller asks for or allows, beyond what the program says."""

    leaks: bool = False  # what is not returned must be freed
    donated: bool = False  # any argument may be written
    keep_arguments: bool = False  # to be a destination does not make an argument writable
    results_owned: bool = False  # the caller will free each result
    paired: bool = True  # a paired result must come back in its argument, unless it is owned
    static: bool = False  # nothing is allocated on the heap
    max_size: int | None = None  # a larger size or integer argument may be refused on entry


@lru_cache(maxsize=16)
def paired_results(function: Op) -> Mapping[int, int]:
    """For each result that is promised to come back in a tensor argument, that argument."""
    count = len(function.get("function_type").results)
    return {
        result: position
        for position, type_ in enumerate(function.get("function_type").inputs)
        for name in _PAIRING
        if type(result := argument_attribute(function, position, name)) is int
        if 0 <= result < count and isinstance(type_, TensorType)
    }


@lru_cache(maxsize=16)
def _paired_arguments(function: Op) -> frozenset[int]:
    return frozenset(paired_results(function).values())


def protection(symbols: Symbols, function: Op, position: int, demands: Demands) -> str | None:
    """What an argument of the tensor program is, if the buffer program may not write it."""
    parameter = function.body.arguments[position]
    writable = argument_attribute(function, position, "bufferization.writable")
    if not isinstance(parameter.type, TensorType) or writable:
        return None
    if writable is False:
        return f"argument {position}, which is marked bufferization.writable = false"
    is_donor = argument_attribute(function, position, "jax.buffer_donor") is True
    if demands.donated or is_donor or position in _paired_arguments(function):
        return None
    if parameter not in destinations_of(symbols):
        return f"argument {position}, which the tensor program only reads"
    if demands.keep_arguments:
        return f"argument {position}, which is neither donated nor marked writable"
    return None


@lru_cache(maxsize=16)
def materialized_arguments(symbols: Symbols, function: Op) -> Mapping[Op, int]:
    """The ops that materialize a value in a tensor argument, with that argument's position.

    A memref argument counts if its only use is to become a `restrict writable` tensor.
    When the function returns, the argument holds what the last of them put there. That is promised
    only where no other op updates the argument or a result of these, in place or not.
    """
    found = _materializations(function)
    if not found or _may_recurse(symbols, function):
        return {}
    updated = updated_values(symbols, passing_on=found)
    spoiled = {position for op, position in found.items() if op.operands[1] in updated}
    spoiled.update(paired_results(function).values())
    return {
        op: position
        for op, position in found.items()
        if position not in spoiled
        if argument_attribute(function, position, "bufferization.writable") is not False
    }


@lru_cache(maxsize=16)
def _materializations(function: Op) -> dict[Op, int]:
    ops = list(function.walk())
    positions: dict[Value, int] = {x: at for at, x in enumerate(function.body.arguments)}
    uses = Counter(operand for op in ops for operand in op.operands if operand in positions)
    for op in function.body.ops:
        is_given_up = "restrict" in op.attributes and "writable" in op.attributes
        if op.name == "bufferization.to_tensor" and is_given_up and uses[op.operands[0]] == 1:
            positions[op.result] = positions[op.operands[0]]
    found = {}
    for op in ops:
        if op.name == MATERIALIZE and op.results and op.operands[1] in positions:
            found[op] = positions[op.result] = positions[op.operands[1]]
    return found


def _may_recurse(symbols: Symbols, function: Op) -> bool:
    name, calls = function.get("sym_name"), ("func.call", "func.call_indirect")
    return any(op.name in calls for op in function.walk()) and any(
        op.dialect == "func" and name in (op.get("callee"), op.get("value"))
        for op in symbols.program.module.walk()
    )
