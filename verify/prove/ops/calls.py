"""Calls. A callee's body runs in its caller's place, unless it has none or has a summary."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from insitu.ir import MemRefType, Op, Value
from insitu.verify.faults import Undecided
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.memref import frame
from insitu.verify.prove.ops.opaque import require_apart, unknown_op
from insitu.verify.prove.ops.shapes import same_shape
from insitu.verify.prove.ops.signatures import FLAGGED, signature_of
from insitu.verify.prove.ops.views import layout_for
from insitu.verify.prove.promises import match_marks, require_kept
from insitu.verify.prove.regions import run_region
from insitu.verify.prove.run import Run, handles
from insitu.verify.symbols import argument_attribute

_PRINTERS = re.compile(r"print(Memref\w+|[FIU]\d+|BF16|Newline|Open|Close|Comma)")  # MLIR's own


def run_function(run: Run, function: Op, arguments: list[Any]) -> list[Any]:
    _match_marks(run, function, function)
    caller = run.values, run.function, run.path
    run.values, run.function, run.path = {}, function, run.attempt.path(run.path, run.op)
    try:
        with frame(run):
            return run_region(run, function.regions[0], arguments)
    finally:
        run.values, run.function, run.path = caller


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
    """It fills its out-parameters whole, and does not read what they held."""
    name = run.symbols.names[callee]
    original = run.attempt.source.ops.get(name)
    if original is None or original.regions[0]:
        raise Undecided(f"@{name} has no body, and is not the tensor program's")
    signature = signature_of(original, callee)
    if signature.workspaces:
        raise Undecided(f"the prover does not know what @{name} does with its workspace")
    _match_marks(run, callee, callee)
    given, outputs = operands[: signature.count], operands[signature.count :]
    # The call as it would be without out-parameters. What goes into those is a tensor here.
    stand_ins = [Value(original.get("function_type").results[at]) for at in signature.out_params]
    values = signature.results([*op.operands[: signature.count], *stand_ins], op.results)
    plain = replace(op, operands=op.operands[: signature.count], results=tuple(values))
    results = _unknown_call(run, plain, callee, original, given, outputs)
    for at, position in enumerate(signature.out_params, signature.count):
        others = [x for other, x in enumerate(operands) if other != at and isinstance(x, Memref)]
        require_apart(run, operands[at], others)
        same_shape(run, run.shape_of(operands[at]), results[position].shape)
        run.write(operands[at], results[position])
    return [x for at, x in enumerate(results) if at not in signature.out_params]


def _unknown_call(
    run: Run, op: Op, callee: Op, original: Op, operands: list[Any], outputs: list[Memref]
) -> list[Any]:
    """It keeps to `bufferization.access`, and what it returns is storage of its own."""
    name = run.symbols.names[callee]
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
        lent=[*(operands[at] for at in lent), *outputs],
    )
    for at, (value, result) in enumerate(zip(op.results, results, strict=True)):
        if isinstance(value.type, MemRefType):
            layout = layout_for(run, value.type, result.shape, (value, run.path))
            storage = run.allocate(value, result.shape, value.type.element, "foreign", layout)
            storage.map = str(value.type.layout)
            run.state.write(storage.whole, result)
            results[at] = Memref.of(storage.whole)
    return results
