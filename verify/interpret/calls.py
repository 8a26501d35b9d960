"""One call of a function, and all that its caller can see afterwards."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

import insitu.verify.interpret.dialects  # noqa: F401
from insitu.ir import INDEX, InputError, Location, MemRefType, Op, TensorType, Type, Value
from insitu.ir.errors import NOWHERE
from insitu.ir.types import is_static
from insitu.verify.faults import Fault, Stop, Undecided, Unfinished
from insitu.verify.interpret.buffers import Buffer, holding
from insitu.verify.interpret.dialects.memref import global_buffer
from insitu.verify.interpret.machine import MAX_CALL_DEPTH, Machine
from insitu.verify.interpret.meanings import Meaning
from insitu.verify.interpret.values import Data, blank, element_of, require_shape
from insitu.verify.obligations import Demands, paired_results, protection
from insitu.verify.symbols import Symbols, argument_attribute

T = TypeVar("T")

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
    out_params: list[int]  # the result that each trailing argument stands for

    def results(self, arguments: Sequence[T], returned: Sequence[T]) -> list[T]:
        """The results in the tensor program's order."""
        results, first = list(returned), len(arguments) - len(self.out_params)
        for position, buffer in zip(self.out_params, arguments[first:], strict=True):
            results.insert(position, buffer)
        return results


def counterpart(
    original: Call, arguments: Sequence[Data], symbols: Symbols, demands: Demands
) -> Counterpart:
    """Raises Fault if the bufferized program has no function that callers could use instead."""
    source, name = original.function, original.machine.symbols.names[original.function]
    function = symbols.function(name)
    if function is None:
        raise Fault(f"@{name} is gone").at(Location(symbols.program.name))
    old, new = source.get("function_type"), function.get("function_type")
    added = len(out_parameters(function)) - len(out_parameters(source))
    # A result that comes back in an argument needs no out-parameter.
    unpaired = [INDEX if at in paired_results(source) else x for at, x in enumerate(old.results)]
    out_params = passed_results(old.results, added) or passed_results(unpaired, added)
    inputs = [*old.inputs, *(old.results[at] for at in out_params)]
    results = [type_ for at, type_ in enumerate(old.results) if at not in out_params]
    if not (_correspond(inputs, new.inputs) and _correspond(results, new.results)):
        cause = f"the signature of @{name} no longer matches: {new}"
        raise Fault(cause, (source.location, f"it was {old}")).at(function.location)

    passed = [
        Passed(data, protection(original.machine.symbols, source, at, demands), _is_freed(value))
        for at, (data, value) in enumerate(zip(arguments, original.arguments, strict=True))
    ]
    for result in (original.look(original.results[at]) for at in out_params):
        passed.append(Passed(blank(result.shape, result.values.dtype)))
    return Counterpart(function, passed, out_params)


def _is_freed(value: Data | Buffer) -> bool:
    return isinstance(value, Buffer) and value.storage.freed is not None


def out_parameters(function: Op) -> Sequence[Value]:
    """The trailing arguments in which the function builds its results."""
    first = len(function.body.arguments)
    while first and argument_attribute(function, first - 1, "bufferize.result"):
        first -= 1
    return function.body.arguments[first:]


def passed_results(results: Sequence[Type], count: int) -> list[int]:
    """insitu passes the tensors of constant size. MLIR's pass takes memrefs too, of any size."""
    shaped = [at for at, type_ in enumerate(results) if _is_shaped(type_)]
    static = [at for at in shaped if is_static(results[at])]
    tensors = [at for at in static if isinstance(results[at], TensorType)]
    return next((choice for choice in (tensors, static, shaped) if len(choice) == count), [])


def _is_shaped(type_: Type) -> bool:
    return isinstance(type_, TensorType | MemRefType)


def _correspond(old: Sequence[Type], new: Sequence[Type]) -> bool:
    return len(old) == len(new) and all(
        element_of(a) == element_of(b) if isinstance(a, TensorType) and _is_shaped(b) else a == b
        for a, b in zip(old, new, strict=True)
    )
