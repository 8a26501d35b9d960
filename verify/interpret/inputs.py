"""Arguments and results as JSON, and as values of a function's types."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from insitu.ir import InputError, Location, Op, Type, VectorType
from insitu.verify.faults import Undecided
from insitu.verify.interpret.dialects.arith import bits_of, wrapped
from insitu.verify.interpret.values import (
    Array,
    Data,
    declared_shape,
    dtype_for,
    element_of,
    has_shape,
    spell,
)

VERSION = 1
_NOT_FINITE = ("nan", "inf", "-inf")  # JSON has no number for these


def encode_arguments(arguments: Sequence[Any], then: Sequence[Any] | None = None) -> str:
    document = {"version": VERSION, "args": [to_json(x) for x in arguments]}
    if then is not None:
        document["next_args"] = [to_json(x) for x in then]
    return json.dumps(document) + "\n"


def decode_arguments(text: str | bytes, name: str) -> list[Any]:
    """The list in `{"args": [...]}`. Raises InputError."""
    return decode_calls(text, name)[0]


def decode_calls(text: str | bytes, name: str) -> list[list[Any]]:
    """The arguments of a call, and those of a second one if there are any. Raises InputError."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        location = Location(name, error.lineno, error.colno)
        raise InputError(location, f"the file is not JSON: {error.msg}") from None
    except UnicodeDecodeError:
        raise InputError(Location(name), "the file is not UTF-8 text") from None
    except (RecursionError, ValueError):
        raise InputError(Location(name), "a list is too deep or a number too long") from None
    if not isinstance(document, dict) or not isinstance(document.get("args"), list):
        raise InputError(Location(name), 'expected {"args": [...]}, with one entry per argument')
    if document.get("version", VERSION) != VERSION:
        raise InputError(Location(name), f"insitu reads only version {VERSION} of this format")
    if not isinstance(document.get("next_args", []), list):
        raise InputError(Location(name), '"next_args" must be a list, with one entry per argument')
    return [document[key] for key in ("args", "next_args") if key in document]


def to_json(value: Any) -> Any:
    """Nested lists, with None for each masked element."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if not isinstance(value, np.ndarray | np.generic):
        return _number(value)
    if value.size == 0 and value.ndim > 1:
        return {"shape": list(value.shape)}
    if value.dtype.names:
        records: Any = value
        return to_json(records["lanes"])
    values = np.ma.getdata(value)
    if values.dtype.kind not in "biuc":  # with no more digits than the type needs
        digits = values if values.dtype.kind == "f" else values.astype(np.float32)
        values = digits.astype(str).astype(np.float64)
    return to_json(np.ma.array(values, mask=np.ma.getmask(value)).tolist())


def _number(value: Any) -> Any:
    if isinstance(value, complex):
        return [_number(value.real), _number(value.imag)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def masked(data: Data) -> np.ma.MaskedArray[Any, Any]:
    """A value with its undefined elements masked, and the lanes of vectors as dimensions."""
    values = np.asarray(data.values)
    lanes = values["lanes"] if values.dtype.names else values
    mask = np.reshape(data.mask, values.shape + (1,) * (lanes.ndim - values.ndim))
    return np.ma.array(lanes, mask=np.broadcast_to(mask, lanes.shape), copy=True)


def typed(
    function: Op,
    arguments: Sequence[Any],
    where: Location | None = None,
    *,
    positions: Sequence[int] | None = None,
) -> list[Data]:
    """The arguments as values of the function's types. Raises InputError or Undecided."""
    name, parameters = function.get("sym_name"), function.body.arguments
    positions = range(len(parameters)) if positions is None else positions
    if len(arguments) != len(positions):
        wanted = f"{len(positions)} argument{'s' * (len(positions) != 1)}"
        cause = f"the inputs for @{name} must list {wanted}, not {len(arguments)}"
        raise InputError(where or function.location, cause)
    values = []
    for position, argument in zip(positions, arguments, strict=True):
        parameter = parameters[position]
        try:
            values.append(Data(_array(argument, parameter.type)))
        except Undecided as stop:
            raise stop.at(parameter.location) from None
        except ValueError as error:
            cause = f"argument {position} of @{name} has type {parameter.type}, but {error}"
            raise InputError(where or parameter.location, cause) from None
    return values


def _array(given: Any, type_: Type) -> Array:
    dtype, element = dtype_for(type_), element_of(type_)
    if isinstance(given, np.ndarray) and given.dtype == dtype and dtype.kind not in "iu":
        values = given
    elif isinstance(given, dict):
        values = np.zeros(_empty_shape(given), dtype)
    elif isinstance(given, list) and not given:
        values = np.zeros([size or 0 for size in declared_shape(type_) or [0]], dtype)
        if values.size:
            raise ValueError("it is an empty list")
    elif isinstance(element, VectorType):
        is_record = isinstance(given, np.ndarray) and given.dtype.names
        lanes = _scalars(given["lanes"] if is_record else given, element.element)
        rank = lanes.ndim - len(element.shape)
        if lanes.shape[rank:] != element.shape:
            raise ValueError(f"its shape is {spell(lanes.shape)}")
        values = np.zeros(lanes.shape[:rank], dtype)
        values["lanes"] = lanes
    else:
        values = _scalars(given, element)
    if not has_shape(values.shape, type_):
        raise ValueError(f"its shape is {spell(values.shape)}")
    return values


def _empty_shape(given: dict[str, Any]) -> list[int]:
    shape = given.get("shape")
    if isinstance(shape, list) and 0 in shape and all(type(n) is int and n >= 0 for n in shape):
        return shape
    raise ValueError('an object must be like {"shape": [0, 3]}, and stand for no elements')


def _scalars(given: Any, type_: Type) -> Array:
    dtype = dtype_for(type_)
    if isinstance(given, np.ndarray) and given.dtype == dtype:
        return wrapped(given, type_) if dtype.kind in "iu" else given
    items = np.array(given, object)
    flat = [x.item() if isinstance(x, np.generic) else x for x in items.reshape(-1)]
    for item in flat:
        if isinstance(item, list | np.ndarray):
            raise ValueError("its rows differ in length")
        is_number = isinstance(item, int | float | (complex if dtype.kind == "c" else float))
        if not is_number and item not in _NOT_FINITE:
            raise ValueError(f"it holds {json.dumps(item, default=str)[:40]}, which is no number")
    if dtype.kind in "biu":
        return _integers(flat, type_).reshape(items.shape)
    try:
        wide = np.array([x if isinstance(x, complex) else float(x) for x in flat])
    except OverflowError:
        raise ValueError("it holds a number that is too large") from None
    wide = wide.reshape(items.shape)
    if dtype.kind == "c" and wide.dtype.kind != "c":
        if list(wide.shape[-1:]) != [2]:
            raise ValueError("a complex number is written [real, imaginary]")
        wide = wide.view(complex)[..., 0]
    with np.errstate(all="ignore"):
        return wide.astype(dtype)


def _integers(numbers: list[Any], type_: Type) -> Array:
    """A signless integer may be written as a signed or an unsigned number."""
    bits = bits_of(type_)
    for number in numbers:
        if isinstance(number, str) or not (-(2 ** (bits - 1)) <= number < 2**bits) or number % 1:
            raise ValueError(f"it holds {number}, which is not a value of {type_}")
    return wrapped(np.array([int(number) % 2**64 for number in numbers], np.uint64), type_)
