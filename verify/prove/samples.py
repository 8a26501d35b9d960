"""A quick search for numbers under which conditions hold, which spares most questions to Z3.

It starts from small values, and mends one failing test at a time. It proves nothing: what it finds
only ends an attempt to rule a case out.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from random import Random

from insitu.verify.prove.terms import Expr, Term, summands

_MOST_STEPS = 40


def can_hold(conditions: Sequence[Term]) -> bool:
    """False only says that no numbers were found."""
    sample = _Sample()
    for _ in range(_MOST_STEPS):
        failing = next((x for x in conditions if not sample.value(x)), None)
        if not isinstance(failing, Expr):
            return failing is None
        sample.mend(failing)
    return False


class _Sample:
    def __init__(self) -> None:
        self._random = Random(0)
        self._unknowns: dict[Hashable, int] = {}  # by symbol, or by function and arguments
        self._values: dict[Expr, int] = {}

    def value(self, term: Term) -> int:
        if isinstance(term, int):
            return term
        found = self._values.get(term)
        if found is None:
            found = self._values[term] = self._evaluate(term)
        return found

    def _key(self, term: Expr) -> Hashable:
        return (term.head, *map(self.value, term.args)) if term.args else term

    def _evaluate(self, term: Expr) -> int:
        kind, args = term.kind, term.args
        if kind == "choice":
            return self.value(args[1 + bisect_right(term.head, self.value(args[0]))])
        if kind == "sum":
            return int(term.head[0] + sum([self.value(atom) * n for atom, n in term.head[1]]))
        if kind in ("symbol", "apply"):
            key = self._key(term)
            if key not in self._unknowns:
                self._unknowns[key] = self._random.randrange(4)
            return min(max(self._unknowns[key], term.low), term.high)
        values = [self.value(arg) for arg in args]
        if kind == "div":
            return values[0] // values[1] if values[1] else 0
        return min(values) if kind == "min" else math.prod(values)

    def mend(self, condition: Expr) -> None:
        """Send one of the tests that led to 0 another way."""
        turns: list[tuple[Term, int]] = []
        term: Term = condition
        while isinstance(term, Expr):
            form, *arms = term.args
            taken = bisect_right(term.head, self.value(form))
            others = [at for at, arm in enumerate(arms) if at != taken and arm != 0]
            turns += [
                (form, term.head[at] - 1 if at < taken else term.head[at - 1]) for at in others
            ]
            term = arms[taken]
        self._move(*(turns[-1] if self._random.random() < 0.7 else self._random.choice(turns)))
        self._values.clear()

    def _move(self, term: Term, wanted: int) -> None:
        if isinstance(term, int):
            return
        if term.kind in ("symbol", "apply"):
            self._unknowns[self._key(term)] = wanted
        elif term.kind == "sum":
            gap, parts = wanted - self.value(term), summands(term)[1]
            steps = [(x, self.value(x) + _away(gap, n)) for x, n in parts if abs(n) < 2**16]
            fitting = [(x, to) for x, to in steps if x.low <= to <= x.high]
            if steps:
                self._move(*self._random.choice(fitting or steps))
        elif term.kind == "choice":
            self._move(term.args[1 + bisect_right(term.head, self.value(term.args[0]))], wanted)
        elif term.kind == "div":
            self._move(term.args[0], wanted * self.value(term.args[1]))
        elif term.kind == "min" and wanted > self.value(term):
            self._move(min(term.args, key=self.value), wanted)
        else:
            self._move(self._random.choice(term.args), wanted)


def _away(gap: int, weight: int) -> int:
    """The least change in an atom that moves a sum by the gap, or more."""
    return -(-abs(gap) // abs(weight)) * (1 if (gap > 0) == (weight > 0) else -1)
