"""The arith and index dialects, on scalars, vectors and tensors alike."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from insitu.ir import Attribute, MemRefType, Op, PlainType, TensorType, Type
from insitu.ir.dense import to_array, to_scalar
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.machine import Machine, handles
from insitu.verify.interpret.values import (
    Array,
    Data,
    choose,
    computed,
    dtype_for,
    element_of,
    keyword,
    require_same_shape,
    shape_for,
)

Operation = Callable[[Op, list[Data]], Data]
Reading = Callable[[Array, int], Array]  # an integer's bits as a signed or an unsigned number


@cache
def bits_of(type_: Type) -> int:
    text = str(element_of(type_))
    return 64 if text == "index" else int(text.lstrip("sui"))


def signed(values: Array, bits: int) -> Array:
    wide = values.astype(np.int64)
    return wide if bits == 64 else (wide << (64 - bits)) >> (64 - bits)


def unsigned(values: Array, bits: int) -> Array:
    return values.astype(np.uint64) & np.uint64(2**bits - 1)


def wrapped(values: Array, type_: Type) -> Array:
    """The low bits of integers, as values of this type."""
    dtype, bits = dtype_for(type_), bits_of(type_)
    if bits != 8 * dtype.itemsize:
        values = (signed if dtype.kind == "i" else unsigned)(values, bits)
    return values.astype(dtype)


def elementwise(name: str, operation: Operation) -> None:
    @handles(name, batched=True)
    def handler(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
        if isinstance(op.results[0].type, MemRefType):  # the casts allow it, and nothing lowers it
            raise Undecided(f"MLIR gives {name} no meaning on memrefs")
        if isinstance(op.results[0].type, TensorType):
            for operand in operands[1:]:
                require_same_shape(operands[0].shape, operand.shape)
        return [operation(op, operands)]


def plain(function: Callable[..., Any]) -> Operation:
    return lambda op, operands: computed(function(*(x.values for x in operands)), operands)


def on_integers(read: Reading, function: Callable[..., Any]) -> Operation:
    def operation(op: Op, operands: list[Data]) -> Data:
        bits = bits_of(op.operands[0].type)
        result = function(*(read(x.values, bits) for x in operands))
        return computed(wrapped(result, op.result.type), operands)

    return operation


def _modular(function: Callable[[Array, Array], Array]) -> Operation:
    """NumPy's integers wrap round as a machine's do, so its own widths need no widening."""
    widened = on_integers(signed, function)

    def operation(op: Op, operands: list[Data]) -> Data:
        left, right = operands
        if bits_of(op.results[0].type) != 8 * left.values.itemsize:
            return widened(op, operands)
        return computed(function(left.values, right.values), operands)

    return operation


def _dividing(read: Reading, function: Callable[[Array, Array], Array]) -> Operation:
    def operation(op: Op, operands: list[Data]) -> Data:
        dividend, divisor = operands
        if np.any((divisor.values == 0) & ~divisor.mask):
            raise Fault("division by zero")
        if read is signed:
            bits = bits_of(op.result.type)
            is_least = (signed(dividend.values, bits) == -(2 ** (bits - 1))) & ~dividend.mask
            if np.any(is_least & (signed(divisor.values, bits) == -1) & ~divisor.mask):
                raise Fault("division overflows: the least number is divided by -1")
        return on_integers(read, function)(op, operands)

    return operation


def _shifting(read: Reading, function: Callable[[Array, Array], Array]) -> Operation:
    def operation(op: Op, operands: list[Data]) -> Data:
        bits = bits_of(op.result.type)
        too_far = unsigned(operands[1].values, bits) >= bits
        shifted = on_integers(read, function)(op, operands)
        return computed(shifted.values, [shifted], too_far)

    return operation


def _flagged(operation: Operation, exactly: Callable[..., Any]) -> Operation:
    """Under `overflow<nsw>` or `overflow<nuw>`, a result that wraps round is poison."""

    def checked(op: Op, operands: list[Data]) -> Data:
        result, flags = operation(op, operands), op.get("overflowFlags", "")
        for flag, read in (("nsw", signed), ("nuw", unsigned)):
            if flag in flags:
                bits = bits_of(op.operands[0].type)
                wanted = exactly(*(np.asarray(read(x.values, bits), object) for x in operands))
                got = np.asarray(read(result.values, bits_of(op.result.type)), object)
                result = computed(result.values, [result], np.asarray(wanted != got, bool))
        return result

    return checked


def _to_integer(is_signed: bool) -> Operation:
    def operation(op: Op, operands: list[Data]) -> Data:
        bits, whole = bits_of(op.result.type), np.trunc(operands[0].values.astype(np.float64))
        low = -(2.0 ** (bits - 1)) if is_signed else 0.0
        fits = (whole >= low) & (whole < low + 2.0**bits)
        wide = np.where(fits, whole, 0).astype(np.int64 if is_signed else np.uint64)
        return computed(wrapped(wide, op.result.type), operands, ~fits)

    return operation


def _to_float(read: Reading | None) -> Operation:
    def operation(op: Op, operands: list[Data]) -> Data:
        if op.get("roundingmode", 0) != 0:
            raise Undecided("the interpreter rounds only to the nearest")
        values = operands[0].values
        values = read(values, bits_of(op.operands[0].type)) if read else values.astype(np.float64)
        return computed(values.astype(dtype_for(op.result.type)), operands)

    return operation


def bitcast(op: Op, operands: list[Data]) -> Data:
    return computed(np.asarray(operands[0].values).view(dtype_for(op.result.type)), operands)


_ORDERS = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le}
_ORDERS |= {"gt": operator.gt, "ge": operator.ge}
_INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_ORDERS = ("", "eq", "gt", "ge", "lt", "le", "ne")


def _compare_integers(op: Op, operands: list[Data]) -> Data:
    indexed = op.dialect == "index"
    name = keyword(op, "pred").split()[-1] if indexed else _INTEGER_PREDICATES[op.get("predicate")]
    read, bits = unsigned if name[0] == "u" else signed, bits_of(op.operands[0].type)
    return computed(_ORDERS[name[-2:]](*(read(x.values, bits) for x in operands)), operands)


def _compare_floats(op: Op, operands: list[Data]) -> Data:
    """The predicates are false, six ordered ones, ord, six unordered ones, uno and true."""
    left, right = (operand.values for operand in operands)
    unordered, predicate = np.isnan(left) | np.isnan(right), op.get("predicate")
    if predicate in (0, 15):
        result = np.full(unordered.shape, predicate == 15)
    elif predicate in (7, 14):
        result = unordered == (predicate == 14)
    else:
        holds = _ORDERS[_FLOAT_ORDERS[predicate % 7]](left, right)
        result = holds & ~unordered if predicate < 7 else holds | unordered
    return computed(result, operands)


def _extreme(pick: Callable[[Array, Array], Array], negative_zero: bool) -> Callable[..., Array]:
    """NumPy leaves open which of two zeros it picks."""
    return lambda a, b: np.where(a == b, np.where(np.signbit(a) == negative_zero, a, b), pick(a, b))


FLOAT_OPERATIONS: dict[str, Callable[..., Any]] = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "remf": np.fmod,
    "negf": np.negative,
    "maximumf": _extreme(np.maximum, False),
    "minimumf": _extreme(np.minimum, True),
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
}
_OPERATIONS: dict[str, Operation] = {
    "addi": _modular(np.add),
    "subi": _modular(np.subtract),
    "muli": _modular(np.multiply),
    "andi": _modular(np.bitwise_and),
    "ori": _modular(np.bitwise_or),
    "xori": _modular(np.bitwise_xor),
    "maxsi": on_integers(signed, np.maximum),
    "minsi": on_integers(signed, np.minimum),
    "maxui": on_integers(unsigned, np.maximum),
    "minui": on_integers(unsigned, np.minimum),
    "divsi": _dividing(signed, lambda a, b: (a - np.fmod(a, b)) // b),
    "divui": _dividing(unsigned, np.floor_divide),
    "remsi": _dividing(signed, np.fmod),
    "remui": _dividing(unsigned, np.remainder),
    "floordivsi": _dividing(signed, np.floor_divide),
    "ceildivsi": _dividing(signed, lambda a, b: a // b + (a % b != 0)),
    "ceildivui": _dividing(unsigned, lambda a, b: a // b + (a % b != 0)),
    "shli": _shifting(unsigned, np.left_shift),
    "shrsi": _shifting(signed, np.right_shift),
    "shrui": _shifting(unsigned, np.right_shift),
    **dict.fromkeys(("extsi", "trunci", "index_cast"), on_integers(signed, np.asarray)),
    **dict.fromkeys(("extui", "index_castui"), on_integers(unsigned, np.asarray)),
    **dict.fromkeys(("extf", "truncf"), _to_float(None)),
    "sitofp": _to_float(signed),
    "uitofp": _to_float(unsigned),
    "fptosi": _to_integer(True),
    "fptoui": _to_integer(False),
    "bitcast": bitcast,
    "cmpi": _compare_integers,
    "cmpf": _compare_floats,
    **{name: plain(function) for name, function in FLOAT_OPERATIONS.items()},
}
_WITHOUT_OVERFLOW: dict[str, Callable[..., Any]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "shli": lambda value, amount: value << amount % 64,  # a longer shift is poison anyway
    "trunci": lambda value: value,
}
_OPERATIONS |= {name: _flagged(_OPERATIONS[name], x) for name, x in _WITHOUT_OVERFLOW.items()}
for _name, _operation in _OPERATIONS.items():
    elementwise(f"arith.{_name}", _operation)
    if _name.endswith("i") and "fp" not in _name and _name not in ("extsi", "extui", "trunci"):
        elementwise(f"index.{_name[:-1].replace('index_', '')}", _operation)
elementwise("index.casts", _OPERATIONS["index_cast"])


@handles("arith.constant", "index.constant", "index.bool.constant", batched=True)
def _constant(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    if op not in machine.constants:
        machine.constants[op] = constant(op.attributes["value"], op.result.type)
    return [machine.constants[op]]


def constant(attribute: Attribute, type_: Type) -> Data:
    dtype = dtype_for(type_)
    if isinstance(type_, PlainType):
        return Data(to_scalar(attribute, dtype))
    shape_for(type_)
    values = to_array(attribute)
    if values is None:
        raise Undecided("the file does not hold this constant's elements")
    return Data(values)


@handles("arith.select", batched=True)
def _select(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    condition, chosen, other = operands
    if not isinstance(chosen, Data):
        return [chosen if condition.defined("the condition") else other]
    if condition.values.ndim == 0:
        result = chosen if condition.values else other
    else:
        if isinstance(op.result.type, TensorType):
            require_same_shape(condition.shape, chosen.shape)
            require_same_shape(condition.shape, other.shape)
        result = choose(condition.values, chosen, other)
    return [computed(result.values, [result, condition])]


@handles("arith.addui_extended", "arith.mulsi_extended", "arith.mului_extended", batched=True)
def _extended(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    read, bits = signed if "si_" in op.name else unsigned, bits_of(op.operands[0].type)
    left, right = (np.asarray(read(x.values, bits)).astype(object) for x in operands)
    exact = left + right if "add" in op.name else left * right
    halves = (np.asarray(half & (2**bits - 1), np.uint64) for half in (exact, exact >> bits))
    return [
        computed(wrapped(half, result.type), operands)
        for half, result in zip(halves, op.results, strict=True)
    ]
