"""Proves that two windows are apart, or that one covers the other. Unproved means no."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import gcd, lcm

from insitu.ir import Value
from insitu.ir.indices import WIDTH, Counter, Formula, Term, counters, unknowns
from insitu.ir.intervals import TOO_MANY, Intervals
from insitu.rules.ground.positions import Span, spans
from insitu.rules.model.graph import Graph, Loop
from insitu.rules.model.views import Window

Linear = dict[Term, int]  # a coefficient for each unknown or opaque formula; the constant's is at 1
Axis = tuple[Term, Term, Term]  # offset, size and stride


class WindowProver:
    """Tries intervals first, and asks Z3 only about what they leave open."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._indices = graph.indices
        self._intervals = Intervals(graph.indices)

    def apart(self, later: Window, earlier: Window, loop: Loop | None) -> bool:
        if later.inverted and earlier.inverted:
            return False
        if later.inverted or earlier.inverted:
            border, box = (later, earlier) if later.inverted else (earlier, later)
            return self._is_steady(border, box, loop) and self._within(border, box)
        if len(later.sizes) != len(earlier.sizes):
            return False
        if (first := spans(later)) is not None and (second := spans(earlier)) is not None:
            return not all(map(_meet, first, second))
        pairs = list(zip(_axes(later), _axes(earlier), strict=True))
        steady = self._is_steady(later, earlier, loop)
        if steady and any(self._ends_before(a, b) or self._ends_before(b, a) for a, b in pairs):
            return True
        if steady and later == earlier:
            return False
        from insitu.analysis.indices.queries import prove_apart

        trips = self._counters(loop, steady)
        return prove_apart(pairs, self._indices, self._intervals, self._varies(loop), trips)

    def covers(self, later: Window, earlier: Window, loop: Loop | None) -> bool:
        if later.inverted or earlier.inverted:
            return False
        return self._is_steady(later, earlier, loop) and self._within(later, earlier)

    def _within(self, outer: Window, inner: Window) -> bool:
        return len(outer.sizes) == len(inner.sizes) and all(
            around == axis or self._lies_in(axis, around)
            for around, axis in zip(_axes(outer), _axes(inner), strict=True)
        )

    def _lies_in(self, axis: Axis, around: Axis) -> bool:
        (start, size, stride), (first, extent, step) = axis, around
        if not (isinstance(stride, int) and isinstance(step, int)) or min(stride, step) <= 0:
            return False
        lead = _sum((start, 1), (first, -1))
        if any(factor % step for factor in lead.values()) or (stride % step and size != 1):
            return False
        room = _sum((first, 1), (extent, step), (start, -1), (size, -stride), (stride - step, 1))
        return self._is_distance(lead) and self._is_distance(room)

    def _ends_before(self, one: Axis, other: Axis) -> bool:
        (start, size, stride), (next_start, _, next_stride) = one, other
        if not (isinstance(stride, int) and isinstance(next_stride, int)):
            return False
        gap = _sum((next_start, 1), (start, -1), (size, -stride), (stride - 1, 1))
        return min(stride, next_stride) > 0 and self._is_distance(gap)

    def _is_distance(self, linear: Linear) -> bool:
        """True if a difference of positions within one dimension cannot be negative.

        The sum is that difference modulo 2⁶⁴, so it must also stay clear of wrapping round.
        """
        least = most = 0
        for term, factor in linear.items():
            ends = [factor * end for end in self._intervals.of(term)]
            least, most = least + min(ends), most + max(ends)
        return least >= 0 and most < (1 << WIDTH) - 4 * TOO_MANY

    def _varies(self, loop: Loop | None) -> Callable[[Value], bool]:
        def varies(value: Value) -> bool:
            birth = self._graph.born.get(value)
            return loop is not None and (birth is None or loop.start <= birth[1] <= loop.end)

        return varies

    def _is_steady(self, one: Window, other: Window, loop: Loop | None) -> bool:
        return loop is None or not any(map(self._varies(loop), _unknowns(one, other)))

    def _counters(self, loop: Loop | None, steady: bool) -> tuple[list[Counter], bool]:
        """The counters that tell the two trips apart, and whether trips come in any order."""
        if loop is None or loop.op is None or steady:
            return [], False
        return counters(loop.op), loop.is_parallel


def _axes(window: Window) -> Iterator[Axis]:
    return zip(window.offsets, window.sizes, window.strides, strict=True)


def _unknowns(*windows: Window) -> Iterator[Value]:
    return (v for window in windows for axis in _axes(window) for t in axis for v in unknowns(t))


def _meet(one: Span, other: Span) -> bool:
    """True if two constant axes have an index in common."""
    (a, a_size, a_step), (b, b_size, b_step) = one, other
    divisor = gcd(a_step, b_step)
    if (b - a) % divisor:
        return False
    # By the Chinese remainder theorem, they agree on this index and on each `period` from it.
    common = a + a_step * ((b - a) // divisor) * pow(a_step // divisor, -1, b_step // divisor)
    period, start = lcm(a_step, b_step), max(a, b)
    end = min(a + (a_size - 1) * a_step, b + (b_size - 1) * b_step)
    return start + (common - start) % period <= end


def _sum(*parts: tuple[Term, int]) -> Linear:
    total: Linear = {}
    pending = list(parts)
    while pending:
        term, factor = pending.pop()
        if isinstance(term, int):
            total[1] = total.get(1, 0) + term * factor
        elif isinstance(term, Formula) and term.operator == "+":
            pending += [(term.left, factor), (term.right, factor)]
        elif isinstance(term, Formula) and term.operator == "*" and isinstance(term.right, int):
            pending.append((term.left, factor * term.right))
        elif isinstance(term, Formula) and term.operator == "*" and isinstance(term.left, int):
            pending.append((term.right, factor * term.left))
        else:
            total[term] = total.get(term, 0) + factor
    return total
