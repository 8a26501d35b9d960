"""One plan's live bytes at each moment, and the moments at which they exceed a limit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from insitu.analysis.memory.bounds.lifetimes import Lifetimes
from insitu.ir import Op
from insitu.ir.program import is_public


class Count(NamedTuple):
    """One way to count the bytes at a moment. Each is a lower bound."""

    moment: int
    is_later: bool  # sees loops on a later trip, with what the earlier ones left
    has_gifts: bool  # counts donated arguments, and the buffers that fit them


# Counts whose bytes add up: one in each public function, and one in each call that it is within.
Witness = tuple[Count, ...]


class Crests:
    def __init__(
        self,
        lifetimes: Lifetimes,
        counts: Sequence[tuple[int, bool, bool]],
        adds_all: bool,
        own: int,
    ) -> None:
        """`counts` has the most bytes at each moment, with the way in which they were counted."""
        self._lifetimes, self._counts = lifetimes, counts
        self._live = live = [size for size, _, _ in counts]
        self._highest: dict[Op, int] = {}  # the moment of each function's peak
        self._callees: dict[int, Op] = {}  # but for those that recur
        for function, (start, end) in lifetimes.functions.items():
            for moment in range(start, end):
                if not adds_all and (callee := lifetimes.callees.get(moment)) in self._highest:
                    self._callees[moment] = callee
                    live[moment] += live[self._highest[callee]]
            if start < end:
                self._highest[function] = max(range(start, end), key=live.__getitem__)
        self._entries = {
            f: moment for f, moment in self._highest.items() if adds_all or is_public(f)
        }
        self.peak = own + sum(live[moment] for moment in self._entries.values())

    def by_op(self) -> dict[Op, int]:
        """The most bytes that an op's function and its callees hold while it runs."""
        found: dict[Op, int] = {}
        for moment, op in self._lifetimes.ops():
            found[op] = max(found.get(op, 0), self._live[moment])
        return found

    def above(self, most: int) -> Iterator[Witness]:
        """The crests that exceed so many bytes, highest first."""
        live, found = self._live, []
        for function, highest in self._entries.items():
            start, end = self._lifetimes.functions[function]
            for moment in range(start, end):
                total = self.peak - live[highest] + live[moment]
                around = live[max(moment - 1, start) : min(moment + 2, end)]
                if total > most and live[moment] == max(around):
                    found.append((-total, moment, function))
        for _, moment, function in sorted(found, key=lambda crest: crest[:2]):
            moments = {**self._entries, function: moment}.values()
            within = (inner for outer in moments for inner in self._within(outer))
            yield tuple([Count(each, *self._counts[each][1:]) for each in within])

    def _within(self, moment: int) -> Iterator[int]:
        yield moment
        while moment in self._callees:
            yield (moment := self._highest[self._callees[moment]])
