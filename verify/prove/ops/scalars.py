"""Ops on scalars. What is not exact on integers is uninterpreted."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any

from insitu.ir import (
    INDEX,
    AffineMap,
    Op,
    Type,
    VectorType,
)
from insitu.ir.affine import AffineExpr, Binary, Dim, Symbol
from insitu.ir.decode import DYNAMIC
from insitu.ir.dense import fingerprint
from insitu.verify.prove.choices import (
    below,
    both,
    either,
    implies,
    is_defined,
    ite,
    restrict,
    truth,
)
from insitu.verify.prove.marks import ELEMENTWISE, STRUCTURAL
from insitu.verify.prove.ops.constants import folded
from insitu.verify.prove.ops.integers import can_divide, exact_result
from insitu.verify.prove.refinement import COMMUTATIVE
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.steps import delinearize
from insitu.verify.prove.tensors import WORLD, Operation, element_type, width_of
from insitu.verify.prove.terms import (
    MAYBE_UNDEFINED,
    UNDEFINED,
    Expr,
    Index,
    Term,
    div,
    mask_of,
    maximum,
    minimum,
    mod,
    order,
    wrap,
)

_DIVISIONS = re.compile(r"(arith|index)\.(floor|ceil)?(div|rem)[su]i?")
_FLAGS = ("fastmath", "isExact", "roundingmode", "overflowFlags")
_MAY_GIVE_POISON = re.compile(r"(arith|index)\.(fpto[su]i|sh[lr][su]?i?)")


def signature(op: Op) -> tuple[Hashable, ...]:
    """An op's name and attributes. A flag that is not set counts as absent."""
    texts = ((name, fingerprint(x)) for name, x in op.attributes.items() if name not in STRUCTURAL)
    return op.name, *sorted(pair for pair in texts if not _is_unset(*pair))


def _is_unset(name: str, text: str) -> bool:
    return name in _FLAGS and text.endswith("<none>")


def compute(run: Run, op: Op, operands: Sequence[Term]) -> list[Term]:
    """An op without effects, on scalars or vectors, or on one element of each of its tensors."""
    types = [element_type(value.type) for value in op.results]
    operands = [restrict(operand, run.state.guard) for operand in operands]
    _require_no_trap(run, op, operands)
    results = _computed(run, op, operands, types)
    if op.dialect not in ELEMENTWISE or isinstance(types[0], VectorType):
        return results
    return [strictly(x, operands[:1] if op.name == "arith.select" else operands) for x in results]


def _require_no_trap(run: Run, op: Op, operands: Sequence[Term]) -> None:
    """An op that may trap needs safe operands, or else a twin in the tensor program."""
    is_division = _DIVISIONS.fullmatch(op.name)
    if not (is_division or op.name == "math.ipowi" or op.dialect in ("affine", "shape", "ub")):
        return
    is_safe: Term = 0
    if is_division and (bits := width_of(element_type(op.result.type))):
        is_safe = can_divide(op, operands[0], operands[1], bits)
        if is_safe == 1:
            return
        if run.is_source:  # an undefined operand may be any number, and so need not trap
            run.expect(
                is_safe, "it does not divide by zero or overflow", both(*map(is_defined, operands))
            )
    types = tuple(element_type(value.type) for value in op.operands)
    node = run.node(("may trap", op.name, types), WORLD, [run.part(x) for x in operands])
    if not run.is_source:
        claim = "it does not divide by zero or overflow" if is_division else "it does not trap"
        run.require(either(is_safe, run.has_twin(node)), claim)


def strictly(result: Term, operands: Sequence[Term]) -> Term:
    """A result is undefined with its operands, even where they cancel, as in `x - x`."""
    if not mask_of(*operands) & MAYBE_UNDEFINED:
        return result
    defined = both(*map(is_defined, operands))
    return result if implies(is_defined(result), defined) == 1 else ite(defined, result, UNDEFINED)


