"""Offsets as formulas, for buffers of dynamic size.

The buffers keep the order from bottom to top in which they were packed at their assumed sizes, and
each starts where the last of those below it ends. That is right at any sizes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import prod

from insitu.analysis.memory.pools.pooling import Need, Pool
from insitu.ir.indices import Term, combine, is_small
from insitu.ir.types import MemRefType, element_bytes

_Sum = Counter[Term]  # terms that are never negative, each with its factor
_Height = list[_Sum]  # the greatest of these

_MOST_SUMS = 4  # in one height


@dataclass(frozen=True, slots=True)
class Stack:
    offsets: list[Term]
    size: Term


def stacked(pool: Pool, formulas: Sequence[Sequence[Term]]) -> Stack | None:
    """`formulas` give each buffer's dynamic sizes. None if the size is too long to be measured."""
    needs, order = pool.needs, sorted(range(len(pool.needs)), key=pool.offsets.__getitem__)
    times = sorted({time for need in needs for time in (need.start, need.end + 1)})
    columns = {time: column for column, time in enumerate(times)}
    skyline: list[_Height] = [[Counter()]] * len(times)
    offsets: list[Term] = [0] * len(needs)
    for number in order:
        need = needs[number]
        first, stop = columns[need.start], columns[need.end + 1]
        below = _highest(skyline[first:stop])
        offsets[number], size = _term(below), _size(need, formulas[number], pool.alignment)
        skyline[first:stop] = [[each + size for each in below]] * (stop - first)
    total = _term(_highest(skyline))
    return Stack(offsets, total) if is_small(total) else None


def _size(need: Need, formulas: Sequence[Term], alignment: int) -> _Sum:
    """Rounded up to the alignment."""
    type_ = need.buffer.type
    assert isinstance(type_, MemRefType)
    factor = element_bytes(type_.element) * prod(n for n in type_.shape or () if n is not None)
    count = reduce(partial(combine, "*"), formulas)
    if factor % alignment == 0:
        return Counter({count: factor})
    return Counter({combine("ceildiv", combine("*", count, factor), alignment): alignment})


def _highest(heights: Iterable[_Height]) -> _Height:
    found: _Height = []
    for height in {id(height): height for height in heights}.values():
        for new in height:
            if not any(new <= old for old in found):
                found = [*(old for old in found if not old <= new), new]
        if len(found) > _MOST_SUMS:
            found = [reduce(Counter.__or__, found)]
    return found


def _term(height: _Height) -> Term:
    def added(each: _Sum) -> Term:
        products = [combine("*", term, factor) for term, factor in each.items()]
        return reduce(partial(combine, "+"), products) if products else 0

    return reduce(partial(combine, "max"), map(added, height))
