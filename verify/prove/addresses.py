"""What is known of addresses: how they are aligned, and which of them differ."""

from __future__ import annotations

from insitu.ir import Op, Type, Value, VectorType
from insitu.ir.types import element_bytes
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import both, equal, first_of, is_empty, ite, negated
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.run import Run
from insitu.verify.prove.storage import Storage
from insitu.verify.prove.terms import Term, mod, unknown

MALLOC_ALIGNMENT = 16
POINTER = "memref.extract_aligned_pointer_as_index"
_STRICTEST = 64  # no instruction needs more, whatever LLVM assumes of a wider vector
_SPAN_BITS = 50  # each allocation has a range of stand-ins for addresses to itself
_EQUALITIES = (0, 1)  # among the predicates of `arith.cmpi`
_ALLOCATE_NOTHING = (POINTER, "memref.extract_strided_metadata", "memref.cast", "memref.dealloc")


def natural_alignment(element: Type) -> int:
    """What a load of such an element assumes."""
    if isinstance(element, VectorType):
        row = VectorType(element.shape[-1:], element.element)
        return min(element_bytes(row), _STRICTEST)
    size = element_bytes(element) // (2 if str(element).startswith("complex") else 1)
    return min(size & -size, MALLOC_ALIGNMENT)


def address_of(storage: Storage) -> Term:
    """Good only for its remainders. The programs share the symbol of an argument or a global."""
    root = storage.root
    alignment = max(root.alignment, natural_alignment(root.element))
    return alignment * unknown(("address", root.name or root)) + storage.span[0]


def require_aligned(run: Run, memref: Memref, alignment: int, *, of_base: bool = False) -> None:
    """Of its first element, or with `of_base` of the pointer that its offset counts from."""
    for when, view in memref.under(run.state.guard):
        storage = view.storage
        if run.is_source and storage.owner == "tensor":
            address: Term = 0  # where a tensor lies is the bufferizer's choice
        else:
            address = address_of(storage)
        if not of_base:
            address = address + view.offset * element_bytes(storage.element)
        claim = f"the buffer is aligned to {alignment} bytes"
        some = both(when, negated(is_empty(view.shape)))
        run.expect(equal(mod(address, alignment), 0), claim, some)


def pointer_of(run: Run, op: Op, memref: Memref) -> Term:
    """A stand-in that is good only for `==` and `!=`, while nothing is allocated.

    Live allocations differ from all else. Arguments and globals may be parts of one allocation,
    and the address of one that was freed may have been given out again.
    """
    if run.is_source:
        raise Undecided("the tensor program looks at an address")
    if run.function not in run.compares_pointers:
        _require_only_compared(run.function)
        run.compares_pointers.add(run.function)
    found: list[tuple[Term, Term]] = []
    for when, view in run.options(memref):
        root = view.storage.root
        if root.owner in ("heap", "stack", "foreign"):
            dangling = unknown(("dangling", op, run.path), mask=run.scope)
            base = ite(run.state.alive.get(root, 0), root.serial << _SPAN_BITS, dangling)
        else:
            base = unknown(("pointer", root), (), (-(2**62), -(2**61)))
        found.append((when, base + view.storage.span[0]))
    return first_of(found)


def _require_only_compared(function: Op) -> None:
    ops = list(function.walk())
    pointers = {op.result for op in ops if op.name == POINTER}
    for block in (block for op in ops for region in op.regions for block in region):
        recent: set[Value] = set()  # taken since the last op that may allocate
        for op in block.ops:
            is_equality = op.name == "arith.cmpi" and op.get("predicate") in _EQUALITIES
            is_lawful = is_equality and recent.issuperset(op.operands)
            if not is_lawful and not pointers.isdisjoint(op.operands):
                cause = "the prover follows an address only into a test for equality with another"
                raise Undecided(cause).at(op.location)
            if op.name == POINTER:
                recent.add(op.result)
            elif op.dialect != "arith" and op.name not in _ALLOCATE_NOTHING:
                recent.clear()
