"""Slices that stay within their tensor on every run."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.scalars import exactly, index
from insitu.verify.strategies.values import Form, Tensor, Window, listed


def fits(part: Form, whole: Form) -> bool:
    """True if some slice of the whole, less leading unit dimensions, has the form of the part."""
    if part.ragged or not whole.size or part.element != whole.element or part.rank > whole.rank:
        return False
    pairs = zip(reversed(part.shape), reversed(whole.shape), strict=False)
    return bool(whole.rank) and all(size <= room for size, room in pairs)


def any_window(d: Draft, whole: Form) -> Window:
    if d.dynamic and whole.rank == 1 and d.dice.chance(0.2):
        size = index(d, whole.size + 1)
        return Window(f"[0] [{size}] [1]", whole, Form(whole.element, (0,), frozenset([0]), True))
    sizes = [d.dice.choose((n + 1) // 2, (n + 1) // 2, n, 1, max(n - 1, 1)) for n in whole.shape]
    kept = list(range(whole.rank))
    if d.dice.chance(0.5):
        kept = [at for at in kept if sizes[at] > 1]
    dynamic = [at for at in range(len(kept)) if d.dynamic and d.dice.chance(0.25)]
    return _placed(d, whole.shaped((sizes[at] for at in kept), dynamic), whole, kept)


def window_for(d: Draft, part: Form, whole: Form) -> Window:
    return _placed(d, part, whole, range(whole.rank - part.rank, whole.rank))


def _placed(d: Draft, part: Form, whole: Form, kept: Sequence[int]) -> Window:
    offsets: list[object] = []
    sizes: list[object] = []
    strides: list[object] = []
    for dimension, room in enumerate(whole.shape):
        at = kept.index(dimension) if dimension in kept else None
        size = 1 if at is None else part.shape[at]
        stride = 2 if 1 < size <= (room + 1) // 2 and d.dice.chance(0.25) else 1
        places = room - (size - 1) * stride
        moves = places > 1 and d.dice.chance(0.6 if d.place.loops else 0.3)
        offsets.append(index(d, places) if moves else d.dice.below(places))
        sizes.append(exactly(d, size) if at in part.dynamic else size)
        strides.append(exactly(d, stride) if stride > 1 and d.dice.chance(0.2) else stride)
    return Window(f"[{listed(offsets)}] [{listed(sizes)}] [{listed(strides)}]", whole, part)


def rows(whole: Form, offset: object, count: int, stride: object = 1) -> Window:
    """Some of the outermost dimension, and all of the others."""
    rest = whole.shape[1:]
    parts = ([offset, *[0] * len(rest)], [count, *rest], [stride, *[1] * len(rest)])
    text = " ".join(f"[{listed(part)}]" for part in parts)
    return Window(text, whole, whole.shaped((count, *rest)))


def extract_slice(d: Draft, whole: Tensor, window: Window) -> Tensor:
    if whole.origin == "a slice":
        d.hazards.add("slice of a slice")
    whole.used = True
    text = f"tensor.extract_slice {whole}{window.text} : {whole.type} to {window.part}"
    return d.define(window.part, text, origin="a slice", home=(whole, window), blank=whole.blank)


def insert_slice(d: Draft, part: Tensor, whole: Tensor, window: Window) -> Tensor:
    part.used = True
    text = f"tensor.insert_slice {part} into {whole}{window.text} : {part.type} into {whole.type}"
    return d.update(whole, text)
