"""What the tensor program needs of its inputs on every path, as ranges and equalities.

A second pass with these builds simpler terms: sums that cannot wrap round, and one symbol for sizes
that must agree. Most of what the buffer program owes is then settled without Z3.
"""

from __future__ import annotations

from collections.abc import Iterable

from insitu.verify.faults import Undecided
from insitu.verify.prove.facts import Fact
from insitu.verify.prove.terms import Expr, Term, refresh_ranges, summands


def narrow(facts: Iterable[Fact], same: dict[Term, Term]) -> bool:
    """Narrows the terms themselves, and adds to `same`. False if there was nothing to learn."""
    forms: dict[Expr, None] = {}
    for fact in facts:
        claim = fact.claim if fact.guard == 1 else 1
        while isinstance(claim, Expr):
            form, *arms = claim.args
            possible = [at for at, arm in enumerate(arms) if arm != 0]
            assert isinstance(form, Expr)
            if not form.mask and form.kind != "choice":
                least = claim.head[possible[0] - 1] if possible[0] else form.low
                most = claim.head[possible[-1]] - 1 if possible[-1] < len(claim.head) else form.high
                if least > form.low or most < form.high:
                    form.low, form.high, forms[form] = (
                        max(least, form.low),
                        min(most, form.high),
                        None,
                    )
                if form.low > form.high:
                    raise Undecided("the tensor program is defined on no input")
            claim = arms[possible[0]] if len(possible) == 1 else 1
    for form in forms:
        _narrow_summands(form)
        if form.low == form.high:
            _equate(form, same)
    refresh_ranges()
    return bool(forms)


def _narrow_summands(form: Expr) -> None:
    parts = summands(form)[1]
    for atom, weight in parts:
        if abs(weight) == 1 and len(parts) > 1:
            rest = [sorted((n * x.low, n * x.high)) for x, n in parts if x is not atom]
            ends = form.low - sum(x[1] for x in rest), form.high - sum(x[0] for x in rest)
            least, most = sorted(weight * end for end in ends)
            if max(atom.low, least) <= min(atom.high, most):
                atom.low, atom.high = max(atom.low, least), min(atom.high, most)


def _equate(form: Expr, same: dict[Term, Term]) -> None:
    parts = summands(form)[1]
    if any(atom.kind != "symbol" for atom, _ in parts):
        return
    if len(parts) == 1:
        pair: list[Term] = [form, form.low]
    elif form.low == 0 and sorted(weight for _, weight in parts) == [-1, 1]:
        pair = [atom for atom, _ in parts]
    else:
        return
    # The one whose range is narrower stands for both.
    kept, dropped = sorted(
        (same.get(x, x) for x in pair), key=lambda x: -1 if isinstance(x, int) else x.high - x.low
    )
    if isinstance(dropped, Expr) and kept != dropped:
        same.update({old: kept for old, new in same.items() if new == dropped} | {dropped: kept})
