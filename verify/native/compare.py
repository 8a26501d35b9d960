"""Run a buffer program as machine code, and compare it with the interpreted tensor program."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Sequence
from typing import IO

import numpy as np
from msgspec.structs import replace

from insitu.ir import (
    Attribute,
    Block,
    InputError,
    MemRefType,
    Op,
    TensorType,
    Type,
    VectorType,
    parse,
    run_passes,
    write,
)
from insitu.verify.differences import first_difference
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.buffers import scratch
from insitu.verify.interpret.calls import Call, Counterpart, Passed
from insitu.verify.interpret.dialects.arith import wrapped
from insitu.verify.interpret.machine import BRIDGES
from insitu.verify.interpret.values import Data, boxed, dtype_for, unboxed
from insitu.verify.native import llvm, rounding
from insitu.verify.native.expansion import expanded
from insitu.verify.native.harness import ENTRY, Harness
from insitu.verify.native.signatures import for_the_host
from insitu.verify.symbols import Symbols, argument_attribute

# LLVM's tools lack that dialect, so a pass that comes with the bindings lowers it first.
_EXT_TO_LOOPS = "func.func(iree-linalg-ext-to-loops)"


def native_fault(original: Call, symbols: Symbols, plan: Counterpart) -> str | None:
    """What goes wrong in a native run, if anything. Raises Undecided."""
    if any(argument.may_free for argument in plan.passed):
        raise Undecided("a native run cannot pass an argument that the function frees")
    _require_buffers(symbols.modules[plan.function])
    signature = plan.function.get("function_type")
    kept = []
    for at, (value, argument) in enumerate(zip(original.arguments, plan.passed, strict=False)):
        is_buffer = isinstance(signature.inputs[at], MemRefType)
        if is_buffer and (argument.read_only or not isinstance(value, Data)):
            kept.append(at)
    expected = _observed(original, kept)

    with tempfile.TemporaryFile() as file:
        # The program cannot say that the disk is full, so the room is tried here.
        file.write(
            bytes(8 + sum(8 * len(x.shape) + 2 * x.values.nbytes for x in expected.values()))
        )
        file.seek(0)
        file.truncate()
        harness = Harness(file.fileno(), _alignment(plan.function))
        rows = zip(plan.passed, signature.inputs, strict=True)
        arguments = [(_argument(harness, *row), row[1]) for row in rows]
        symbol = Attribute.symbol(plan.function.get("sym_name")).text
        names = harness.call(symbol, [x for x, _ in arguments], signature, len(signature.results))
        returned = list(zip(names, signature.results, strict=True))
        results = plan.signature.results(arguments, returned)
        sent = [*results, *(arguments[at] for at in kept)]
        for (name, type_), wanted in zip(sent, expected.values(), strict=True):
            harness.send(name, type_, len(wanted.shape))
        try:
            text = _joined(symbols, plan.function, harness)
            llvm.execute(text, ENTRY, file.fileno())
        except Fault as fault:
            return fault.cause
        file.seek(8)
        actual = {
            name: _received(file, type_, len(wanted.shape))
            for (_, type_), (name, wanted) in zip(sent, expected.items(), strict=True)
        }
    difference = first_difference(expected, actual, {})
    if difference:
        others = [_observed(other, kept) for other in rounding.reruns(original, plan.passed)]
        difference = first_difference(expected, actual, rounding.slack(expected, others))
    return difference.cause if difference else None


def _observed(done: Call, kept: Sequence[int]) -> dict[str, Data]:
    results = {f"result {at}": done.look(value) for at, value in enumerate(done.results)}
    return results | {f"argument {at}": done.look(done.arguments[at]) for at in kept}


def _require_buffers(module: Op) -> None:
    """To lower an op on tensors would take a bufferizer, whose faults would count as this one's."""
    for op in module.walk():
        on_tensors = any(isinstance(x.type, TensorType) for x in (*op.operands, *op.results))
        if on_tensors and op.dialect not in ("func", "cf") and op.name not in BRIDGES:
            raise Undecided(f"a native run cannot lower '{op.name}' on tensors")


def _alignment(function: Op) -> int:
    """Enough for each argument."""
    positions = range(len(function.body.arguments))
    return max([64, *(argument_attribute(function, at, "llvm.align") or 1 for at in positions)])


def _argument(harness: Harness, argument: Passed, type_: Type) -> str:
    if isinstance(type_, VectorType):
        element = boxed(argument.data, dtype_for(MemRefType((), type_)))
        return harness.argument(scratch(element), type_)
    return harness.argument(argument.stored(type_), type_)


def _joined(symbols: Symbols, function: Op, harness: Harness) -> str:
    """The function's module with the harness in it."""
    helpers: list[str] = []
    own = [expanded(op, helpers) for op in symbols.modules[function].body.ops]
    added = "\n".join((harness.text(), *helpers))
    signature = function.get("function_type")
    name = Attribute.symbol(function.get("sym_name")).text
    try:
        # MLIR parses a call only if it sees the callee, so a declaration stands in for it.
        _, *ops = parse(f"func.func private {name}{signature}\n{added}").module.body.ops
        body = Block((), (*own, *ops))
        module = Op("builtin.module", regions=((body,),))
        joined = replace(symbols.program, module=for_the_host(module))
        has_ext = any(op.dialect == "iree_linalg_ext" for op in joined.module.walk())
        return write(run_passes(joined, _EXT_TO_LOOPS) if has_ext else joined)
    except InputError as error:
        raise Undecided(f"a native run cannot call this function: {error.cause}") from None


def _received(file: IO[bytes], type_: Type, rank: int) -> Data:
    if isinstance(type_, VectorType):
        return unboxed(_received(file, MemRefType((), type_), 0))
    shape: Sequence[int] = np.frombuffer(file.read(8 * rank), np.int64).tolist()
    dtype = dtype_for(type_)
    raw = file.read(math.prod(shape) * dtype.itemsize)
    values = np.frombuffer(raw, np.uint8 if dtype.kind == "b" else dtype).reshape(shape)
    return Data(wrapped(values, type_) if dtype.kind in "biu" else values)
