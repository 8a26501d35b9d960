"""A tensor is a shape and a term for each index. What an op computes is an uninterpreted node."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import count

from insitu.ir import PlainType, TensorType, Type
from insitu.ir.types import MemRefType
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import Rewriting, first_of, ite
from insitu.verify.prove.layers import Box, Layer, box_of, clipped
from insitu.verify.prove.steps import Slice, Step, is_identity
from insitu.verify.prove.terms import (
    PLACEHOLDER,
    UNDEFINED,
    Expr,
    Index,
    Term,
    depth_bit,
    point,
    unknown,
)

WORLD = PlainType("!world")  # of a term that stands for effects, and for no number

_next_serial = count().__next__


class Tensor:
    """`at` means something only for indices within the shape."""

    __slots__ = ("_element", "_known", "_patch", "_whole", "shape")

    def __init__(self, shape: Index, element: Callable[[Index], Term]) -> None:
        self.shape, self._element, self._known = shape, element, dict[Index, Term]()
        self._patch: Patch | None = None  # the newest, if it is made of patches
        self._whole: tuple[Tensor, Slice] | None = None  # if it is a slice of such a tensor

    @staticmethod
    def of(shape: Index, patch: Patch) -> Tensor:
        tensor = Tensor(shape, lambda index: patch.element(index, clipped(box_of(shape), index)))
        tensor._patch = patch
        return tensor

    def at(self, index: Index) -> Term:
        found = self._known.get(index)
        if found is None:
            found = self._known[index] = self._element(index)
        return found

    def through(self, step: Step) -> Tensor:
        if is_identity(step, self.shape):
            return self
        if (patch := self._patch) is None or not isinstance(step, Slice):
            return Tensor(step.shape, lambda index: self.at(step.forward(index)))

        def element(index: Index) -> Term:
            box = step.cover(clipped(box_of(step.shape), index))
            return patch.element(step.forward(index), box)

        part = Tensor(step.shape, element)
        part._whole = self, step
        return part

    def updated(self, window: Slice, part: Tensor, lanes: Lanes | None = None) -> Tensor:
        if lanes is None and is_identity(window, self.shape):
            return Tensor(self.shape, part.at)

        def find(index: Index) -> tuple[Term, Index]:
            within, own = window.backward(index)
            return ite(within, lanes(own), 0) if lanes and within != 0 else within, own

        box = window.cover(box_of(window.shape))
        return Tensor.of(self.shape, Patch(self._patch or self, box, find, part))

    def restate(self, equal: Tensor) -> None:
        """From now on, give the terms of a tensor that has the same elements."""
        whole = self._whole
        self._element, self._known = equal._element, {}
        self._patch, self._whole = equal._patch, None
        if whole and whole[0]._patch and whole[1].is_injective == 1:
            whole[0].restate(whole[0].updated(whole[1], equal))


class Patch(Layer):
    """A part laid over older patches, or over a tensor. `find` is like `Slice.backward`."""

    __slots__ = ("_find", "_known", "_part")

    def __init__(
        self,
        before: Patch | Tensor | None,
        box: Box,
        find: Callable[[Index], tuple[Term, Index]],
        part: Tensor,
    ) -> None:
        super().__init__(before, box)
        self._find, self._part = find, part
        self._known: dict[tuple[Index, Box], Term] = {}

    def element(self, index: Index, box: Box) -> Term:
        """It means something only where the index lies in the box."""
        found: list[tuple[Term, Term]] = []
        first = layer = Layer.nearest(self, box)
        while isinstance(layer, Patch):
            known = layer._known.get((index, box))
            within, own = layer._find(index) if known is None else (1, index)
            if within != 0:
                found.append((within, layer._part.at(own) if known is None else known))
            layer = None if within == 1 else Layer.nearest(layer.before, box)
        if isinstance(layer, Tensor):
            found.append((1, layer.at(index)))
        element = first_of(found) if found else UNDEFINED
        if isinstance(first, Patch):
            first._known[index, box] = element
        return element


Lanes = Callable[[Index], Term]  # which elements of a window take part


def filled(shape: Index, element: Term = UNDEFINED) -> Tensor:
    return Tensor(shape, lambda index: element)


def element_type(type_: Type) -> Type:
    return type_.element if isinstance(type_, TensorType | MemRefType) else type_


@cache
def width_of(type_: Type) -> int | None:
    """The bits of an integer or an index."""
    if not isinstance(type_, PlainType):
        return None
    found = re.fullmatch(r"[su]?i([1-9]\d*)", type_.text.replace("index", "i64"))
    return int(found[1]) if found else None


def span_of(type_: Type) -> tuple[int, int]:
    """An `i1` is 0 or 1, and other integers are signed."""
    bits = width_of(type_) or 64
    return (0, 1) if bits == 1 else (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)


@dataclass(frozen=True, slots=True)
class Operation:
    """An uninterpreted function of scalars. A strict one is undefined if any argument is."""

    name: Hashable
    type: Type
    is_strict: bool = False
    mask: int = 0  # MAYBE_UNDEFINED if it may be poison even where its arguments are defined
    table: Tensor | None = field(default=None, compare=False)  # the small constant that it reads
    # For any constant that it reads, the element at an index: a number if the index is known.
    element: Callable[[Index], Term] | None = field(default=None, compare=False)

    @property
    def span(self) -> tuple[int, int]:
        return span_of(self.type)

    def __call__(self, *args: Term) -> Term:
        if self.is_strict and UNDEFINED in args:
            return UNDEFINED
        return unknown(self, args, self.span, self.mask)


Part = tuple[Index, Term]  # a shape, and the element at its `point`


@dataclass(eq=False, slots=True)
class Node:
    """A function of its parts, which `key` names. One without parts is an unknown array."""

    key: Hashable
    type: Type  # of its elements
    mask: int = 0
    parts: tuple[Part, ...] = ()
    depth: int = 0  # of the variables in its parts
    guard: Term = 0  # where the tensor program computes it
    after: int = 0  # the bits of the assertions that it has passed by then
    serial: int = field(default_factory=_next_serial)

    @property
    def span(self) -> tuple[int, int]:
        return span_of(self.type)

    def at(self, index: Index) -> Expr:
        return unknown(self, index, self.span, self.mask)

    def tensor(self, shape: Index) -> Tensor:
        return Tensor(shape, self.at)


POINTWISE = "pointwise"  # the key of a node that is its only part


def instance(part: Part, depth: int, index: Index) -> Term:
    """A part's element at another index."""
    variables = point(part[0], depth)
    if variables == index:
        return part[1]
    return substituted(part[1], dict(zip(variables, index, strict=True)), depth_bit(depth))


