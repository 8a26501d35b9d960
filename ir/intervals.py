"""The least and the greatest value that a term can have on a 64-bit machine."""

from __future__ import annotations

from collections.abc import Mapping

from insitu.ir.indices import OPERATORS, WIDTH, Formula, Indices, Term, width
from insitu.ir.program import Value

Interval = tuple[int, int]
WORD: Interval = (-(1 << (WIDTH - 1)), (1 << (WIDTH - 1)) - 1)
# No dimension has this many elements, and no loop makes this many trips.
TOO_MANY = 1 << 48


class Intervals:
    def __init__(self, indices: Indices, given: Mapping[Term, Interval] | None = None) -> None:
        self._indices = indices
        self._known: dict[Term, Interval] = dict(given or {})

    def of(self, term: Term) -> Interval:
        """For a term that has been expanded."""
        if isinstance(term, int):
            return term, term
        if term not in self._known:
            found = self.unwrapped(term) if isinstance(term, Formula) else self._of_value(term)
            low, high = found if fits_word(found) else WORD
            is_size = term in self._indices.sizes
            self._known[term] = (max(low, 0), min(high, TOO_MANY)) if is_size else (low, high)
        return self._known[term]

    def unwrapped(self, formula: Formula) -> Interval:
        """What the formula's last operator gives, before that is cut to a machine word."""
        left, right = self.of(formula.left), self.of(formula.right)
        if formula.operator in ("mod", "floordiv", "ceildiv") and right[0] <= 0:
            return WORD[0], WORD[1] + 1
        if formula.operator == "mod":
            return 0, right[1] - 1
        corners = [OPERATORS[formula.operator](a, b) for a in left for b in right]
        return min(corners), max(corners)

    def _of_value(self, value: Value) -> Interval:
        indices = self._indices
        if counter := indices.counter(value):
            bounds = counter.start, counter.stop, counter.step
            start, stop, step = (self.of(indices.term(bound)) for bound in bounds)
            return start[0], max(start[0], min(stop[1] - 1, start[1] + step[1] * TOO_MANY))
        op = indices.definitions.get(value)
        if op is None or op.name in ("tensor.dim", "memref.dim"):
            return 0, TOO_MANY
        half = 1 << ((width(value.type) or WIDTH) - 1)
        return -half, half - 1


def fits_word(interval: Interval) -> bool:
    return WORD[0] <= interval[0] and interval[1] <= WORD[1]
