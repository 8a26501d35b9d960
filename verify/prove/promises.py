"""The attributes of a function or a call, of its arguments and of its results.

To be equal on both sides is not enough for these: `llvm.readnone` is true of a function on tensors,
and false once it takes memrefs. Such a promise may be dropped. If it stays, it has to be proved.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from insitu.ir import Attribute, MemRefType, Op, TensorType, Type
from insitu.ir.dense import fingerprint
from insitu.ir.workspace import MAX_SHAPE, MAX_VALUE, RESULT, WORKSPACE
from insitu.verify.convention import added_arguments
from insitu.verify.faults import Undecided
from insitu.verify.prove.addresses import require_aligned
from insitu.verify.prove.choices import negated
from insitu.verify.prove.marks import match_mark
from insitu.verify.prove.memory import Access, Memref
from insitu.verify.prove.run import Run
from insitu.verify.prove.tensors import any_index

_STRUCTURAL = ("sym_name", "sym_visibility", "function_type", "callee", "arg_attrs", "res_attrs")
# These speak to a bufferizer. The proof reads them in the tensor program alone.
_FOR_BUFFERIZERS = {
    *("bufferization.writable", "bufferization.access", "bufferization.buffer_layout"),
    *("bufferize.result", "jax.buffer_donor", "tf.aliasing_output", "iree.abi.output"),
    *(WORKSPACE, RESULT, MAX_SHAPE, MAX_VALUE),
}
_FOR_OPTIMIZERS = ("no_inline", "noinline", "optnone")  # these only forbid optimizations
# LLVM's promises about memory, without their `llvm.`
_PROMISES = {
    *("readnone", "readonly", "writeonly", "memory", "memory_effects", "argmemonly", "nofree"),
    *("inaccessiblememonly", "inaccessiblemem_or_argmemonly", "speculatable"),
    *("nocapture", "returned", "noalias", "align"),
}
_TRUE_OF_ANY_BUFFER = ("llvm.noundef", "llvm.nonnull", "llvm.align")
_PROVED_OF_ARGUMENTS = ("llvm.readonly", "llvm.noalias")


@dataclass(frozen=True, slots=True)
class Mark:
    place: str  # function, argument or result
    position: int
    name: str
    value: Attribute


def marks_of(op: Op) -> Iterator[Mark]:
    for name, value in op.attributes.items():
        if name == "passthrough" and isinstance(value.value, tuple):
            for entry in value.elements:  # a name, or a name with a value
                key = (
                    entry.value[0]
                    if isinstance(entry.value, tuple) and entry.value
                    else entry.value
                )
                yield Mark("function", 0, str(key), entry)
        elif name not in _STRUCTURAL:
            yield Mark("function", 0, name, value)
    for place, listed in (("argument", "arg_attrs"), ("result", "res_attrs")):
        for at, row in enumerate(op.attributes[listed].elements if listed in op.attributes else ()):
            yield from (Mark(place, at, name, value) for name, value in row.entries.items())


def match_marks(run: Run, op: Op, function: Op, original: Op, out_params: Sequence[int]) -> None:
    """`op` is a function or a call of it, and `original` is that function on tensors."""
    old, new = original.get("function_type"), function.get("function_type")
    kind = "" if op is function else "a call of "
    holder = f"{kind}@{original.get('sym_name')}"
    run.holders.add(f"{kind}@{function.get('sym_name')}")
    returned = [at for at in range(len(old.results) + len(new.results)) if at not in out_params]
    _, workspaces = added_arguments(function)
    for mark in marks_of(op):
        if mark.name in _FOR_BUFFERIZERS or mark.name in _FOR_OPTIMIZERS:
            continue
        if mark.name == "llvm.align" and mark.place == "argument" and mark.position in workspaces:
            continue  # a demand on the caller, which `require_kept` proves of each call
        at = returned[mark.position] if mark.place == "result" else mark.position
        types: Sequence[Type] = {
            "function": (*old.inputs, *old.results),
            "argument": old.inputs[at : at + 1],
            "result": old.results[at : at + 1],
        }[mark.place]
        was_tensor = any(isinstance(type_, TensorType) for type_ in types)
        has_buffers = any(isinstance(x, MemRefType) for x in (*new.inputs, *new.results))
        where = "" if mark.place == "function" else f" on {mark.place} {at}"
        if was_tensor and has_buffers and not run.is_source and _may_be_false(mark):
            cause = f"cannot prove that {mark.name}{where} still holds of buffers"
            raise Undecided(cause).at(op.location)
        may_be_passed = mark.place == "result" and was_tensor
        text = f"{mark.name} = {fingerprint(mark.value)}{where}"
        match_mark(run, op, holder, text, may_go=_is_promise(mark) or may_be_passed)


def _is_promise(mark: Mark) -> bool:
    return mark.name.removeprefix("llvm.") in _PROMISES


def _may_be_false(mark: Mark) -> bool:
    """False also for what `require_kept` proves."""
    if mark.place == "function":
        return _is_promise(mark)
    if mark.place == "argument" and mark.name in _PROVED_OF_ARGUMENTS:
        return False
    return mark.name.startswith("llvm.") and mark.name not in _TRUE_OF_ANY_BUFFER


def require_kept(
    run: Run, op: Op, arguments: Sequence[Any], results: Sequence[Any], first: int
) -> None:
    """What a function or a call promises of its buffers. `first` is the call's first access."""
    for mark in marks_of(op):
        values = {"argument": arguments, "result": results}.get(mark.place, ())
        memref = values[mark.position] if mark.position < len(values) else None
        if not isinstance(memref, Memref):
            continue
        if mark.name == "llvm.align":
            require_aligned(run, memref, mark.value.value, of_base=True)
        elif mark.name == "llvm.readonly" and not run.is_source:
            claim = f"argument {mark.position}, which is marked llvm.readonly, is not written"
            _require_unwritten(run, memref, run.notes.accesses[first:], claim)
        elif mark.name == "llvm.noalias" and mark.place == "argument" and not run.is_source:
            _require_no_alias(run, mark.position, arguments, run.notes.accesses[first:])


def _require_unwritten(run: Run, memref: Memref, accesses: Sequence[Access], claim: str) -> None:
    for when, view in memref.options:
        index = any_index(view.shape)
        is_inside = Access(view, when, False, run.op).reaches(index)
        for write in accesses:
            if write.writes and write.view.storage.root is view.storage.root:
                run.require(negated(write.covers(view, index)), claim, is_inside, op=write.op)


def _require_no_alias(
    run: Run, position: int, arguments: Sequence[Any], accesses: Sequence[Access]
) -> None:
    """If the call can reach the argument's storage in another way, it may not write it."""
    others = [x for at, x in enumerate(arguments) if at != position and isinstance(x, Memref)]
    views = [view for memref in others for _, view in memref.options]
    for when, view in arguments[position].options:
        is_shared = any(x.storage is view.storage or x.shares_bytes(view) != 0 for x in views)
        if is_shared or view.storage.root.owner == "global":
            claim = f"argument {position}, which is marked llvm.noalias, has no alias"
            _require_unwritten(run, Memref(((when, view),)), accesses, claim)
