"""Constants, and what MLIR's folders would make of an op on them."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from insitu.ir import (
    Attribute,
    Op,
    PlainType,
    Type,
    Value,
    VectorType,
)
from insitu.ir.dense import dtype_of, fingerprint, to_array, to_scalar
from insitu.verify.faults import Stop
from insitu.verify.interpret import dialects as _interpreted  # noqa: F401
from insitu.verify.interpret import machine
from insitu.verify.interpret.values import Data
from insitu.verify.prove.choices import all_equal, first_of
from insitu.verify.prove.ops.integers import fit
from insitu.verify.prove.refinement import COMMUTATIVE
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.tensors import Operation, Tensor, element_type, filled, width_of
from insitu.verify.prove.terms import (
    CACHES,
    UNDEFINED,
    Index,
    Term,
)

_MOST_LISTED = 64  # elements of a constant that a proof may go through one by one

_constants: dict[tuple[Attribute, Type], Term | Tensor] = {}
CACHES.append(_constants)


def number(value: Any, type_: Type) -> Term:
    """A constant. A float goes by its bits."""
    if bits := width_of(type_):
        return fit(int(value), bits)
    return Operation(("constant", np.asarray(value).astype(dtype_of(type_)).tobytes()), type_)()


def constant(attribute: Attribute, type_: Type) -> Term | Tensor:
    if (attribute, type_) not in _constants:  # a model's weights take long to read and to hash
        _constants[attribute, type_] = _read(attribute, type_)
    return _constants[attribute, type_]


def _read(attribute: Attribute, type_: Type) -> Term | Tensor:
    if isinstance(type_, PlainType):
        if 0 < (width_of(type_) or 0) <= 64 and isinstance(value := attribute.value, int):
            return number(value, type_)
        if width_of(type_) and (digits := attribute.text.partition(" ")[0]).lstrip("-").isdigit():
            return number(int(digits), type_)
        if (dtype := dtype_of(type_)) is not None and isinstance(attribute.value, float):
            return number(to_scalar(attribute, dtype), type_)
        return Operation(("constant", fingerprint(attribute)), type_)()
    element, splat = getattr(type_, "element", type_), attribute.splat
    only = constant(splat, element) if splat else None
    assert not isinstance(only, Tensor)
    if isinstance(type_, VectorType):
        if only is None:
            return Operation(("constant", fingerprint(attribute)), type_)()
        return Operation(("splat",), type_)(only)
    shape = tuple(size or 0 for size in getattr(attribute.type, "shape", ()))
    if only is not None:
        return filled(shape, only)
    array = to_array(attribute)
    data = fingerprint(attribute.without_encoding()).encode() if array is None else array.tobytes()

    def spelled_out(index: Index) -> Term:
        return first_of([(all_equal(index, place), at(place)) for place in np.ndindex(shape)])

    is_small = (
        array is not None and isinstance(element, PlainType) and 0 < array.size <= _MOST_LISTED
    )
    table = Tensor(shape, spelled_out) if is_small else None

    def at(index: Index) -> Term:
        if array is not None and isinstance(element, PlainType):
            known = [
                i for i, n in zip(index, shape, strict=True) if isinstance(i, int) and 0 <= i < n
            ]
            if len(known) == len(index):
                return number(array[tuple(known)], element)
        return lookup(*index)

    name = "elements", shape, hashlib.sha256(data).digest()
    lookup = Operation(name, element, table=table, element=at)
    return Tensor(shape, at)


@handles("arith.constant", "index.constant", "index.bool.constant", models="value")
def _constant(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    return [constant(op.attributes["value"], op.result.type)]


def _value_of(term: Term, type_: Type) -> Any:
    if isinstance(term, int):
        return np.asarray(term).astype(dtype_of(type_))
    name: Any = getattr(term.head, "name", ())
    if name[:1] == ("constant",) and isinstance(name[1], bytes):
        return np.frombuffer(name[1], dtype_of(type_))[0]
    return None


def folded(op: Op, operands: Sequence[Term], types: Sequence[Type]) -> list[Term] | None:
    """What is left of an op on constants, or on a neutral element, where that is beyond doubt."""
    sources = [element_type(value.type) for value in op.operands]
    if not all(map(_is_foldable, (*sources, *types))):
        return None
    values = [_value_of(*pair) for pair in zip(operands, sources, strict=True)]
    if operands and all(value is not None for value in values):
        return _evaluated(op, values, sources, types)
    neutral = _NEUTRAL.get(op.name)
    for at in (1, 0) if op.name in COMMUTATIVE else (1,):
        if neutral is not None and operands[at] == number(neutral, types[0]):
            return [operands[1 - at]]
    if op.name in _IDEMPOTENT and operands[0] == operands[1]:
        return [operands[0]]
    return None


def _is_foldable(type_: Type) -> bool:
    """NumPy rounds other floats twice, and some of them lack an infinity or a negative zero."""
    return 0 < (width_of(type_) or 0) <= 64 or str(type_) in ("f16", "f32", "f64")


def _evaluated(
    op: Op, values: Sequence[Any], sources: Sequence[Type], types: Sequence[Type]
) -> list[Term] | None:
    has_floats = not all(map(width_of, (*sources, *types)))
    if op.name not in machine.BATCHED or (has_floats and op.name not in _EXACT_ON_FLOATS):
        return None
    scalar = replace(op, operands=tuple(map(Value, sources)), results=tuple(map(Value, types)))
    try:
        with np.errstate(all="ignore"):
            data = [Data(np.asarray(value)) for value in values]
            results = machine.HANDLERS[op.name](None, scalar, data)  # type: ignore[arg-type]
    except Stop:
        return None
    if op.name != "arith.bitcast" and any(np.isnan(x.values) for x in results):
        return None  # its payload is the machine's choice
    pairs = zip(results, types, strict=True)
    return [UNDEFINED if x.mask.any() else number(x.values, type_) for x, type_ in pairs]


# IEEE 754 fixes their every bit. What `math.exp` gives depends on the library.
_EXACT_ON_FLOATS = {
    *("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.remf", "arith.negf"),
    *("arith.maximumf", "arith.minimumf", "arith.cmpf", "arith.extf", "arith.truncf"),
    *("arith.sitofp", "arith.uitofp", "arith.fptosi", "arith.fptoui", "arith.bitcast"),
    *("math.absf", "math.ceil", "math.floor", "math.trunc", "math.round", "math.roundeven"),
    *("math.sqrt", "math.copysign"),
}
_NEUTRAL = {"arith.addf": -0.0, "arith.subf": 0.0, "arith.mulf": 1.0, "arith.divf": 1.0}
_NEUTRAL |= {"arith.maximumf": -np.inf, "arith.minimumf": np.inf, "arith.ori": 0, "arith.xori": 0}
_IDEMPOTENT = {
    f"arith.{name}" for name in ["maximumf", "minimumf", "maxnumf", "minnumf", "andi", "ori"]
}
