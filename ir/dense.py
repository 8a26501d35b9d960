"""Constants as NumPy arrays."""

from __future__ import annotations

import hashlib
import math
import re
from functools import cache
from typing import Any

import numpy as np
from iree.compiler import ir as mlir
from numpy.typing import NDArray

from insitu.ir.attributes import Attribute
from insitu.ir.bindings import generic_ops
from insitu.ir.types import PlainType, TensorType, Type, VectorType, element_bytes

MAX_RANK = 60  # NumPy's is 64, and an op may need a few more dimensions as it works

_NAMED = {"i1": "bool", "index": "int64", "f16": "float16", "f32": "float32", "f64": "float64"}
_NAMED |= {"complex<f32>": "complex64", "complex<f64>": "complex128"}
_NUMBER = re.compile(r"0x[0-9A-Fa-f]+|true|false|-?[\d.]+(?:[eE][-+]?\d+)?")
_BLOB = re.compile(r'"0x([0-9A-Fa-f]*)"')
_ALIGNMENT_BYTES = 4  # a resource's blob starts with its alignment


@cache
def dtype_of(element: Type) -> np.dtype[Any] | None:
    """NumPy's type for an element, if it has one. A vector is a record with one field, `lanes`."""
    if isinstance(element, VectorType):
        lane = dtype_of(element.element)
        if lane is None or element.scalable or len(element.shape) > MAX_RANK:
            return None
        size = max(element_bytes(element), lane.itemsize * math.prod(element.shape))
        return np.dtype({"names": ["lanes"], "formats": [(lane, element.shape)], "itemsize": size})
    text = str(element)
    if text in _NAMED:
        return np.dtype(_NAMED[text])
    if re.fullmatch(r"[su]?i\d+", text) and element_bytes(element) <= 8:
        return np.dtype(f"{'u' if text[0] == 'u' else 'i'}{element_bytes(element)}")
    name = "bfloat16" if text == "bf16" else re.sub(r"^f(\d)E", r"float\1_e", text).lower()
    if not name.startswith(("bfloat", "float")):
        return None
    import ml_dtypes  # which takes long to load

    return np.dtype(getattr(ml_dtypes, name)) if name in dir(ml_dtypes) else None


@generic_ops()
def to_array(attribute: Attribute) -> NDArray[Any] | None:
    """The elements of a dense, sparse or resource attribute. None if they cannot be had."""
    type_ = attribute.type
    if not isinstance(type_, TensorType | VectorType) or (dtype := dtype_of(type_.element)) is None:
        return None
    shape = tuple(size or 0 for size in type_.shape or ())
    if len(shape) > MAX_RANK:
        return None
    if math.prod(shape) == 0:
        return np.zeros(shape, dtype)
    if dtype.kind == "b" and (only := attribute.splat):  # the bindings read past its one byte
        return np.full(shape, only.value, dtype)
    raw = attribute.raw.maybe_downcast()
    if isinstance(raw, mlir.DenseFPElementsAttr | mlir.DenseIntElementsAttr):
        try:
            return np.array(raw).view(dtype).reshape(shape)
        except TypeError:  # the bindings share only the commonest element types
            pass
    kind, _, body = attribute.text.rpartition("> : ")[0].partition("<")
    if kind == "dense" and dtype.kind in "iu" and (blob := _BLOB.search(body)):
        flat = _integers(bytes.fromhex(blob[1]), type_.element, dtype)
    elif kind == "dense":
        flat = _numbers(body, dtype)
    elif kind == "sparse":
        return _sparse(body, shape, dtype)
    elif kind == "dense_resource" and (blob := _BLOB.search(_with_resources(raw))):
        flat = np.frombuffer(bytes.fromhex(blob[1])[_ALIGNMENT_BYTES:], dtype)
    else:
        return None
    if flat.size == 1:
        return np.full(shape, flat[0], dtype)
    return flat.reshape(shape) if flat.size == math.prod(shape) else None


def to_scalar(attribute: Attribute, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A number, exact to the bit. Python's floats would lose the payload of a NaN."""
    word = attribute.text.partition(" ")[0]
    if word.startswith("0x") and dtype.kind not in "biu":
        return np.asarray(_number(word, dtype))
    return np.asarray(attribute.value).astype(dtype)


@generic_ops()
def fingerprint(attribute: Attribute) -> str:
    """Equal just for equal attributes. A resource's name alone says nothing of its bytes."""
    if "dense_resource<" not in attribute.text:
        return attribute.text
    digest = hashlib.sha256(_with_resources(attribute.raw).encode()).hexdigest()
    return f"{attribute.text} with SHA-256 {digest}"


@generic_ops()
def with_signless_elements(attribute: Attribute) -> Attribute:
    """The same bits, where the elements were signed or unsigned integers."""
    type_ = attribute.type
    if not isinstance(type_, TensorType) or not re.fullmatch(r"[su]i\d+", str(type_.element)):
        return attribute
    signless = TensorType(type_.shape, PlainType(str(type_.element)[1:]))
    array = to_array(attribute)
    if array is None or str(signless.element) != f"i{8 * array.itemsize}":
        return Attribute(f"{attribute.text.rpartition(' : ')[0]} : {signless}")
    return Attribute(mlir.DenseElementsAttr.get(array, context=attribute.raw.context))


def _numbers(text: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The numbers that MLIR printed, in order and whatever their brackets."""
    if blob := _BLOB.search(text):
        data = np.frombuffer(bytes.fromhex(blob[1]), np.uint8)
        return (np.unpackbits(data, bitorder="little") if dtype.kind == "b" else data).view(dtype)
    part = np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
    return np.array([_number(word, part) for word in _NUMBER.findall(text)], part).view(dtype)


def _integers(data: bytes, element: Type, dtype: np.dtype[Any]) -> NDArray[Any]:
    """MLIR gives an integer the fewest bytes that hold it, and leaves its sign unextended."""
    bits = int(str(element).replace("index", "64").lstrip("sui"))
    narrow = np.frombuffer(data, np.uint8).reshape(-1, (bits + 7) // 8)
    wide = np.pad(narrow, [(0, 0), (0, dtype.itemsize - narrow.shape[1])]).view(dtype).reshape(-1)
    spare = 8 * dtype.itemsize - bits
    return np.asarray((wide << spare) >> spare)


def _number(word: str, dtype: np.dtype[Any]) -> Any:
    if word.startswith("0x"):  # the bits of a float
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)[()]
    if dtype.kind == "b":
        return word == "true"
    return int(word) if dtype.kind in "iu" else float(word)


def _sparse(body: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.zeros(shape, dtype)
    if body:
        end = body.index("]]") + 2 if body.startswith("[") else body.index(",")
        places = _numbers(body[:end], np.dtype(np.int64))
        if places.size == 1:  # one number stands for every coordinate
            places = places.repeat(len(shape))
        places = places.reshape(-1, len(shape))
        array[tuple(places.T)] = _numbers(body[end:], dtype)[: len(places)]
    return array


def _with_resources(raw: Any) -> str:
    """MLIR gives a resource's bytes only by printing an op that refers to it."""
    location = mlir.Location.unknown(raw.context)
    holder = mlir.Operation.create("insitu.holder", attributes={"a": raw}, loc=location, ip=False)
    return str(holder.get_asm())
