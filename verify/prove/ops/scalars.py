"""Constants and ops on scalars. What is not exact on integers is uninterpreted."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from insitu.ir import (
    INDEX,
    AffineMap,
    Attribute,
    Op,
    PlainType,
    Type,
    Value,
    VectorType,
)
from insitu.ir.affine import AffineExpr, Binary, Dim, Symbol
from insitu.ir.decode import DYNAMIC
from insitu.ir.dense import dtype_of, to_array
from insitu.verify.faults import Stop
from insitu.verify.interpret import dialects as _interpreted  # noqa: F401
from insitu.verify.interpret import machine
from insitu.verify.interpret.values import Data
from insitu.verify.prove.choices import (
    below,
    both,
    implies,
    is_defined,
    ite,
    restrict,
    truth,
)
from insitu.verify.prove.ops.integers import exact_result, fit
from insitu.verify.prove.refinement import COMMUTATIVE
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.steps import delinearize
from insitu.verify.prove.tensors import Operation, Tensor, element_type, filled, width_of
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

ELEMENTWISE = ("arith", "math", "index", "complex")
_IGNORED = ("operandSegmentSizes", "resultSegmentSizes", "linalg.memoized_indexing_maps")


def signature(op: Op) -> tuple[Hashable, ...]:
    """An op's name and attributes. A flag that is not set counts as absent."""
    texts = ((name, x.text) for name, x in op.attributes.items() if name not in _IGNORED)
    return op.name, *sorted(pair for pair in texts if not pair[1].endswith("<none>"))


def number(value: Any, type_: Type) -> Term:
    """A constant. A float goes by its bits."""
    if bits := width_of(type_):
        return fit(int(value), bits)
    return Operation(("constant", np.asarray(value).astype(dtype_of(type_)).tobytes()), type_)()


def constant(attribute: Attribute, type_: Type) -> Term | Tensor:
    if isinstance(type_, PlainType):
        if 0 < (width_of(type_) or 0) <= 64 and isinstance(value := attribute.value, int):
            return number(value, type_)
        if width_of(type_) and (digits := attribute.text.partition(" ")[0]).lstrip("-").isdigit():
            return number(int(digits), type_)
        if dtype_of(type_) is not None and isinstance(attribute.value, float):
            with np.errstate(all="ignore"):
                return number(attribute.value, type_)
        return Operation(("constant", attribute.text), type_)()
    element, splat = getattr(type_, "element", type_), attribute.splat
    only = constant(splat, element) if splat else None
    assert not isinstance(only, Tensor)
    if isinstance(type_, VectorType):
        if only is None:
            return Operation(("constant", attribute.text), type_)()
        return Operation(("splat",), type_)(only)
    shape = tuple(size or 0 for size in getattr(attribute.type, "shape", ()))
    if only is not None:
        return filled(shape, only)
    array = to_array(attribute)
    data = attribute.without_encoding().text.encode() if array is None else array.tobytes()
    lookup = Operation(("elements", shape, hashlib.sha256(data).digest()), element)

    def at(index: Index) -> Term:
        if array is not None and isinstance(element, PlainType):
            known = [
                i for i, n in zip(index, shape, strict=True) if isinstance(i, int) and 0 <= i < n
            ]
            if len(known) == len(index):
                return number(array[tuple(known)], element)
        return lookup(*index)

    return Tensor(shape, at)


