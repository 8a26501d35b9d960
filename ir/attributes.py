"""Attributes, which stay in MLIR's hands until someone asks for their text or value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Any

from iree.compiler import ir as mlir

from insitu.ir.bindings import generic_ops, new_context
from insitu.ir.decode import decode_attribute, decode_type
from insitu.ir.types import I64, TensorType, Type

_UNDECODED = object()


class Attribute:
    """An immutable attribute, made from MLIR's spelling of it or by one of the constructors."""

    def __init__(self, source: Any, value: Any = _UNDECODED) -> None:
        if isinstance(source, str):
            self.text = source
        else:
            self.raw = source
        if value is not _UNDECODED:
            self.value = value

    @cached_property
    @generic_ops()
    def raw(self) -> Any:
        return mlir.Attribute.parse(self.text, _scratch_context())

    @cached_property
    def text(self) -> str:
        return str(self.raw)

    @cached_property
    @generic_ops()
    def value(self) -> Any:
        """A number, string, tuple, dict, Type or AffineMap; for other kinds, the text."""
        return decode_attribute(self.raw)

    @property
    def type(self) -> Type:
        return decode_type(self.raw.type)

    @cached_property
    @generic_ops()
    def elements(self) -> tuple[Attribute, ...]:
        """The members of an array attribute."""
        return tuple(map(Attribute, mlir.ArrayAttr(self.raw)))

    @property
    @generic_ops()
    def entries(self) -> dict[str, Attribute]:
        """The members of a dictionary attribute."""
        return {entry.name: Attribute(entry.attr) for entry in mlir.DictAttr(self.raw)}

    @property
    def splat(self) -> Attribute | None:
        """The one number in a dense attribute whose elements are all equal."""
        dense = self.raw.maybe_downcast()
        numeric = isinstance(dense, (mlir.DenseFPElementsAttr, mlir.DenseIntElementsAttr))
        return Attribute(dense.get_splat_value()) if numeric and dense.is_splat else None

    @property
    def is_elements(self) -> bool:
        """True for the attributes that hold a tensor's elements."""
        is_dense = isinstance(self.raw.maybe_downcast(), mlir.DenseElementsAttr)
        return is_dense or self.text.startswith(("dense_resource<", "sparse<"))

    def without_encoding(self) -> Attribute:
        """The same elements, under a tensor type that has no encoding.

        A resource keeps its own: its text would name a new resource, without the blob.
        """
        type_ = self.type
        if not isinstance(type_, TensorType) or type_.encoding is None:
            return self
        if self.text.startswith("dense_resource<"):
            return self
        elements = self.text[: self.text.rindex(" : tensor<")]
        return Attribute(f"{elements} : {TensorType(type_.shape, type_.element)}")

    def within(self, context: Any) -> Any:
        """MLIR's object for this attribute, without printing it where that can be avoided."""
        raw = vars(self).get("raw")
        if raw is not None and raw.context is context:
            return raw
        return mlir.Attribute.parse(self.text, context)

    def __repr__(self) -> str:
        return f"Attribute({self.text!r})"

    @staticmethod
    def integer(number: int, type_: Type = I64) -> Attribute:
        return Attribute(f"{number} : {type_}", number)

    @staticmethod
    def integers(numbers: Iterable[int], element: str = "i64") -> Attribute:
        numbers = tuple(numbers)
        listed = f": {', '.join(map(str, numbers))}" if numbers else ""
        return Attribute(f"array<{element}{listed}>", numbers)

    @staticmethod
    def string(text: str) -> Attribute:
        return Attribute(_quoted(text), text)

    @staticmethod
    def symbol(name: str) -> Attribute:
        return Attribute(f"@{_quoted(name)}", name)

    @staticmethod
    def of_type(type_: Type) -> Attribute:
        return Attribute(str(type_), type_)

    @staticmethod
    def array(members: Iterable[Attribute]) -> Attribute:
        return _Array(tuple(members))

    @staticmethod
    def dictionary(entries: Mapping[str, Attribute]) -> Attribute:
        return _Dictionary(dict(entries))


class _Array(Attribute):
    """Built from its members and not from its text, so that resources keep their blobs."""

    def __init__(self, members: tuple[Attribute, ...]) -> None:
        super().__init__(f"[{', '.join(member.text for member in members)}]")
        self.elements = members

    def within(self, context: Any) -> Any:
        return mlir.ArrayAttr.get([member.within(context) for member in self.elements], context)


class _Dictionary(Attribute):
    """Built from its entries, as an array is from its members."""

    def __init__(self, entries: dict[str, Attribute]) -> None:
        listed = (f"{_quoted(name)} = {entry.text}" for name, entry in entries.items())
        super().__init__(f"{{{', '.join(listed)}}}")
        self._entries = entries

    @property
    def entries(self) -> dict[str, Attribute]:
        return dict(self._entries)

    def within(self, context: Any) -> Any:
        entries = {name: entry.within(context) for name, entry in self._entries.items()}
        return mlir.DictAttr.get(entries, context)


UNIT = Attribute("unit", True)


@cache
def _scratch_context() -> Any:
    """For attributes that are made from text. A context takes far longer to make than they do."""
    return new_context()


def _quoted(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)
    return f'"{"".join(plain)}"'
