"""Guess where a tile lies in an op's loops, from the elements that the two read.

Nothing here has to be right: `ops/tiles.py` checks each guess.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice, product

from insitu.verify.prove.choices import cases, subterms
from insitu.verify.prove.terms import Expr, Index, Term, div, linear, summands

_MOST_BORDERS = 4

Equation = tuple[Term, Term]  # a term of the whole op, and one of the tile


def _is_arithmetic(term: Term) -> bool:
    return all(x.kind not in ("apply", "choice") for x in subterms([term], set()))


def lookups(terms: Iterable[Term]) -> Iterator[Expr]:
    """The unknown arrays and functions that the terms apply to plain indices."""
    for term in subterms(terms, set()):
        if term.kind == "apply" and any(map(_is_arithmetic, term.args)):
            yield term


def equate_indices(whole: Term, tile: Term) -> Iterator[list[Equation]]:
    """Each way in which the terms may look up one element, be one number or share a border."""
    found: dict[Hashable, list[Index]] = defaultdict(list)
    for term in lookups([tile]):
        found[term.head, len(term.args)].append(term.args)
    indices = [(x.args, args) for x in lookups([whole]) for args in found[x.head, len(x.args)]]
    indices += [((ours,), (theirs,)) for ours, theirs in product(cases(whole), cases(tile))]
    indices += [((ours,), (theirs,)) for ours, theirs in product(_borders(whole), _borders(tile))]
    for ours, theirs in indices:
        yield [pair for pair in zip(ours, theirs, strict=True) if all(map(_is_arithmetic, pair))]


def _borders(term: Term) -> list[Term]:
    """Numbers that are 0 where the term changes from one case to the next, as at a pad's edge."""
    choices = (x for x in subterms([term], set()) if x.kind == "choice")
    return list(islice((x.args[0] - cut for x in choices for cut in x.head), _MOST_BORDERS))


def guess_offsets(
    counters: Sequence[Expr], systems: Iterable[Sequence[Equation]], bit: int
) -> Iterator[Index]:
    """Values of the counters that solve some of the systems. They alone have `bit` in a mask."""
    guesses: dict[Expr, dict[Term, None]] = {counter: {} for counter in counters}
    for system in systems:
        for atom, value in _solved(system, bit).items():
            if atom in guesses:
                guesses[atom][value] = None
    return product(*(list(values) or [0] for values in guesses.values()))


def _solved(system: Sequence[Equation], bit: int) -> dict[Expr, Term]:
    """By elimination. A quotient, such as a reshape makes, is an unknown of its own."""
    known: dict[Expr, Term] = {}

    def unknowns(equation: Equation) -> list[tuple[Expr, int]]:
        parts = summands(equation[0])[1]
        return [(atom, n) for atom, n in parts if atom.mask & bit and atom not in known]

    pending = list(system)
    while pending := [x for x in pending if unknowns(x)]:
        left, right = equation = min(pending, key=lambda x: len(unknowns(x)))
        constant, parts = summands(left)
        open_ = unknowns(equation)
        rest = linear((known.get(x, x), n) for x, n in parts if (x, n) not in open_)
        atom, weight = max(open_, key=lambda part: abs(part[1]))  # the outermost digit
        known[atom] = div(right - constant - rest, weight)
        if atom.kind == "div":  # a last resort, since the remainder need not be 0
            pending.append((atom.args[0], known[atom] * atom.args[1]))
    return known
