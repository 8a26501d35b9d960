"""Calls. A callee's body runs in its caller's place, unless it has none or is recursive."""

from __future__ import annotations

import re
from typing import Any

from insitu.ir import MemRefType, Op
from insitu.verify.faults import Undecided
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.memref import end_frame
from insitu.verify.prove.ops.opaque import unknown_op
from insitu.verify.prove.ops.views import layout_for
from insitu.verify.prove.regions import run_region
from insitu.verify.prove.run import Run, handles
from insitu.verify.symbols import argument_attribute

_PRINTERS = re.compile(r"print(Memref\w+|[FIU]\d+|BF16|Newline|Open|Close|Comma)")  # MLIR's own


def run_function(run: Run, function: Op, arguments: list[Any]) -> list[Any]:
    caller, before = (run.values, run.function, run.path), set(run.state.alive)
    run.values, run.function, run.path = {}, function, (*run.path, run.op)
    try:
        results = run_region(run, function.regions[0], arguments)
    finally:
        run.values, run.function, run.path = caller
    end_frame(run, before)
    return results


@handles("func.call")
def _call(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    callee = run.symbols.resolve(op.get("callee"), run.function)
    if not callee.regions[0]:
        return _external(run, op, callee, operands)
    results = run.attempt.summarize(run, op, callee, operands)
    return run_function(run, callee, operands) if results is None else results


def _external(run: Run, op: Op, callee: Op, operands: list[Any]) -> list[Any]:
    """It keeps to `bufferization.access`, and what it returns is storage of its own."""
    name = run.symbols.names[callee]
    original = run.attempt.source.ops.get(name)
    if (
        original is None
        or original.regions[0]
        or len(original.get("function_type").inputs) != len(operands)
    ):
        raise Undecided(f"@{name} has no body, and is not the tensor program's")
    types = original.get("function_type")
    is_printer = _PRINTERS.fullmatch(callee.get("sym_name")) and not types.results
    access = [
        argument_attribute(original, at, "bufferization.access") or "read-write"
        for at in range(len(operands))
    ]
    reads = [at for at, kind in enumerate(access) if "read" in kind]
    memrefs = [at for at, value in enumerate(op.operands) if isinstance(value.type, MemRefType)]
    written = [at for at in memrefs if "write" in access[at] and not is_printer]
    kept = [at for at in written if isinstance(types.inputs[at], MemRefType)]
    if any(isinstance(type_, MemRefType) for type_ in types.results) or len(types.results) != len(
        op.results
    ):
        raise Undecided(f"the prover does not know where the results of @{name} lie")
    is_pure = "llvm.readnone" in original.attributes and not memrefs
    results = unknown_op(
        run, op, ("call", name), operands, reads, written, kept=kept, is_pure=is_pure
    )
    for at, (value, result) in enumerate(zip(op.results, results, strict=True)):
        if isinstance(value.type, MemRefType):
            layout = layout_for(run, value.type, result.shape, (value, run.path))
            storage = run.allocate(value, result.shape, value.type.element, "foreign", layout)
            storage.map = str(value.type.layout)
            run.state.write(storage.whole, result)
            results[at] = Memref.of(storage.whole)
    return results
