"""Conditions, and terms that depend on them, as ordered interval decision diagrams.

A `choice` cuts the values of one linear form into intervals, and has a term for each. Newer forms
stand above older ones. A condition is a diagram whose leaves are 0 and 1. Diagrams know nothing
of how two forms relate, so one that is not 0 may still be impossible: `facts` settles that.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from insitu.verify.faults import Undecided
from insitu.verify.prove.budget import spend
from insitu.verify.prove.terms import (
    CACHES,
    MAYBE_UNDEFINED,
    UNDEFINED,
    Expr,
    Index,
    Term,
    div,
    high,
    linear,
    low,
    make,
    minimum,
    product,
    summands,
    unknown,
)

_MAX_CASES = 2_000_000  # bounds the memory, however large the program's budget is
_MOST_LIFTED = 2  # choices in one comparison that are split into their cases
_MOST_FOLDED = 8  # options that are put together one by one

_chosen: dict[tuple[Term, Term, Term], Term] = {}
_restricted: dict[tuple[Term, Term], Term] = {}
_cases: dict[Expr, dict[Term, Term]] = {}
_defined: dict[Expr, Term] = {}
CACHES += [_chosen, _restricted, _cases, _defined]


def is_choice(term: Term) -> bool:
    return isinstance(term, Expr) and term.kind == "choice"


def cuts_in(term: Term) -> int:
    """How often a diagram cuts its newest form."""
    return len(_top(term)[1])


def _top(*terms: Term) -> tuple[Expr, Sequence[int]]:
    """The newest form that the terms test, and all their cuts of it."""
    form: Expr = UNDEFINED
    cuts: Sequence[int] = ()
    for term in terms:
        if isinstance(term, Expr) and term.kind == "choice":
            tested: Expr = term.args[0]  # type: ignore[assignment]
            if not cuts or tested.serial > form.serial:
                form, cuts = tested, term.head
            elif tested is form and term.head != cuts:
                cuts = sorted({*cuts, *term.head})
    return form, cuts


def _arms(term: Term, form: Expr, cuts: Sequence[int]) -> Sequence[Term]:
    if not (isinstance(term, Expr) and term.kind == "choice" and term.args[0] is form):
        return [term] * (len(cuts) + 1)
    if len(cuts) == len(term.head):
        return term.args[1:]
    return [term.args[1], *(term.args[1 + bisect_right(term.head, cut)] for cut in cuts)]


def _choice(form: Expr, cuts: Sequence[int], arms: Sequence[Term]) -> Term:
    kept, args = [], [form, arms[0]]
    for at, cut in enumerate(cuts):
        if arms[at + 1] != args[-1]:
            kept.append(cut)
            args.append(arms[at + 1])
    return make("choice", tuple(kept), tuple(args)) if kept else arms[0]


def ite(condition: Term, then: Term, otherwise: Term) -> Term:
    if isinstance(condition, int):
        return then if condition else otherwise
    if then == otherwise:
        return then
    if then == 1 and otherwise == 0:
        return condition
    key = condition, then, otherwise
    found = _chosen.get(key)
    if found is None:
        spend(1)
        if len(_chosen) > _MAX_CASES:
            raise Undecided("the proof has too many cases")
        form, cuts = _top(*key)
        arms = map(
            ite, _arms(condition, form, cuts), _arms(then, form, cuts), _arms(otherwise, form, cuts)
        )
        found = _chosen[key] = _choice(form, cuts, list(arms))
    return found


def choose(condition: Term, then: Callable[[], Term], otherwise: Callable[[], Term]) -> Term:
    """`ite`, which works out only the arms that it needs."""
    if isinstance(condition, int):
        return then() if condition else otherwise()
    return ite(condition, then(), otherwise())


def both(*conditions: Term) -> Term:
    total: Term = 1
    for condition in conditions:
        total = condition if total == 1 else ite(condition, total, 0)
    return total


def either(*conditions: Term) -> Term:
    total: Term = 0
    for condition in conditions:
        total = condition if total == 0 else ite(condition, 1, total)
    return total


def negated(condition: Term) -> Term:
    return ite(condition, 0, 1)


def implies(condition: Term, consequence: Term) -> Term:
    return ite(condition, consequence, 1)


def at_most(left: Term, right: Term) -> Term:
    if high(left) <= low(right):
        return 1
    if low(left) > high(right):
        return 0
    gap = right - left
    if low(gap) >= 0 or high(gap) < 0:
        return int(low(gap) >= 0)
    constant, parts = summands(gap)
    lifted = [(atom, weight) for atom, weight in parts if atom.kind == "choice"]
    if 0 < len(lifted) <= _MOST_LIFTED:
        atom, weight = lifted[0]
        rest = gap - atom * weight
        return mapped(atom, lambda leaf: at_most(0, rest + leaf * weight))
    scale = math.gcd(*(weight for _, weight in parts)) * (1 if parts[-1][1] > 0 else -1)
    form = linear((atom, weight // scale) for atom, weight in parts)
    assert isinstance(form, Expr)
    cut = -(constant // scale) if scale > 0 else constant // -scale + 1
    arms = (0, 1) if scale > 0 else (1, 0)
    if cut <= form.low or cut > form.high:
        return arms[cut <= form.low]
    return make("choice", (cut,), (form, *arms))


def below(left: Term, right: Term) -> Term:
    return negated(at_most(right, left))


def equal(left: Term, right: Term) -> Term:
    return 1 if left == right else both(at_most(left, right), at_most(right, left))


def all_equal(left: Index, right: Index) -> Term:
    if left == right or len(left) != len(right):
        return int(left == right)
    return both(*map(equal, left, right))


def inside(index: Iterable[Term], shape: Iterable[Term]) -> Term:
    return both(*(both(at_most(0, i), below(i, n)) for i, n in zip(index, shape, strict=True)))


def is_empty(shape: Iterable[Term]) -> Term:
    return either(*(at_most(size, 0) for size in shape))


def truth(term: Term) -> Term:
    """An `i1` as a condition."""
    return at_most(1, term)


def cases(term: Term) -> dict[Term, Term]:
    """Each leaf, with the condition under which the term is that leaf."""
    if not isinstance(term, Expr) or term.kind != "choice":
        return {term: 1}
    if term not in _cases:
        form, cuts = _top(term)
        arms = [cases(arm) for arm in term.args[1:]]
        leaves = dict.fromkeys(leaf for arm in arms for leaf in arm)
        _cases[term] = {x: _choice(form, cuts, [arm.get(x, 0) for arm in arms]) for x in leaves}
    return _cases[term]


def mapped(term: Term, function: Callable[[Term], Term]) -> Term:
    return first_of([(when, function(leaf)) for leaf, when in cases(term).items()])


def first_of(options: Sequence[tuple[Term, Term]]) -> Term:
    """The value of the first condition that holds, or else the last value."""
    while len(options) > _MOST_FOLDED:  # in pairs, or each would rebuild a diagram of all the rest
        pairs = zip(options[::2], options[1::2], strict=False)
        merged = [(either(a, b), ite(a, then, otherwise)) for (a, then), (b, otherwise) in pairs]
        options = [*merged, *options[2 * len(merged) :]]
    result = options[-1][1]
    for condition, value in reversed(options[:-1]):
        result = ite(condition, value, result)
    return result


def restrict(term: Term, care: Term) -> Term:
    """A simpler term that is the same wherever `care` holds."""
    if isinstance(term, int) or term.kind != "choice" or isinstance(care, int):
        return term
    found = _restricted.get((term, care))
    if found is None:
        spend(1)
        form, cuts = _top(term, care)
        cares = _arms(care, form, cuts)
        if term.args[0] is not form:
            found = restrict(term, either(*cares))
        else:
            pairs = zip(_arms(term, form, cuts), cares, strict=True)
            live = [(at, restrict(*pair)) for at, pair in enumerate(pairs) if pair[1] != 0]
            found = _choice(form, [cuts[at - 1] for at, _ in live[1:]], [arm for _, arm in live])
        _restricted[term, care] = found
    return found


def without(condition: Term, mask: int) -> Term:
    """What follows from a condition, whatever the forms that depend on `mask` are."""
    done: dict[Term, Term] = {}

    def visit(term: Term) -> Term:
        if isinstance(term, int) or not term.mask & mask:
            return term
        if term not in done:
            (form, cuts), arms = _top(term), [visit(arm) for arm in term.args[1:]]
            done[term] = either(*arms) if form.mask & mask else _choice(form, cuts, arms)
        return done[term]

    return visit(condition)


def subterms(roots: Iterable[Term], seen: set[Expr]) -> Iterator[Expr]:
    """Those that are not in `seen`, which gains them."""
    pending = list(roots)
    while pending:
        term = pending.pop()
        if isinstance(term, Expr) and term not in seen:
            seen.add(term)
            pending += term.args
            yield term


def forms_of(condition: Term) -> list[Expr]:
    found, seen, pending = dict[Expr, None](), set[Term](), [condition]
    while pending:
        term = pending.pop()
        if isinstance(term, Expr) and term.kind == "choice" and term not in seen:
            seen.add(term)
            found[_top(term)[0]] = None
            pending += term.args[1:]
    return list(found)


def _rechosen(form: Term, cuts: Sequence[int], arms: Sequence[Callable[[], Term]]) -> Term:
    if not cuts:
        return arms[0]()
    return choose(below(form, cuts[0]), arms[0], lambda: _rechosen(form, cuts[1:], arms[1:]))


class Rewriting:
    """Rebuilds the terms that depend on `mask`. `replace` gives each unknown from new arguments."""

    def __init__(self, mask: int, replace: Callable[[Expr, Index], Term]) -> None:
        self._mask, self._replace, self._done = mask, replace, dict[Expr, Term]()

    def __call__(self, term: Term) -> Term:
        if isinstance(term, int) or not term.mask & self._mask:
            return term
        if term not in self._done:
            self._done[term] = self._rebuilt(term)
        return self._done[term]

    def _rebuilt(self, term: Expr) -> Term:
        if term.kind == "choice":
            arms = [partial(self, arm) for arm in term.args[1:]]
            return _rechosen(self(term.args[0]), term.head, arms)
        args = tuple([self(arg) for arg in term.args])
        if term.kind == "sum":
            weights = (weight for _, weight in term.head[1])
            return linear([*zip(args, weights, strict=True), (term.head[0], 1)])
        if term.kind == "product":
            return product(args)
        if term.kind in ("div", "min"):
            return (div if term.kind == "div" else minimum)(*args)
        return self._replace(term, args)


def is_defined(term: Term) -> Term:
    """The condition under which nothing undefined goes into a term."""
    if isinstance(term, int) or not term.mask & MAYBE_UNDEFINED:
        return 1
    if term is UNDEFINED:
        return 0
    if term not in _defined:
        if term.kind == "choice":
            arms = [partial(is_defined, arm) for arm in term.args[1:]]
            found = both(is_defined(term.args[0]), _rechosen(term.args[0], term.head, arms))
        elif term.kind in ("symbol", "apply") and not getattr(term.head, "is_strict", False):
            found = truth(unknown("defined", (term,), (0, 1)))
        else:
            found = both(*map(is_defined, term.args))
            if term.kind == "apply" and term.head.mask & MAYBE_UNDEFINED:
                found = both(found, truth(unknown("defined", (term,), (0, 1))))
        _defined[term] = found
    return _defined[term]
