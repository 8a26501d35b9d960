"""Offsets as formulas, for buffers of dynamic size.

The buffers get an order from bottom to top, and each starts where the last of those below it ends.
That is right at any sizes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from math import gcd, prod

from msgspec import Struct

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.memory.pools.pooling import Need, Pool, rounded
from insitu.analysis.memory.sizes import Sizes
from insitu.ir.indices import Formula, Term, combine, unknowns
from insitu.ir.program import Op
from insitu.ir.types import MemRefType, element_bytes
from insitu.rules.options import Options

Formulas = dict[Need, tuple[Term, ...]]  # for the dynamic sizes of each
_Sum = Counter[Term]  # terms that are never negative, each with its factor; 1 for the constant
_Height = list[_Sum]  # the greatest of these

_MOST_SUMS = 4  # in one height


class Stack(Struct, frozen=True):
    pool: Pool  # at the assumed sizes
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


def stacked(formulas: Formulas, options: Options) -> Stack:
    counts = {need: reduce(partial(combine, "*"), sizes) for need, sizes in formulas.items()}
    assumed = {count: need.size / max(_factor(need), 1) for need, count in counts.items()}
    needs, alignment = _bottom_up(counts, options), max(need.alignment for need in formulas)

    def at_assumed_sizes(each: _Sum) -> float:
        return sum(assumed.get(term, 1) * factor for term, factor in each.items())

    times = sorted({time for need in needs for time in (need.start, need.end + 1)})
    columns = {time: column for column, time in enumerate(times)}
    skyline: list[_Height] = [[Counter()]] * len(times)
    offsets, estimates = [], []
    for need in needs:
        first, stop = columns[need.start], columns[need.end + 1]
        below = _highest(skyline[first:stop], at_assumed_sizes)
        paddings = [alignment - gcd(alignment, *each.values()) for each in below]  # at most
        offset = _term(below)
        if any(paddings):
            offset = combine("*", combine("ceildiv", offset, alignment), alignment)
        offsets.append(offset)
        estimates.append(rounded(round(max(map(at_assumed_sizes, below))), alignment))
        size = Counter({counts[need]: _factor(need)})
        ends = [each + Counter({1: n}) + size for each, n in zip(below, paddings, strict=True)]
        skyline[first:stop] = [ends] * (stop - first)
    top = _highest(skyline, at_assumed_sizes)
    pool = Pool(needs, estimates, alignment, round(max(map(at_assumed_sizes, top))))
    return Stack(pool, offsets, _term(top))


def _bottom_up(counts: Mapping[Need, Term], options: Options) -> list[Need]:
    """Buffers that grow in proportion are packed together, since that suits them at any size."""
    alike: dict[Term, list[Need]] = defaultdict(list)
    for need, count in counts.items():
        alike[count].append(need)
    needs, greedily = [], replace(options, effort=0)
    for row in alike.values():
        offsets = dict(zip(row, Pool.packed(row, greedily).offsets, strict=True))
        needs += sorted(row, key=offsets.__getitem__)
    return needs


def _factor(need: Need) -> int:
    """The bytes that it has for each point of its dynamic dimensions."""
    type_ = need.buffer.type
    assert isinstance(type_, MemRefType)
    return element_bytes(type_.element) * prod(n for n in type_.shape or () if n is not None)


def _highest(heights: Iterable[_Height], estimate: Callable[[_Sum], float]) -> _Height:
    """Where the sums are too many, two give way to the least one that is above both."""

    def with_(found: _Height, new: _Sum) -> _Height:
        if any(new <= old for old in found):
            return found
        return [*(old for old in found if not old <= new), new]

    found: _Height = []
    for height in {id(height): height for height in heights}.values():
        for new in height:
            found = with_(found, new)
            if len(found) > _MOST_SUMS:
                above = (one | other for one, other in combinations(found, 2))
                found = with_(found, min(above, key=estimate))
    return found


def _term(height: _Height) -> Term:
    def added(each: _Sum) -> Term:
        products = [combine("*", term, factor) for term, factor in each.items()]
        return reduce(partial(combine, "+"), products) if products else 0

    return reduce(partial(combine, "max"), map(added, height))
