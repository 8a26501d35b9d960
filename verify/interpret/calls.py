"""One call of a function, and all that its caller can see afterwards."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

import insitu.verify.interpret.dialects  # noqa: F401
from insitu.ir import InputError, Location, MemRefType, Op, TensorType, Type, Value
from insitu.ir.errors import NOWHERE
from insitu.verify.convention import Signature, signature_between
from insitu.verify.faults import Fault, Stop, Undecided, Unfinished
from insitu.verify.interpret.buffers import Buffer, holding
from insitu.verify.interpret.dialects.memref import global_buffer
from insitu.verify.interpret.machine import MAX_CALL_DEPTH, Machine
from insitu.verify.interpret.meanings import Meaning
from insitu.verify.interpret.values import (
    Data,
    blank,
    dtype_for,
    element_of,
    require_shape,
    shape_for,
)
from insitu.verify.obligations import Demands, protection
from insitu.verify.symbols import Symbols

_GAP = 1  # elements between those of an argument whose layout allows it
_FRAMES_PER_CALL = 30  # Python's, for a call that stands within a few regions


@dataclass(frozen=True, slots=True)
class Passed:
    """An argument, with what the function may do to its storage."""

    data: Data
    read_only: str | None = None
    may_free: bool = False

    def stored(self, type_: Type, location: Location = NOWHERE) -> Buffer:
        buffer = holding(self.data, type_, gap=_GAP)
        buffer.storage.owner = "heap" if self.may_free else "caller"
        buffer.storage.origin, buffer.storage.read_only = location, self.read_only
        return buffer


@dataclass(frozen=True, slots=True)
class Call:
    """A finished call."""

    machine: Machine
    function: Op
    arguments: list[Data | Buffer]
    results: list[Data | Buffer]

    def look(self, value: Data | Buffer) -> Data:
        try:
            return self.machine.contents(value)
        except Stop as stop:
            raise stop.at(self.machine.exit.location) from None

    @property
    def buffers(self) -> dict[int, Buffer]:
        """The memref arguments that were not freed, by position."""
        rows = enumerate(zip(self.function.body.arguments, self.arguments, strict=True))
        return {
            at: value
            for at, (parameter, value) in rows
            if isinstance(parameter.type, MemRefType) and isinstance(value, Buffer)
            if not value.storage.freed
        }

    def global_(self, name: str) -> Buffer:
        return global_buffer(self.machine, self.machine.symbols.ops[name])


def function_named(symbols: Symbols, name: str) -> Op:
    function = symbols.function(name)
    if function is None:
        known = ", ".join(f"@{name}" for name in symbols.entry_points) or "none"
        cause = f"there is no function @{name} with a body (public functions: {known})"
        raise InputError(Location(symbols.program.name), cause)
    return function


def call(machine: Machine, function: Op, passed: Sequence[Passed]) -> Call:
    """Run a function. Raises Fault or Undecided."""
    arguments: list[Data | Buffer] = []
    try:
        for parameter, argument in zip(function.body.arguments, passed, strict=True):
            require_shape(argument.data.shape, parameter.type)
            type_ = _buffer_type(machine, function, parameter)
            arguments.append(argument.stored(type_, parameter.location) if type_ else argument.data)
        with np.errstate(all="ignore"), _room_for_calls():
            results = machine.call(function, arguments)
            machine.run_tasks()
        if not all(isinstance(result, Data | Buffer) for result in results):
            raise Undecided("a result has a type that the interpreter cannot look into")
    except RecursionError:
        raise Unfinished("the calls nest too deeply").at(function.location) from None
    except Stop as stop:
        raise stop.at(function.location) from None
    return Call(machine, function, arguments, results)


@contextmanager
def _room_for_calls() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES_PER_CALL * MAX_CALL_DEPTH)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def evaluate(
    symbols: Symbols, function: Op, arguments: Iterable[Data], meanings: Mapping[str, Meaning]
) -> Call:
    """Run a function with tensors as values."""
    passed = [Passed(data, may_free=True) for data in arguments]
    return call(Machine(symbols, meanings), function, passed)


def _buffer_type(machine: Machine, function: Op, parameter: Value) -> Type | None:
    if isinstance(parameter.type, MemRefType):
        return parameter.type
    if not (machine.backed and isinstance(parameter.type, TensorType)):
        return None
    # A tensor in a signature gets the layout in which the function first asks for it.
    asking = (op for op in function.walk() if op.name == "bufferization.to_buffer")
    return next((op.result.type for op in asking if op.operands[0] is parameter), parameter.type)


@dataclass(frozen=True, slots=True)
class Counterpart:
    """How to call the bufferized function so that it does what the tensor program's call did."""

    function: Op
    passed: list[Passed]
    signature: Signature


def counterpart(
    original: Call, arguments: Sequence[Data], symbols: Symbols, demands: Demands
) -> Counterpart:
    """Raises Fault if the bufferized program has no function that callers could use instead."""
    source, name = original.function, original.machine.symbols.names[original.function]
    function = symbols.function(name)
    if function is None:
        raise Fault(f"@{name} is gone").at(Location(symbols.program.name))
    old, new = source.get("function_type"), function.get("function_type")
    signature = signature_between(source, function)
    inputs, results = signature.expected_types(source, function)
    if not (_correspond(inputs, new.inputs) and _correspond(results, new.results)):
        cause = f"the signature of @{name} no longer matches: {new}"
        raise Fault(cause, (source.location, f"it was {old}")).at(function.location)

    passed = [
        Passed(data, protection(original.machine.symbols, source, at, demands), _is_freed(value))
        for at, (data, value) in enumerate(zip(arguments, original.arguments, strict=True))
    ]
    for result in (original.look(original.results[at]) for at in signature.out_params):
        passed.append(Passed(blank(result.shape, result.values.dtype)))
    passed += [Passed(undefined(function.body.arguments[at])) for at in signature.workspaces]
    return Counterpart(function, passed, signature)


def undefined(parameter: Value) -> Data:
    """What an out-parameter or a workspace holds on entry. Raises Undecided."""
    try:
        return blank(shape_for(parameter.type), dtype_for(parameter.type))
    except Stop as stop:
        raise stop.at(parameter.location) from None


def _is_freed(value: Data | Buffer) -> bool:
    return isinstance(value, Buffer) and value.storage.freed is not None


def _is_shaped(type_: Type) -> bool:
    return isinstance(type_, TensorType | MemRefType)


def _correspond(old: Sequence[Type], new: Sequence[Type]) -> bool:
    return len(old) == len(new) and all(
        element_of(a) == element_of(b) if isinstance(a, TensorType) and _is_shaped(b) else a == b
        for a, b in zip(old, new, strict=True)
    )
