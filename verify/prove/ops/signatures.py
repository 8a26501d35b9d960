"""The arguments of a function in both programs, and how their results correspond."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from insitu.ir import AffineMap, Attribute, MemRefType, Op, TensorType, Type, Value
from insitu.ir.types import is_static
from insitu.verify.convention import Signature, signature_between
from insitu.verify.faults import Undecided
from insitu.verify.interpret.values import declared_shape
from insitu.verify.prove.choices import equal
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.shapes import UNRANKED
from insitu.verify.prove.ops.views import layout_for
from insitu.verify.prove.run import Run, Val
from insitu.verify.prove.storage import Storage
from insitu.verify.prove.tensors import Operation, Tensor, element_type
from insitu.verify.prove.terms import MAX_SIZE, Index, Term, unknown
from insitu.verify.symbols import argument_attribute

FLAGGED = "_flagged"  # ends the name of a function that returns ownership flags after its results


def size_symbol(name: str, position: int, dimension: int) -> Term:
    return unknown(("size", name, position, dimension), (), (0, MAX_SIZE))


def argument(name: str, position: int, type_: Type, same: Mapping[Term, Term]) -> Term | Tensor:
    """`same` has what some of its sizes, or it as a number, are known to equal."""
    head = Operation(("argument", name, position), element_type(type_))
    if not isinstance(type_, TensorType | MemRefType):
        return same.get(head(), head())
    if type_.shape is None:
        shape: Index = (unknown((UNRANKED, name, position), (), (0, MAX_SIZE)),)
    else:
        shape = tuple(
            size_symbol(name, position, d) if n is None else n for d, n in enumerate(type_.shape)
        )
    return Tensor(tuple(same.get(size, size) for size in shape), lambda index: head(*index))


def passed(
    run: Run, parameter: Value, name: tuple[str, int], value: Term | Tensor, owner: str
) -> Val:
    """An argument as the function gets it. It goes by its function's name and its position."""
    type_ = parameter.type
    if not isinstance(value, Tensor) or (run.is_source and isinstance(type_, TensorType)):
        return value
    if isinstance(type_, TensorType):  # it has the layout in which the function first asks for it
        asking = (op for op in run.function.walk() if op.name == "bufferization.to_buffer")
        type_ = next((op.result.type for op in asking if op.operands[0] is parameter), type_)
    declared = declared_shape(type_)
    for size, claimed in zip(value.shape, declared or (), strict=False):
        run.require(1 if claimed is None else equal(size, claimed), f"the argument is a {type_}")
    layout = layout_for(run, type_, value.shape, name)
    if declared is None and owner != "caller":
        layout = (
            unknown((name, "offset")),
            tuple(unknown((name, d)) for d in range(len(value.shape))),
        )
    storage = run.allocate(parameter, value.shape, element_type(type_), owner, layout)
    storage.initial, storage.map, storage.name = value, str(getattr(type_, "layout", None)), name
    storage.alignment = (
        argument_attribute(run.attempt.source.ops[name[0]], name[1], "llvm.align") or 1
    )
    return Memref.of(storage.whole)


def workspace(run: Run, position: int) -> Memref:
    """Its contents are undefined, and the caller aligns it as the buffer program asks."""
    parameter = run.function.body.arguments[position]
    type_ = parameter.type
    if not isinstance(type_, MemRefType) or not is_static(type_) or type_.layout:
        raise Undecided("the prover knows only dense workspaces of constant size")
    shape = tuple(size or 0 for size in type_.shape or ())
    storage = run.allocate(parameter, shape, type_.element, "workspace")
    storage.alignment = argument_attribute(run.function, position, "llvm.align") or 1
    return Memref.of(storage.whole)


def storage_of(value: Val) -> Storage:
    assert isinstance(value, Memref)
    return value.options[0][1].storage


def signature_of(source: Op, target: Op, *, may_have_flags: bool = False) -> Signature:
    """Ownership flags may follow the results of a private function."""
    new, signature = target.get("function_type"), signature_between(source, target)
    inputs, results = signature.expected_types(source, target)
    returned = new.results[: len(results)] if may_have_flags else new.results
    corresponds = _correspond(inputs, new.inputs) and _correspond(results, returned)
    if source.name != target.name or not corresponds or not _keeps_layouts(source, new.inputs):
        cause = f"the signature of @{source.get('sym_name')} no longer matches: {new}"
        raise Undecided(cause).at(target.location)
    return signature


def _correspond(old: Sequence[Type], new: Sequence[Type]) -> bool:
    return len(old) == len(new) and all(map(_may_become, old, new))


def _may_become(old: Type, new: Type) -> bool:
    """A tensor may get any layout, and lose what is known of its sizes. Other types stay."""
    if not (isinstance(old, TensorType) and isinstance(new, MemRefType)):
        return old == new
    if old.shape is None or new.shape is None:
        return old.element == new.element and old.shape == new.shape
    sizes = zip(old.shape, new.shape, strict=False)
    agree = all(None in (a, b) or a == b for a, b in sizes)
    return old.element == new.element and len(old.shape) == len(new.shape) and agree


def _keeps_layouts(source: Op, inputs: Sequence[Type]) -> bool:
    """False if an argument lacks the layout that `bufferization.buffer_layout` asks for."""
    for at, (old, new) in enumerate(zip(source.get("function_type").inputs, inputs, strict=False)):
        wanted = argument_attribute(source, at, "bufferization.buffer_layout")
        if wanted and isinstance(old, TensorType) and isinstance(new, MemRefType):
            if new.layout is None:
                is_kept = isinstance(wanted, AffineMap) and wanted.projection == tuple(
                    range(wanted.dims)
                )
            else:
                is_kept = wanted == Attribute(str(new.layout)).value
            if not is_kept:
                return False
    return True
