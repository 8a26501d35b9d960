"""The memref dialect, but for its views."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from insitu.ir import MemRefType, Op
from insitu.verify.faults import Undecided
from insitu.verify.interpret.buffers import declared_layout
from insitu.verify.prove.addresses import (
    MALLOC_ALIGNMENT,
    POINTER,
    natural_alignment,
    pointer_of,
    require_aligned,
)
from insitu.verify.prove.choices import (
    at_most,
    both,
    cases,
    either,
    equal,
    implies,
    is_empty,
    negated,
    restrict,
    truth,
)
from insitu.verify.prove.flow import selected
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.linalg import copy
from insitu.verify.prove.ops.scalars import applied
from insitu.verify.prove.ops.shapes import (
    element_in,
    shape_for,
)
from insitu.verify.prove.ops.views import at_window, layout_for
from insitu.verify.prove.regions import run_region
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.steps import Slice, Strides
from insitu.verify.prove.storage import Storage
from insitu.verify.prove.tensors import filled, width_of
from insitu.verify.prove.terms import MAYBE_UNDEFINED, Expr, Index, Term, unknown


def allocated(run: Run, op: Op, shape: Index, owner: str) -> Memref:
    type_ = op.result.type
    assert isinstance(type_, MemRefType)
    layout = layout_for(run, type_, shape, (op, run.path))
    storage = run.allocate(op, shape, type_.element, owner, layout)
    storage.map, needed = str(type_.layout), natural_alignment(type_.element)
    storage.alignment = max(
        op.get("alignment") or needed, MALLOC_ALIGNMENT if owner == "heap" else 1
    )
    if not run.is_source:
        run.require(int(storage.alignment >= needed), "it is aligned as its elements need")
    if layout and declared_layout(type_):
        strides = Strides(layout[0], shape, layout[1])
        has_room = both(strides.is_injective, at_most(0, strides.lowest))
        claim = "the new buffer's layout gives each element a place of its own"
        run.expect(has_room, claim, negated(is_empty(shape)))
    return Memref.of(storage.whole)


@handles("memref.alloc", "memref.alloca", models="alignment")
def _alloc(run: Run, op: Op, operands: list[Any]) -> list[Memref]:
    if op.get("operandSegmentSizes", (0, 0))[1]:
        raise Undecided("the prover cannot allocate a layout that has symbols")
    owner = "stack" if op.name == "memref.alloca" else "heap"
    return [allocated(run, op, shape_for(run, op.result.type, operands), owner)]


@contextmanager
def frame(run: Run) -> Iterator[None]:
    """What is allocated on the stack within this is gone after it."""
    first = len(run.stack)
    yield
    for storage in run.stack[first:]:
        if storage in run.state.alive:
            run.state.alive[storage] = 0
    del run.stack[first:]


@handles("memref.alloca_scope")
def _alloca_scope(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    with frame(run):
        return run_region(run, op.regions[0])


def free(run: Run, storage: Storage, when: Term) -> None:
    alive = run.state.alive.get(storage, 0)
    may_free = storage.owner in ("heap", "caller") or (run.is_source and storage.owner != "global")
    run.expect(int(may_free or storage.owner == "foreign"), "what it frees is on the heap", when)
    run.expect(alive, "the buffer has not been freed", when)
    if storage in run.state.alive:
        run.state.alive[storage] = both(alive, negated(when))


@handles("memref.dealloc")
def _dealloc(run: Run, op: Op, operands: list[Memref]) -> list[Any]:
    for when, view in run.options(operands[0]):
        free(run, view.storage.root, when)
    return []


@handles("bufferization.dealloc")
def _dealloc_unless_retained(run: Run, op: Op, operands: list[Any]) -> list[Term]:
    count, owned = op.get("operandSegmentSizes")[0], dict[Storage, Term]()
    for memref, flag in zip(operands[:count], operands[count : 2 * count], strict=True):
        for when, view in run.options(memref):
            root = view.storage.root
            owned[root] = either(owned.get(root, 0), both(when, truth(run.control(flag))))
    retained = [
        [(c, view.storage.root) for c, view in run.options(x)] for x in operands[2 * count :]
    ]
    for root, when in owned.items():
        is_kept = either(*(c for options in retained for c, other in options if other is root))
        free(run, root, both(when, negated(is_kept)))
    return [either(*(both(c, owned.get(root, 0)) for c, root in options)) for options in retained]


@handles("bufferization.clone")
def _clone(run: Run, op: Op, operands: list[Memref]) -> list[Memref]:
    clone = allocated(run, op, run.shape_of(operands[0]), "heap")
    run.write(clone, run.read(operands[0]))
    return [clone]


@handles("memref.copy")
def _copy(run: Run, op: Op, operands: list[Memref]) -> list[Any]:
    copy(run, *operands)
    return []


def _element(run: Run, op: Op, memref: Memref, indices: Sequence[Term]) -> Memref:
    indices = applied(op.get("map"), indices, run) if op.dialect == "affine" else indices
    element = at_window(run, memref, Slice.element(element_in(run, run.shape_of(memref), indices)))
    if alignment := op.get("alignment"):
        require_aligned(run, element, alignment)
    return element


@handles("memref.load", "affine.load", models="map alignment nontemporal")
def _load(run: Run, op: Op, operands: list[Any]) -> list[Term | Memref]:
    element = _element(run, op, operands[0], operands[1:])
    if isinstance(op.result.type, MemRefType):
        return [_stored_memref(restrict(run.read(element).at(()), run.state.guard))]
    if width_of(op.result.type) and not run.depth:
        _use_hints(run, element)
    return [run.read(element).at(())]


@dataclass(frozen=True, slots=True, eq=False)
class _Stored:
    """Names a memref in memory. The programs share no such name, so none may reach other code."""

    memref: Memref


def _stored_memref(element: Term) -> Any:
    found = None
    for leaf, when in cases(element).items():
        if not isinstance(leaf, Expr) or not isinstance(leaf.head, _Stored):
            raise Undecided("the prover cannot tell which memref was stored here")
        found = leaf.head.memref if found is None else selected(when, leaf.head.memref, found)
    return found


def _use_hints(run: Run, element: Memref) -> None:
    """An integer may go into an index or a condition, where only an equality is of use."""
    state = run.state
    hints = (hint for each in state.hints.values() for hint in each if not hint.is_older)
    for node, when, tensor, held, _ in hints:
        for also, view in element.options:
            if view.storage is held.storage and not node.mask & MAYBE_UNDEFINED:
                within, own = held.find(view, ())
                if (case := both(when, also, within)) != 0:
                    state.guard = both(
                        state.guard, implies(case, equal(node.at(own), tensor.at(own)))
                    )


@handles("memref.store", "affine.store", models="map alignment nontemporal")
def _store(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    value = operands[0]
    if isinstance(value, Memref):
        value = unknown(_Stored(value), mask=run.scope)
    run.write(_element(run, op, operands[1], operands[2:]), filled((), value))
    return []


@handles(POINTER)
def _pointer(run: Run, op: Op, operands: list[Memref]) -> list[Term]:
    return [pointer_of(run, op, operands[0])]
