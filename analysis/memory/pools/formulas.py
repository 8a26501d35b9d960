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

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.memory.pools.pooling import Need, Pool
from insitu.analysis.memory.sizes import Sizes
from insitu.ir.indices import Formula, Term, combine, unknowns
from insitu.ir.program import Op
from insitu.ir.types import MemRefType, element_bytes

Formulas = dict[Need, tuple[Term, ...]]  # for the dynamic sizes of each
_Sum = Counter[Term]  # terms that are never negative, each with its factor
_Height = list[_Sum]  # the greatest of these

_MOST_SUMS = 4  # in one height


@dataclass(frozen=True, slots=True)
class Stack:
    offsets: list[Term]
    size: Term


def with_known_sizes(needs: Iterable[Need], aliases: Aliases, sizes: Sizes) -> list[Formulas]:
    """Groups in which each size is known where the first buffer starts.

    A size that a branch or an assert still guards may be absurd, so it waits for its turn.
    """
    by_alloc = {need.site: need for need in needs}
    groups: list[Formulas] = [{}]
    for op in aliases.function.body.ops:
        if need := by_alloc.get(op):
            first = next(iter(groups[-1]), need)
            if (found := _known_before(first.site, need, aliases, sizes)) is None:
                groups.append({need: _known_before(op, need, aliases, sizes) or op.operands})
            else:
                groups[-1][need] = found
        elif any(inner.name == "cf.assert" for inner in op.walk()):
            groups.append({})
    return [group for group in groups if len(group) > 1]


def _known_before(op: Op, need: Need, aliases: Aliases, sizes: Sizes) -> tuple[Term, ...] | None:
    arguments, measured, found = aliases.function.body.arguments, sizes.extents.measured, []
    for traced, operand in zip(sizes.formulas(need.buffer), need.site.operands, strict=True):
        # Any buffer but an argument may be freed before its dimension would be asked for.
        sources = (measured[value][0] for value in unknowns(traced) if value in measured)
        is_usable = all(source in arguments for source in sources) and not _has_mod(traced)
        size = sizes.before(op, traced, aliases) if is_usable else None
        size = sizes.before(op, operand, aliases) if size is None else size
        if size is None:
            return None
        found.append(sizes.clamped(size))
    return tuple(found)


def _has_mod(term: Term) -> bool:
    """That takes several ops, which would read back as a longer formula than was planned."""
    if not isinstance(term, Formula):
        return False
    return term.operator == "mod" or _has_mod(term.left) or _has_mod(term.right)


def stacked(pool: Pool, formulas: Formulas) -> Stack:
    needs, order = pool.needs, sorted(range(len(pool.needs)), key=pool.offsets.__getitem__)
    times = sorted({time for need in needs for time in (need.start, need.end + 1)})
    columns = {time: column for column, time in enumerate(times)}
    skyline: list[_Height] = [[Counter()]] * len(times)
    offsets: list[Term] = [0] * len(needs)
    for number in order:
        need = needs[number]
        first, stop = columns[need.start], columns[need.end + 1]
        below = _highest(skyline[first:stop])
        offsets[number], size = _term(below), _size(need, formulas[need], pool.alignment)
        skyline[first:stop] = [[each + size for each in below]] * (stop - first)
    return Stack(offsets, _term(_highest(skyline)))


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
