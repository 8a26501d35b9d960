"""Attributes that the prover does not model. Each must stand in both programs, on the same paths.

An op's handler lists those that it does model, so a new attribute or a new handler errs towards
`undecided`. An op that has no handler is an uninterpreted function of all its attributes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from insitu.ir import Op
from insitu.ir.dense import fingerprint
from insitu.verify.faults import Undecided
from insitu.verify.prove.run import MODELLED, Run
from insitu.verify.prove.tensors import WORLD
from insitu.verify.prove.terms import Term

ELEMENTWISE = ("arith", "math", "index", "complex")
STRUCTURAL = ("operandSegmentSizes", "resultSegmentSizes", "linalg.memoized_indexing_maps")

_OF_ELEMENTWISE = {
    "value",
    "predicate",
    "pred",
    "overflowFlags",
    "isExact",
    "fastmath",
    "roundingmode",
}
# A named op spells these out in its maps and its body, which are what the prover reads.
_OF_STRUCTURED = {
    *("indexing_maps", "iterator_types", "strides", "dilations", "dimensions", "permutation"),
    *("cast", "kind"),
}
_OF_TERMINATORS: dict[str, set[str]] = {
    "cf.switch": {"case_values", "case_operand_segments"},
    "tensor.parallel_insert_slice": {"static_offsets", "static_sizes", "static_strides"},
}
_TERMINATORS = {
    *("func.return", "cf.br", "cf.cond_br", "cf.switch", "memref.alloca_scope.return"),
    *("scf.condition", "scf.reduce", "scf.reduce.return", "scf.forall.in_parallel"),
    *("scf.yield", "affine.yield", "linalg.yield", "tensor.yield", "vector.yield"),
    *("shape.assuming_yield", "tensor.parallel_insert_slice"),
}
_RENAMED = ("tensor", "memref", "bufferization", "ml_program")  # their ops become one another


def match_attributes(run: Run, op: Op) -> None:
    operands = [run.values.get(value) for value in op.operands]
    name = op.name if op.name in MODELLED else run.attempt.extras.aliases.get(op.name, op.name)
    if name in MODELLED:
        _match_others(run, op, MODELLED[name], operands)
    elif op.indexing_maps is not None:
        _match_others(run, op, _OF_STRUCTURED, operands)
    elif op.dialect in ELEMENTWISE:
        _match_others(run, op, _OF_ELEMENTWISE, operands)
    for text in op.properties:  # flags that allow more, and so may be dropped
        match_mark(run, op, op.name, text, operands, may_go=True)


def match_terminator(run: Run, op: Op) -> None:
    if op.name not in _TERMINATORS:
        match_mark(run, op, op.name, "its name")
    _match_others(run, op, _OF_TERMINATORS.get(op.name, set()), ())


def _match_others(run: Run, op: Op, modelled: set[str] | None, operands: Sequence[Any]) -> None:
    """`modelled` is None where the handler answers for every attribute."""
    if modelled is None:
        return
    run.holders.add(op.name)
    for name in op.attributes:
        if name not in modelled and name not in STRUCTURAL:
            text = f"{name} = {fingerprint(op.attributes[name])}"
            holder = "" if op.dialect in _RENAMED else op.name
            match_mark(run, op, holder, text, () if op.dialect in ELEMENTWISE else operands)


def match_mark(
    run: Run, op: Op, holder: str, text: str, operands: Sequence[Any] = (), *, may_go: bool = False
) -> None:
    """`holder` names the op or the function. An op on scalars must have the same operands, too."""
    are_scalars = all(isinstance(x, Term) for x in operands)
    scalars = operands if are_scalars and holder and not op.regions else ()
    node = run.node(("mark", holder, text), WORLD, [run.part(x) for x in scalars])
    if not run.is_source:
        run.require(node.guard, f"the tensor program has {text} here too", op=op)
    elif not may_go:
        run.record.marks[node] = holder or op.name, op, text


def require_none_dropped(run: Run) -> None:
    """An attribute may go with its op, which shows in that no such op is left."""
    for node, (holder, op, text) in run.record.marks.items():
        if node not in run.record.matched and holder in run.holders:
            cause = f"the buffer program lacks {text}, whose meaning the prover does not know"
            raise Undecided(cause).at(op.location)
