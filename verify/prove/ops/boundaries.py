"""Where tensors meet buffers: the bufferization dialect, globals and casts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from insitu.ir import MemRefType, Op, TensorType
from insitu.ir.types import is_static
from insitu.verify.destinations import destinations_of
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import either
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.constants import constant
from insitu.verify.prove.ops.scalars import compute
from insitu.verify.prove.ops.shapes import as_ranked, same_shape, shape_for
from insitu.verify.prove.ops.views import layout_for, viewed
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.steps import dense_strides
from insitu.verify.prove.storage import Storage
from insitu.verify.prove.tensors import Operation, Tensor, element_type, filled, width_of
from insitu.verify.prove.terms import UNDEFINED, unknown
from insitu.verify.symbols import is_mutable, may_change


@handles("bufferization.alloc_tensor", models="memory_space")
def _alloc_tensor(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    sizes, copies, _ = op.get("operandSegmentSizes")
    return [operands[sizes] if copies else filled(shape_for(run, op.result.type, operands[:sizes]))]


@handles("bufferization.dealloc_tensor")
def _dealloc_tensor(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    return []


@handles("bufferization.materialize_in_destination", models="restrict writable")
def _materialize(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    source, shape = operands[0], run.shape_of(operands[1])
    same_shape(run, run.shape_of(source), shape)
    result = Tensor(shape, source.at)
    if not op.results:
        run.write(operands[1], result)
        return []
    if run.is_source and op in run.record.shadows:
        run.write(Memref.of(run.record.shadows[op].whole), result)
    elif not run.is_source:
        run.record.shadows.clear()  # an op that is left on tensors has no buffer to write yet
    return [result]


@handles("bufferization.to_tensor", models="restrict writable")
def _to_tensor(run: Run, op: Op, operands: list[Memref]) -> list[Any]:
    if not run.is_source:
        return viewed(run, op, operands[0], lambda view: view)
    tensor = run.read(operands[0])
    step = as_ranked(run, tensor.shape, op.result.type)
    if "writable" in op.attributes and op.result in destinations_of(run.symbols):
        # Whether the updates of the tensor reach this buffer is up to the bufferizer.
        kept = (when for when, view in operands[0].options if view.storage.read_only)
        run.write(operands[0], filled(tensor.shape), unless=either(*kept))
    return [tensor.through(step) if step else tensor]


@handles("bufferization.to_buffer", models="read_only")
def _to_buffer(run: Run, op: Op, operands: list[Any]) -> list[Memref]:
    if not run.is_source:
        memref = replace(operands[0], is_read_only="read_only" in op.attributes)
        return viewed(run, op, memref, lambda view: view)
    tensor, type_ = run.read(operands[0]), op.result.type
    layout = layout_for(run, type_, tensor.shape, (op, run.path))
    storage = run.allocate(op, tensor.shape, element_type(type_), "tensor", layout)
    storage.map = str(getattr(type_, "layout", None))
    run.state.write(storage.whole, tensor)
    storage.read_only = "a read-only buffer" if "read_only" in op.attributes else None
    return viewed(run, op, Memref.of(storage.whole), lambda view: view)


def initial_value(symbol: Op) -> Tensor | None:
    """None if it is defined elsewhere."""
    value, type_ = (
        symbol.attributes.get("initial_value") or symbol.attributes.get("value"),
        symbol.get("type"),
    )
    shape = tuple(size or 0 for size in type_.shape)
    if value is None:
        return filled(shape) if symbol.dialect != "memref" and is_mutable(symbol) else None
    if not value.is_elements and value.text == "unit":
        return filled(shape)
    found = constant(value, type_) if value.is_elements else None
    return found if isinstance(found, Tensor) else None


def global_storage(run: Run, symbol: Op) -> Storage:
    """A mutable global may hold anything, the same in both programs, when a call begins."""
    if symbol not in run.globals:
        type_, name = symbol.get("type"), run.symbols.names[symbol]
        if not is_static(type_):
            raise Undecided(f"the shape of @{name} is not constant")
        shape, initial = tuple(type_.shape), None if is_mutable(symbol) else initial_value(symbol)
        if initial is None and name in run.attempt.source.globals:
            head = Operation(("global", name, run.record.name), type_.element)
            initial = Tensor(shape, lambda index: unknown(head, index, head.span))
        offset, strides = layout_for(run, type_, shape, name) or (0, dense_strides(shape))
        storage = run.globals[symbol] = Storage(
            shape, offset, strides, type_.element, "global", symbol
        )
        storage.initial, storage.map = initial, str(getattr(type_, "layout", None))
        storage.read_only = None if is_mutable(symbol) else "a constant"
        storage.name, storage.alignment = name, symbol.get("alignment", 1)
    return run.globals[symbol]


def exposed_globals(run: Run) -> dict[str, Memref]:
    """Those that unknown code may read and write: by their names, or by calling back."""
    shared, found = run.attempt.source.globals, {}
    for name, symbol in sorted(run.symbols.globals.items()):
        symbols = run.attempt.source if name in shared else run.symbols
        if may_change(symbols, name) and is_static(symbol.get("type")):
            found[name] = Memref.of(global_storage(run, symbol).whole)
    return found


def _named(run: Run, reference: Any) -> Memref:
    return Memref.of(global_storage(run, run.symbols.resolve(reference, run.function)).whole)


@handles("memref.get_global", models="name")
def _get_global(run: Run, op: Op, operands: list[Any]) -> list[Memref]:
    return [_named(run, op.get("name"))]


@handles("ml_program.global_load", "ml_program.global_load_const", models="global")
def _global_load(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    return [run.read(_named(run, op.get("global")))]


@handles("ml_program.global_store", models="global")
def _global_store(run: Run, op: Op, operands: list[Tensor]) -> list[Any]:
    target = _named(run, op.get("global"))
    same_shape(run, run.shape_of(operands[0]), run.shape_of(target))
    run.write(target, operands[0])
    return []


@handles("ub.poison", "llvm.mlir.poison", "llvm.mlir.undef", models="value")
def _poison(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    type_ = op.result.type
    if isinstance(type_, TensorType):
        return [filled(shape_for(run, type_, [0] * len(type_.shape or ())))]
    return [Memref(()) if isinstance(type_, MemRefType) else UNDEFINED]


@handles("builtin.unrealized_conversion_cast")
def _conversion_cast(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    types = [value.type for value in (*op.operands, *op.results)]
    if not any(isinstance(type_, TensorType | MemRefType) for type_ in types):
        is_same = (
            len(types) == 2 and width_of(types[0]) and width_of(types[0]) == width_of(types[1])
        )
        return operands if is_same else compute(run, op, operands)
    if len(operands) == len(op.results) == 1 and len(set(map(element_type, types))) == 1:
        if isinstance(operands[0], Memref) and (
            isinstance(types[1], MemRefType) or not run.is_source
        ):
            return viewed(run, op, operands[0], lambda view: view)
        if isinstance(types[0], TensorType) and isinstance(types[1], TensorType):
            as_ranked(run, run.shape_of(operands[0]), types[1])
            return operands
    raise Undecided("the prover cannot tell what this cast makes of its operands")
