"""Calls. A callee's body runs in its caller's place, unless it has none or is recursive."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from insitu.ir import MemRefType, Op
from insitu.verify.faults import Undecided
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.memref import end_frame
from insitu.verify.prove.ops.opaque import unknown_op
from insitu.verify.prove.ops.signatures import FLAGGED, signature_of
from insitu.verify.prove.ops.views import layout_for
from insitu.verify.prove.promises import match_marks, require_kept
from insitu.verify.prove.regions import run_region
from insitu.verify.prove.run import Run, handles
from insitu.verify.symbols import argument_attribute

_PRINTERS = re.compile(r"print(Memref\w+|[FIU]\d+|BF16|Newline|Open|Close|Comma)")  # MLIR's own


def run_function(run: Run, function: Op, arguments: list[Any]) -> list[Any]:
    _match_marks(run, function, function)
    caller, before = (run.values, run.function, run.path), set(run.state.alive)
    run.values, run.function, run.path = {}, function, (*run.path, run.op)
    try:
        results = run_region(run, function.regions[0], arguments)
    finally:
        run.values, run.function, run.path = caller
    end_frame(run, before)
    return results


@handles("func.call", models=None)
def _call(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    callee = run.symbols.resolve(op.get("callee"), run.function)
    _match_marks(run, op, callee)
    first = len(run.notes.accesses)
    if not callee.regions[0]:
        results = _external(run, op, callee, operands)
    elif (summarized := run.attempt.summarize(run, op, callee, operands)) is not None:
        results = summarized
    else:
        results = run_function(run, callee, operands)
    for holder in (op, callee):
        require_kept(run, holder, operands, results, first)
    return results


def _match_marks(run: Run, op: Op, function: Op) -> None:
    name, originals = run.symbols.names[function], run.attempt.source.ops
    original = originals.get(name) or originals.get(name.removesuffix(FLAGGED), function)
    out_params: Sequence[int] = ()
    if "res_attrs" in op.attributes:
        out_params = signature_of(original, function, may_have_flags=True).out_params
    match_marks(run, op, function, original, out_params)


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
    signature_of(original, callee)
    _match_marks(run, callee, callee)
    types = original.get("function_type")
    is_printer = _PRINTERS.fullmatch(callee.get("sym_name")) and not types.results
    access = [
        argument_attribute(original, at, "bufferization.access") or "read-write"
        for at in range(len(operands))
    ]
    reads = [at for at, kind in enumerate(access) if "read" in kind]
    memrefs = [at for at, value in enumerate(op.operands) if isinstance(value.type, MemRefType)]
    written = [
        at
        for at in memrefs
        if "write" in access[at]
        and not is_printer
        and not argument_attribute(callee, at, "llvm.readonly")
    ]
    kept = [at for at in written if isinstance(types.inputs[at], MemRefType)]
    if any(isinstance(type_, MemRefType) for type_ in types.results) or len(types.results) != len(
        op.results
    ):
        raise Undecided(f"the prover does not know where the results of @{name} lie")
    lent = [at for at in memrefs if not isinstance(types.inputs[at], MemRefType)]
    is_pure = "llvm.readnone" in original.attributes and lent == memrefs
    results = unknown_op(
        run,
        op,
        ("call", name),
        operands,
        reads,
        written,
        kept=kept,
        is_pure=is_pure,
        is_foreign=not (is_pure or is_printer),
        lent=[operands[at] for at in lent],
    )
    for at, (value, result) in enumerate(zip(op.results, results, strict=True)):
        if isinstance(value.type, MemRefType):
            layout = layout_for(run, value.type, result.shape, (value, run.path))
            storage = run.allocate(value, result.shape, value.type.element, "foreign", layout)
            storage.map = str(value.type.layout)
            run.state.write(storage.whole, result)
            results[at] = Memref.of(storage.whole)
    return results