@handles("arith.constant", "index.constant", "index.bool.constant")
def _constant(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    return [constant(op.attributes["value"], op.result.type)]


def compute(run: Run, op: Op, operands: Sequence[Term]) -> list[Term]:
    """An op without effects, on scalars or vectors, or on one element of each of its tensors."""
    types = [element_type(value.type) for value in op.results]
    operands = [restrict(operand, run.state.guard) for operand in operands]
    results = _computed(run, op, operands, types)
    if op.dialect not in ELEMENTWISE or isinstance(types[0], VectorType):
        return results
    return [strictly(x, operands[:1] if op.name == "arith.select" else operands) for x in results]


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
    if is_integer and (exact := exact_result(run, op, operands, bits[0], bits[-1])) is not None:
        return [exact]
    if is_elementwise and (folded := _folded(op, operands, types)):
        return folded
    if op.name in COMMUTATIVE:
        operands = sorted(operands, key=order)
    key = signature(op) if run.mask is None else (*signature(op), "masked")
    operands = operands if run.mask is None else [*operands, run.mask]
    sources = tuple(element_type(value.type) for value in op.operands[:1] if op.dialect != "vector")
    return [
        Operation((*key, *sources, *[at] * at), x, is_strict)(*operands)
        for at, x in enumerate(types)
    ]


def _value_of(term: Term, type_: Type) -> Any:
    if isinstance(term, int):
        return np.asarray(term).astype(dtype_of(type_))
    name: Any = getattr(term.head, "name", ())
    if name[:1] == ("constant",) and isinstance(name[1], bytes):
        return np.frombuffer(name[1], dtype_of(type_))[0]
    return None


def _folded(op: Op, operands: Sequence[Term], types: Sequence[Type]) -> list[Term] | None:
    """What MLIR's folders would leave of an op on constants, or on a neutral element."""
    sources = [element_type(value.type) for value in op.operands]
    if not all(isinstance(x, PlainType) and dtype_of(x) is not None for x in (*sources, *types)):
        return None
    values = [_value_of(*pair) for pair in zip(operands, sources, strict=True)]
    if operands and all(value is not None for value in values) and op.name in machine.BATCHED:
        scalar = replace(op, operands=tuple(map(Value, sources)), results=tuple(map(Value, types)))
        try:
            with np.errstate(all="ignore"):
                data = [Data(np.asarray(value)) for value in values]
                results = machine.HANDLERS[op.name](None, scalar, data)  # type: ignore[arg-type]
        except Stop:
            return None
        pairs = zip(results, types, strict=True)
        return [UNDEFINED if x.mask.any() else number(x.values, type_) for x, type_ in pairs]
    neutral = _NEUTRAL.get(op.name)
    for at in (1, 0) if op.name in COMMUTATIVE else (1,):
        if neutral is not None and operands[at] == number(neutral, types[0]):
            return [operands[1 - at]]
    if op.name in _IDEMPOTENT and operands[0] == operands[1]:
        return [operands[0]]
    return None


_NEUTRAL = {"arith.addf": -0.0, "arith.subf": 0.0, "arith.mulf": 1.0, "arith.divf": 1.0}
_NEUTRAL |= {"arith.maximumf": -np.inf, "arith.minimumf": np.inf, "arith.ori": 0, "arith.xori": 0}
_IDEMPOTENT = {
    f"arith.{name}" for name in ["maximumf", "minimumf", "maxnumf", "minnumf", "andi", "ori"]
}


def applied(map_: AffineMap, inputs: Sequence[Term]) -> Index:
    """A map's results on 64-bit integers."""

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
                if isinstance(b, Expr) and b.low <= 0:
                    return Operation(name, INDEX, True)(a, b)
                return (
                    mod(a, b) if name == "mod" else div(a, b) if name == "floordiv" else -div(-a, b)
                )
        return expr

    if UNDEFINED in inputs:
        return (UNDEFINED,) * len(map_.results)
    return tuple([wrap(value(result), 64) for result in map_.results])


@handles("affine.apply", "affine.min", "affine.max")
def _affine(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    given = [restrict(x, run.state.guard) for x in operands]
    results = applied(op.get("map"), given)
    return [strictly(reduce(minimum if op.name == "affine.min" else maximum, results), given)]


@handles("affine.delinearize_index")
def _delinearize(run: Run, op: Op, operands: list[Term]) -> Sequence[Term]:
    basis = mixed(run, op, "static_basis", iter(operands[1:]))
    run.expect(both(*(below(0, size) for size in basis)), "its basis is positive")
    return delinearize(operands[0], (1, *basis)[-len(op.results) :])


@handles("affine.linearize_index")
def _linearize(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    rank, total = op.get("operandSegmentSizes")[0], operands[0]
    basis = mixed(run, op, "static_basis", iter(operands[rank:]))
    for digit, size in zip(operands[1:rank], basis[len(basis) - rank + 1 :], strict=True):
        total = total * size + digit
    return [wrap(total, 64)]


def mixed(run: Run, op: Op, name: str, dynamic: Any) -> Index:
    return tuple([run.control(next(dynamic)) if n == DYNAMIC else n for n in op.get(name)])


@handles("cf.assert")
def _assert(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    run.expect(truth(run.control(operands[0])), "the assertion holds")
    return []
