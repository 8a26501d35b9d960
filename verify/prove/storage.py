"""Storage, and views of it as chains of steps."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import TypeGuard

from insitu.ir import Op, Type
from insitu.ir.types import element_bytes
from insitu.verify.prove.choices import (
    below,
    both,
    equal,
)
from insitu.verify.prove.layers import Box, box_of
from insitu.verify.prove.steps import Reshape, Slice, Step, Strides, dense_strides, dot, is_identity
from insitu.verify.prove.tensors import Tensor
from insitu.verify.prove.terms import Index, Term, low, mask_of, product

_MOST_LINKS = 4  # in a chain, before fixed slices of fixed slices become one step

_next_serial = count(1).__next__


@dataclass(eq=False)
class Storage:
    """Its elements go by their indices in `shape`, wherever the layout puts them."""

    shape: Index
    offset: Term
    strides: Index
    element: Type
    owner: str  # heap, stack, caller, global, tensor, workspace or foreign
    origin: Op
    read_only: str | None = None  # what it is, if it may not be written
    initial: Tensor | None = None
    map: str | None = None  # its layout as its type spells it
    alignment: int = 1  # in bytes, if it is known to be more than its elements need
    name: Hashable = None  # of an argument or a global, which is the same in both programs
    # A `memref.view` is storage of its own, at these bytes of another.
    arena: Storage | None = None
    span: tuple[Term, Term] = (0, 0)
    sections: dict[Hashable, Storage] = field(default_factory=dict)
    serial: int = field(default_factory=_next_serial)

    @property
    def root(self) -> Storage:
        return self.arena or self

    def section(self, span: tuple[Term, Term], shape: Index, element: Type, op: Op) -> Storage:
        """Dense elements that start at these bytes of the root, and stay within them."""
        root, key = self.root, (span, shape, element)
        if key not in root.sections:
            fields = shape, 0, dense_strides(shape), element, root.owner, op
            root.sections[key] = Storage(*fields, arena=root, span=span)
        return root.sections[key]

    @cached_property
    def whole(self) -> View:
        mask = mask_of(*self.shape, *self.span)
        return View(self, None, None, self.shape, self.offset, self.strides, mask)

    @cached_property
    def base(self) -> View:
        """What `extract_strided_metadata` gives. It can be read only if the storage is dense."""
        is_dense = self.offset == 0 and self.strides == dense_strides(self.shape)
        flat = self.whole.through(Reshape.whole(self.shape, (product(self.shape),)), 0, (1,))
        return flat.through(Strides(0 if is_dense else -1, (), ()), 0, ())


@dataclass(eq=False, slots=True)
class View:
    """A chain of steps from a storage. Equal chains are one object."""

    storage: Storage
    parent: View | None
    step: Step | None
    shape: Index
    offset: Term
    strides: Index
    mask: int
    _children: dict[Step, View] = field(default_factory=dict)

    def through(self, step: Step, offset: Term, strides: Index) -> View:
        if is_identity(step, self.shape):
            return self
        if self.parent and isinstance(self.step, Reshape) and step == self.step.inverse:
            return self.parent
        outer = self.step
        if _is_fixed(step) and _is_fixed(outer) and len(list(self.chain())) > _MOST_LINKS:
            assert self.parent
            return self.parent.through(outer.then(step), offset, strides)
        if step not in self._children:
            mask = self.mask | mask_of(*step.terms)
            self._children[step] = View(self.storage, self, step, step.shape, offset, strides, mask)
        return self._children[step]

    def is_steady(self, mask: int) -> bool:
        return not self.mask & mask and not getattr(self.step, "may_stick_out", False)

    def parts(self, mask: int) -> Iterator[View]:
        """This view, and those that have been made of it and do not depend on `mask`."""
        if self.is_steady(mask):
            yield self
            for child in list(self._children.values()):
                yield from child.parts(mask)

    def shares_bytes(self, other: View) -> Term:
        """For views of different storage, which may be sections of one arena."""
        if self.storage.root is not other.storage.root:
            return 0
        (start, end), (other_start, other_end) = self.span, other.span
        return both(below(start, other_end), below(other_start, end))

    def has_same_bytes(self, index: Index, other: View, other_index: Index) -> Term:
        """For two sections of one arena: whether just this element lies where another's does."""
        width = element_bytes(self.storage.element)
        is_comparable = self.storage.arena and other.storage.arena
        if not is_comparable or element_bytes(other.storage.element) != width:
            return 0
        first, second = (
            view.storage.span[0] + (view.offset + dot(at, view.strides)) * width
            for view, at in ((self, index), (other, other_index))
        )
        return both(self.is_injective, equal(first, second))

    @property
    def span(self) -> tuple[Term, Term]:
        """The bytes of an arena that it lies within."""
        if self.storage.arena:
            return self.storage.span
        if all(low(stride) >= 0 for stride in self.strides):  # an arena's elements are bytes
            return self.offset, self.offset + dot([n - 1 for n in self.shape], self.strides) + 1
        return 0, product(self.storage.shape)

    def chain(self) -> Iterator[View]:
        """This view, and those that it is a view of."""
        view: View | None = self
        while view:
            yield view
            view = view.parent

    @property
    def is_injective(self) -> Term:
        return both(*(view.step.is_injective for view in self.chain() if view.step))

    def place_of(self, other: View, index: Index) -> Index:
        """Where an element lies in this view, if the other is a view of it."""
        while other is not self:
            assert other.step and other.parent
            index, other = other.step.forward(index), other.parent
        return index

    def cover(self, box: Box) -> Box:
        """Where a box of this view lies in its storage."""
        for view in self.chain():
            if view.parent:
                step = view.step
                box = step.cover(box) if isinstance(step, Slice) else box_of(view.parent.shape)
        return box

    def find(self, other: View, index: Index) -> tuple[Term, Index]:
        """Whether an element of another view of this storage is in this one, and where."""
        own = list(self.chain())
        common = next(view for view in other.chain() if view in own)
        index = common.place_of(other, index)
        condition: Term = 1
        for view in reversed(own[: own.index(common)]):
            assert view.step
            within, index = view.step.backward(index)
            if (condition := both(condition, within)) == 0:
                return 0, (0,) * len(self.shape)
        return condition, index


def _is_fixed(step: Step | None) -> TypeGuard[Slice]:
    if not isinstance(step, Slice) or step.may_stick_out:
        return False
    return all(isinstance(term, int) for term in step.terms)
