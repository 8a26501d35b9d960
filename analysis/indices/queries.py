"""Asks Z3 whether two windows can share an element. Queries of one form are asked once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from insitu.analysis.budget import Budget, Work
from insitu.analysis.smt import Z3, Engine
from insitu.ir import Value
from insitu.ir.indices import WIDTH, Counter, Indices, Term
from insitu.ir.intervals import TOO_MANY, WORD, Interval, Intervals, fits_word

Axis = tuple[Term, Term, Term]
_Z3 = Z3()  # one for all, since a context takes longer to make than most proofs
_PRELUDE = """
(define-fun floordiv ((a Int) (b Int)) Int (ite (< b 0) (div (- a) (- b)) (div a b)))
(define-fun ceildiv ((a Int) (b Int)) Int (- (floordiv (- a) b)))
(define-fun least ((a Int) (b Int)) Int (ite (< a b) a b))
(define-fun most ((a Int) (b Int)) Int (ite (< a b) b a))
"""
_SPELLING = {"min": "least", "max": "most"}


class _Query:
    """Integers stand for machine words, and are wrapped wherever their intervals may overflow."""

    def __init__(
        self, indices: Indices, intervals: Intervals, varies: Callable[[Value], bool]
    ) -> None:
        self._indices, self._intervals, self._varies = indices, intervals, varies
        self._names: dict[tuple[Term, bool], str] = {}
        self._words: dict[str, str] = {}
        self._count = 0
        self.lines: list[str] = []

    def fresh(self, within: Interval | None = None) -> str:
        self._count += 1
        name = f"x{self._count}"
        self.lines.append(f"(declare-const {name} Int)")
        if within:
            self.claim(f"(<= {_number(within[0])} {name} {_number(within[1])})")
        return name

    def claim(self, formula: str) -> None:
        self.lines.append(f"(assert {formula})")

    def term(self, term: Term, is_later: bool) -> str:
        if isinstance(term, int):
            return _number(term)
        if not isinstance(term, Value):
            left, right = self.term(term.left, is_later), self.term(term.right, is_later)
            exact = f"({_SPELLING.get(term.operator, term.operator)} {left} {right})"
            return exact if fits_word(self._intervals.unwrapped(term)) else self._wrapped(exact)
        key = term, is_later and self._varies(term)
        if key not in self._names:
            self._names[key] = self.fresh(self._intervals.of(term))
            if counter := self._indices.counter(term):
                self._count_through(counter, self._names[key], key[1])
        return self._names[key]

    def _wrapped(self, exact: str) -> str:
        if exact not in self._words:
            word = self._words[exact] = self.fresh(WORD)
            self.claim(f"(= {exact} (+ {word} (* {self.fresh()} {1 << WIDTH})))")
        return self._words[exact]

    def _count_through(self, counter: Counter, name: str, is_later: bool) -> None:
        bounds = (counter.start, counter.stop, counter.step)
        start, stop, step = (self.term(self._indices.term(b), is_later) for b in bounds)
        trip = self.fresh((0, TOO_MANY))
        self.claim(f"(and (> {step} 0) (< {name} {stop}))")
        self.claim(f"(= {name} (+ {start} (* {trip} {step})))")

    def element(self, axis: Axis, is_later: bool) -> str:
        """The index of some element of the axis that lies within the tensor."""
        offset, size, stride = (self.term(term, is_later) for term in axis)
        position, index = self.fresh((0, TOO_MANY)), self.fresh((0, TOO_MANY))
        self.claim(f"(and (< {position} {size}) (= {index} (+ {offset} (* {position} {stride}))))")
        return index


def _number(number: int) -> str:
    return str(number) if number >= 0 else f"(- {-number})"


def prove_apart(
    axes: Sequence[tuple[Axis, Axis]],
    indices: Indices,
    intervals: Intervals,
    varies: Callable[[Value], bool],
    trips: tuple[Sequence[Counter], bool],
) -> bool:
    query = _Query(indices, intervals, varies)
    for later, earlier in axes:
        query.claim(f"(= {query.element(later, True)} {query.element(earlier, False)})")
    counters, in_any_order = trips
    relation = "distinct" if in_any_order else ">"
    differences = [
        f"({relation} {query.term(counter.value, True)} {query.term(counter.value, False)})"
        for counter in counters
    ]
    if differences:
        query.claim(f"(or false {' '.join(differences)})")
    return _is_impossible("\n".join(query.lines))


@lru_cache(maxsize=1 << 14)
def _is_impossible(text: str) -> bool:
    """The steps are fixed: what is legal must not depend on the effort or the clock."""
    return _Z3.ask(_PRELUDE + text, Engine.INTEGERS, Budget().steps(Work.WINDOWS)).is_unsatisfiable