GIVEN = "given"  # heads what a body gets that is no element of an operand, such as the sum so far


def substituted(term: Term, values: Mapping[Term, Term], mask: int) -> Term:
    """A term with values for its variables, which must be all of it that depends on `mask`."""

    def replace(term: Expr, args: Index) -> Term:
        if term in values:
            return values[term]
        if isinstance(term.head, tuple) and term.head[0] == GIVEN:
            return term
        if not args or getattr(term.head, "mask", 0) & mask:
            raise Undecided("an element depends on its index through a loop or a nested op")
        return _applied(term, args)

    return Rewriting(mask, replace)(term)


def _applied(term: Expr, args: Index) -> Term:
    head = term.head
    if isinstance(head, Operation) and head.element:
        return head.element(args)
    return unknown(head, args, getattr(head, "span", (0, 0)), getattr(head, "mask", 0))


def in_another_trip(varying: int) -> Rewriting:
    """Gives a new name to each unknown that depends on `varying`."""

    def replace(term: Expr, args: Index) -> Term:
        if not args:
            return unknown(("other", term.head), (), (term.low, term.high))
        if getattr(term.head, "mask", 0) & varying:
            return unknown(("other", term.head), args, term.head.span)
        return _applied(term, args)

    return Rewriting(varying, replace)


@dataclass(frozen=True, slots=True)
class _InThatTrip:
    head: Hashable
    span: tuple[int, int]
    mask: int


def placeholders(rank: int) -> Index:
    """An index that `in_some_trip` fills in, and that no trip has a part in."""
    return tuple(unknown(("place", d), mask=PLACEHOLDER) for d in range(rank))


def in_some_trip(varying: int, index: Mapping[Term, Term], scope: int) -> Rewriting:
    """Turns each unknown that depends on `varying` into its value in a trip that an index picks."""

    def replace(term: Expr, args: Index) -> Term:
        if term in index:
            return index[term]
        if args and not getattr(term.head, "mask", 0) & varying:
            return _applied(term, args)
        span = term.head.span if args else (term.low, term.high)
        head = _InThatTrip((term.head, varying), span, scope)
        return unknown(head, (*args, *index.values(), 0), span, scope)

    return Rewriting(varying | PLACEHOLDER, replace)


def any_index(shape: Index, name: str = "any") -> Index:
    """Like `point`, with variables that no body binds and no rewriting touches."""
    return tuple(0 if size == 1 else unknown((name, d)) for d, size in enumerate(shape))
