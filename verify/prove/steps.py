"""The ways in which one array's elements are found in another. Tensors and views share them.

`forward` takes an index of the part to the index in the whole. `backward` says whether an element
of the whole is in the part, and where. It is exact only where the step `is_injective`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from insitu.verify.prove.choices import at_most, both, either, equal, inside, ite, negated, truth
from insitu.verify.prove.layers import Box
from insitu.verify.prove.terms import Index, Term, div, high, linear, low, minimum, mod, unknown


def dense_strides(shape: Sequence[Term]) -> Index:
    strides: list[Term] = []
    stride: Term = 1
    for size in reversed(shape):
        strides.append(stride)
        stride = stride * size
    return tuple(reversed(strides))


def dot(index: Sequence[Term], strides: Sequence[Term]) -> Term:
    return linear((at * stride, 1) for at, stride in zip(index, strides, strict=True))


def delinearize(position: Term, shape: Sequence[Term]) -> Index:
    digits = []
    for size in reversed(shape[1:]):
        digits.append(mod(position, size))
        position = div(position, size)
    return (position, *reversed(digits)) if shape else ()


@dataclass(frozen=True, slots=True)
class Slice:
    offsets: Index
    sizes: Index
    strides: Index
    kept: tuple[int, ...]  # the dimensions that the part has, in its order. Others have size 1
    may_stick_out: bool = False  # a vector's window, whose lanes are checked one by one

    @staticmethod
    def box(offsets: Index, sizes: Index) -> Slice:
        return Slice(offsets, sizes, (1,) * len(sizes), tuple(range(len(sizes))))

    @staticmethod
    def element(index: Index) -> Slice:
        return Slice(index, (1,) * len(index), (1,) * len(index), ())

    @property
    def shape(self) -> Index:
        return tuple([self.sizes[d] for d in self.kept])

    @property
    def terms(self) -> Index:
        return *self.offsets, *self.sizes, *self.strides

    @property
    def is_injective(self) -> Term:
        pairs = zip(self.sizes, self.strides, strict=True)
        return both(*(either(at_most(n, 1), negated(equal(s, 0))) for n, s in pairs if s != 1))

    def forward(self, index: Index) -> Index:
        found = list(self.offsets)
        for d, at in zip(self.kept, index, strict=True):
            found[d] = found[d] + at * self.strides[d]
        return tuple(found)

    def cover(self, box: Box) -> Box:
        """Where a box of the part lies in the whole."""
        found = [(low(offset), high(offset)) for offset in self.offsets]
        for d, ends in zip(self.kept, box, strict=True):
            stride = self.strides[d]
            corners = [end * step for end in ends for step in (low(stride), high(stride))]
            found[d] = found[d][0] + min(corners), found[d][1] + max(corners)
        return tuple(found)

    def then(self, inner: Slice) -> Slice:
        """A slice of this one, as a slice of the whole."""
        sizes, strides = list(self.sizes), list(self.strides)
        for d, size, stride in zip(self.kept, inner.sizes, inner.strides, strict=True):
            sizes[d], strides[d] = size, 1 if size == 1 else strides[d] * stride
        kept = tuple([self.kept[d] for d in inner.kept])
        return Slice(self.forward(inner.offsets), tuple(sizes), tuple(strides), kept)

    def backward(self, index: Index) -> tuple[Term, Index]:
        found, condition = list[Term](), list[Term]()
        for at, offset, size, stride in zip(
            index, self.offsets, self.sizes, self.strides, strict=True
        ):
            distance = own = at - offset
            if stride != 1:
                own = 0 if size == 1 else div(distance, stride)
                condition.append(equal(own * stride, distance))
            if size == 1 or stride == 1:
                condition.append(inside([own], [size]))
            else:  # with a stride of zero, there is one element or none
                own = ite(equal(stride, 0), 0, own)
                condition.append(inside([own], [size]))
            if condition[-1] == 0:
                return 0, (0,) * len(self.kept)
            found.append(0 if size == 1 else own)
        return both(*condition), tuple([found[d] for d in self.kept])


@dataclass(frozen=True, slots=True)
class Reshape:
    old: Index
    shape: Index
    groups: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]  # old dimensions, and new ones

    is_injective = 1

    @staticmethod
    def whole(old: Index, shape: Index) -> Reshape:
        return Reshape(old, shape, ((tuple(range(len(old))), tuple(range(len(shape)))),))

    @property
    def terms(self) -> Index:
        return *self.old, *self.shape

    @property
    def inverse(self) -> Reshape:
        return Reshape(self.shape, self.old, tuple((new, old) for old, new in self.groups))

    def forward(self, index: Index) -> Index:
        found: list[Term] = [0] * len(self.old)
        for old, new in self.groups:
            position = dot([index[d] for d in new], dense_strides([self.shape[d] for d in new]))
            wide = [d for d in old if self.old[d] != 1]
            for d, at in zip(wide, delinearize(position, [self.old[d] for d in wide]), strict=True):
                found[d] = at
        return tuple(found)

    def backward(self, index: Index) -> tuple[Term, Index]:
        return 1, self.inverse.forward(index)


@dataclass(frozen=True, slots=True)
class Pick:
    """A transpose or a broadcast."""

    shape: Index
    sources: tuple[int | None, ...]  # for each old dimension, the new one, or None for index 0

    @property
    def terms(self) -> Index:
        return self.shape

    @property
    def is_injective(self) -> Term:
        return both(*(at_most(n, 1) for d, n in enumerate(self.shape) if d not in self.sources))

    def forward(self, index: Index) -> Index:
        return tuple([0 if d is None else index[d] for d in self.sources])

    def backward(self, index: Index) -> tuple[Term, Index]:
        found = dict(zip(self.sources, index, strict=True))
        own = tuple([found.get(d, 0) for d in range(len(self.shape))])
        rest = (equal(at, 0) for d, at in zip(self.sources, index, strict=True) if d is None)
        return both(inside(own, self.shape), *rest), own


@dataclass(frozen=True, slots=True)
class Strides:
    """Any strides over a whole that has one dimension."""

    offset: Term
    shape: Index
    strides: Index

    @property
    def terms(self) -> Index:
        return self.offset, *self.shape, *self.strides

    @property
    def _nested(self) -> list[int] | None:
        """The dimensions from the outermost in, if each one steps over all of the later ones."""
        wide = [d for d, size in enumerate(self.shape) if size != 1]
        if self.strides == dense_strides(self.shape):
            return wide
        known = {d: abs(stride) for d in wide if isinstance(stride := self.strides[d], int)}
        if len(known) < len(wide):
            return None
        reach: Term = 0
        wide.sort(key=known.__getitem__)
        for d in wide:
            if at_most(reach + 1, known[d]) != 1:
                return None
            reach = reach + (self.shape[d] - 1) * known[d]
        return wide[::-1]

    @property
    def lowest(self) -> Term:
        """The least position of an element."""
        reaches = ((n - 1) * minimum(s, 0) for n, s in zip(self.shape, self.strides, strict=True))
        return linear((term, 1) for term in (self.offset, *reaches))

    @property
    def is_injective(self) -> Term:
        if self._nested is not None:
            return 1
        wide = [d for d, size in enumerate(self.shape) if size != 1]
        if len(wide) == 1:
            return either(at_most(self.shape[wide[0]], 1), negated(equal(self.strides[wide[0]], 0)))
        return truth(unknown("injective", (*self.shape, *self.strides), (0, 1)))

    def forward(self, index: Index) -> Index:
        return (self.offset + dot(index, self.strides),)

    def backward(self, index: Index) -> tuple[Term, Index]:
        nested, own = self._nested, list[Term]([0] * len(self.shape))
        if nested is None:  # some function finds the element, and its result is checked
            given = (index[0] - self.offset, *self.shape, *self.strides)
            found = tuple(unknown(("coordinate", d), given) for d in range(len(own)))
            return both(equal(index[0], *self.forward(found)), inside(found, self.shape)), found
        rest = index[0] - self.lowest
        for d in nested:
            is_reversed = low(self.strides[d]) < 0 and isinstance(self.strides[d], int)
            stride = -self.strides[d] if is_reversed else self.strides[d]
            own[d], rest = div(rest, stride), mod(rest, stride)
            own[d] = self.shape[d] - 1 - own[d] if is_reversed else own[d]
        return both(equal(rest, 0), inside(own, self.shape)), tuple(own)


Step = Slice | Reshape | Pick | Strides


def is_identity(step: Step, old: Index) -> bool:
    if step.shape != old:
        return False
    if isinstance(step, Slice):
        return step == Slice.box((0,) * len(old), old)
    return isinstance(step, Reshape) or step == Pick(old, tuple(range(len(old))))