def _computed(run: Run, op: Op, operands: list[Term], types: Sequence[Type]) -> list[Term]:
    is_elementwise = op.dialect in ELEMENTWISE
    if op.name == "arith.select" and width_of(element_type(op.operands[0].type)):
        return [UNDEFINED if operands[0] is UNDEFINED else ite(truth(operands[0]), *operands[1:])]
    if op.name == "arith.bitcast" and element_type(op.operands[0].type) == types[0]:
        return [operands[0]]
    is_strict = is_elementwise and op.name != "arith.select"
    if is_strict and UNDEFINED in operands:
        return [UNDEFINED] * len(types)
    bits = [width_of(element_type(value.type)) or 0 for value in (*op.operands, *op.results)]
    is_integer = op.dialect in ("arith", "index") and len(types) == 1 and operands and all(bits)
    flags = {x for x in _FLAGS if x in op.attributes and not _is_unset(x, op.attributes[x].text)}
    may_be_exact = is_integer and flags <= {"overflowFlags"}
    if may_be_exact and (exact := exact_result(op, operands, bits[0], bits[-1])) is not None:
        return [exact]
    if is_elementwise and not flags and (simpler := folded(op, operands, types)):
        return simpler
    if op.name in COMMUTATIVE:
        operands = sorted(operands, key=order)
    key = signature(op) if run.mask is None else (*signature(op), "masked")
    operands = operands if run.mask is None else [*operands, run.mask]
    sources = tuple(element_type(value.type) for value in op.operands)
    mask = MAYBE_UNDEFINED if is_strict and (flags or _MAY_GIVE_POISON.fullmatch(op.name)) else 0
    return [
        Operation((*key, *sources, *[at] * at), x, is_strict, mask)(*operands)
        for at, x in enumerate(types)
    ]


def applied(map_: AffineMap, inputs: Sequence[Term], run: Run | None = None) -> Index:
    """A map's results on 64-bit integers. With a run, its divisors have to be positive."""
    if (loops := map_.projection) is not None and UNDEFINED not in inputs:
        return tuple([wrap(inputs[d], 64) for d in loops])

    def value(expr: AffineExpr) -> Term:
        match expr:
            case Dim(position):
                return inputs[position]
            case Symbol(position):
                return inputs[map_.dims + position]
            case Binary("+" | "*" as name, left, right):
                return value(left) + value(right) if name == "+" else value(left) * value(right)
            case Binary(name, left, right):
                a, b = wrap(value(left), 64), wrap(value(right), 64)
                if run:
                    run.expect(below(0, run.control(b)), "its map divides by a positive number")
                if isinstance(b, Expr) and b.low <= 0:
                    return Operation(name, INDEX, True)(a, b)
                return (
                    mod(a, b) if name == "mod" else div(a, b) if name == "floordiv" else -div(-a, b)
                )
        return expr

    results = tuple([wrap(value(result), 64) for result in map_.results])
    return (UNDEFINED,) * len(results) if UNDEFINED in inputs else results


@handles("affine.apply", "affine.min", "affine.max", models="map")
def _affine(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    given = [restrict(x, run.state.guard) for x in operands]
    results = applied(op.get("map"), given, run)
    return [strictly(reduce(minimum if op.name == "affine.min" else maximum, results), given)]


@handles("affine.delinearize_index", models="static_basis")
def _delinearize(run: Run, op: Op, operands: list[Term]) -> Sequence[Term]:
    basis = mixed(run, op, "static_basis", iter(operands[1:]))
    run.expect(both(*(below(0, size) for size in basis)), "its basis is positive")
    return delinearize(operands[0], (1, *basis)[-len(op.results) :])


@handles("affine.linearize_index", models="static_basis")
def _linearize(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    rank, total = op.get("operandSegmentSizes")[0], operands[0]
    basis = mixed(run, op, "static_basis", iter(operands[rank:]))
    for digit, size in zip(operands[1:rank], basis[len(basis) - rank + 1 :], strict=True):
        total = total * size + digit
    return [wrap(total, 64)]


def mixed(run: Run, op: Op, name: str, dynamic: Any) -> Index:
    return tuple([run.control(next(dynamic)) if n == DYNAMIC else n for n in op.get(name)])


@handles("cf.assert", models="msg")
def _assert(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    holds = restrict(truth(run.control(operands[0])), run.state.guard)
    is_shared = holds != 1 and run.passes(op.get("msg"), ((), holds))
    if run.is_source or not is_shared:
        run.expect(holds, "the assertion holds")
    return []
