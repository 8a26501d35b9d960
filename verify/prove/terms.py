"""Hash-consed terms, and integer arithmetic on them as polynomials with ranges.

Integers here are mathematical. Wrap-round is spelled out with a division, which disappears where
the ranges show that it cannot happen. Equal terms are one object, so `==` compares in one step.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from threading import RLock
from typing import Any

from insitu.verify.faults import Undecided

MAX_SIZE = 2**48  # of a dimension, and of the trips of a counted loop
_MAX_TERMS = 3_000_000

# A term's mask says what it depends on. Each depth of index variables has a bit, and each loop.
MAYBE_UNDEFINED, ACCUMULATOR, PLACEHOLDER = 1, 2, 4
MAX_DEPTH = 30
FIRST_LOOP_BIT = 8 << MAX_DEPTH


class Expr:
    """A `symbol`, an uninterpreted `apply`, a `sum`, `product`, `div` or `min`, or a `choice`."""

    __slots__ = ("args", "head", "high", "kind", "low", "mask", "serial")
    mask: int
    low: int
    high: int

    def __init__(self, kind: str, head: Any, args: tuple[Term, ...], mask: int) -> None:
        self.kind, self.head, self.args, self.serial = kind, head, args, next(_serials)
        for arg in args:
            if isinstance(arg, Expr):
                mask |= arg.mask
        self.mask, self.low, self.high = mask, 0, 1

    def __add__(self, other: Term) -> Term:
        return self if other == 0 else linear(((self, 1), (other, 1)))

    def __sub__(self, other: Term) -> Term:
        return self if other == 0 else linear(((self, 1), (other, -1)))

    def __rsub__(self, other: Term) -> Term:
        return linear(((self, -1), (other, 1)))

    def __neg__(self) -> Term:
        return linear(((self, -1),))

    def __mul__(self, other: Term) -> Term:
        if isinstance(other, int):
            return self if other == 1 else linear(((self, other),))
        (a, left), (b, right) = summands(self), summands(other)
        crossed = [(_monomial(factors(x) + factors(y)), m * n) for x, m in left for y, n in right]
        return linear([*crossed, (self, b), (other, a), (a * b, -1)])

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"<{self.kind} {self.serial}>"


Term = int | Expr
Index = tuple[Term, ...]

_serials = count()
_interned: dict[tuple[Any, ...], Expr] = {}
_lock = RLock()
_points: dict[tuple[int, ...], Index] = {}
CACHES: list[dict[Any, Any]] = [_interned, _points]

UNDEFINED = Expr("symbol", "undefined", (), MAYBE_UNDEFINED)
UNDEFINED.low, UNDEFINED.high = -(2**63), 2**63 - 1


@contextmanager
def own_terms() -> Iterator[None]:
    """Terms belong to one proof, which narrows their ranges by what it learns."""
    with _lock:
        try:
            yield
        finally:
            for cache in CACHES:
                cache.clear()


def make(kind: str, head: Any, args: Index) -> Expr:
    found = _interned.get((kind, head, args))
    if found is None:
        if len(_interned) > _MAX_TERMS:
            raise Undecided(f"the proof needs more than {_MAX_TERMS:,} terms")
        found = _interned[kind, head, args] = Expr(kind, head, args, 0)
        found.low, found.high = _range(found)
    return found


def unknown(head: Any, args: Index = (), span: tuple[int, int] = (0, 0), mask: int = 0) -> Expr:
    """A symbol, or an uninterpreted function of arguments. Only integers need a `span`."""
    kind = "apply" if args else "symbol"
    found = _interned.get((kind, head, args))
    if found is None:
        found = _interned[kind, head, args] = Expr(kind, head, args, mask)
        found.low, found.high = span if span != (0, 0) else (UNDEFINED.low, UNDEFINED.high)
    return found


def refresh_ranges() -> None:
    """Pass narrowed ranges on to the terms that were built from them."""
    for term in _interned.values():
        if term.kind not in ("symbol", "apply"):
            least, most = _range(term)
            term.low, term.high = max(term.low, least), min(term.high, most)


def low(term: Term) -> int:
    return term if isinstance(term, int) else term.low


def high(term: Term) -> int:
    return term if isinstance(term, int) else term.high


def mask_of(*terms: Term) -> int:
    mask = 0
    for term in terms:
        if isinstance(term, Expr):
            mask |= term.mask
    return mask


def depth_bit(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise Undecided("the bodies of structured ops nest too deeply")
    return 8 << depth


def deeper_bits(depth: int) -> int:
    return FIRST_LOOP_BIT - depth_bit(depth)


def point(shape: Iterable[Term], depth: int) -> Index:
    """Variables for any element of a shape. Both programs use the same ones."""
    key = depth, *map(high, shape)
    if key not in _points:
        bit, lasts = depth_bit(depth), enumerate(min(size, MAX_SIZE) - 1 for size in key[1:])
        _points[key] = tuple(
            unknown(("i", depth, at, n), (), (0, n), bit) if n > 0 else 0 for at, n in lasts
        )
    return _points[key]


def summands(term: Term) -> tuple[int, tuple[tuple[Expr, int], ...]]:
    """The constant, and each atom with its coefficient."""
    if isinstance(term, int):
        return term, ()
    if term.kind == "sum":
        constant, parts = term.head
        return constant, parts
    return 0, ((term, 1),)


def factors(atom: Expr) -> Index:
    return atom.args if atom.kind == "product" else (atom,)


def order(term: Term) -> tuple[bool, int]:
    return (True, term.serial) if isinstance(term, Expr) else (False, term)


def linear(parts: Iterable[tuple[Term, int]]) -> Term:
    constant, weights = 0, dict[Expr, int]()
    for term, scale in parts:
        if isinstance(term, int):
            constant += term * scale
        elif term.kind == "sum":
            constant += term.head[0] * scale
            for atom, weight in term.head[1]:
                weights[atom] = weights.get(atom, 0) + weight * scale
        else:
            weights[term] = weights.get(term, 0) + scale
    kept = [pair for pair in weights.items() if pair[1]]
    if not kept:
        return constant
    if len(kept) > 1:
        kept.sort(key=lambda pair: pair[0].serial)
    elif constant == 0 and kept[0][1] == 1:
        return kept[0][0]
    return make("sum", (constant, tuple(kept)), tuple([atom for atom, _ in kept]))


def product(terms: Iterable[Term]) -> Term:
    total: Term = 1
    for term in terms:
        total = total * term
    return total


def _monomial(atoms: Index) -> Term:
    if len(atoms) < 2:
        return atoms[0] if atoms else 1
    return make("product", None, tuple(sorted(atoms, key=order)))


def div(dividend: Term, divisor: Term) -> Term:
    """Rounds down. It may be anything where the divisor is zero."""
    if isinstance(divisor, Expr):
        return _div_by_term(dividend, divisor)
    if divisor <= 0:
        return div(-dividend, -divisor) if divisor else 0
    if isinstance(dividend, int):
        return dividend // divisor
    if dividend.low // divisor == dividend.high // divisor:
        return dividend.low // divisor
    whole, rest = _split(dividend, divisor)
    if low(rest) // divisor == high(rest) // divisor:
        return whole + low(rest) // divisor
    for _, weight in summands(rest)[1]:
        if (common := math.gcd(weight, divisor)) > 1:
            coarse, fine = _split(rest, common)
            if low(fine) >= 0 and high(fine) < common:
                return whole + div(coarse, divisor // common)
    if isinstance(rest, Expr) and rest.kind == "div" and isinstance(rest.args[1], int):
        return whole + div(rest.args[0], rest.args[1] * divisor)
    return whole + make("div", None, (rest, divisor))


def _split(term: Term, divisor: int) -> tuple[Term, Term]:
    constant, parts = summands(term)
    whole = [(atom, weight // divisor) for atom, weight in parts if weight % divisor == 0]
    rest = [(atom, weight) for atom, weight in parts if weight % divisor]
    return linear([*whole, (constant // divisor, 1)]), linear([*rest, (constant % divisor, 1)])


def _div_by_term(dividend: Term, divisor: Expr) -> Term:
    """Takes out the multiples of the divisor that its last summand points to."""
    whole: Term = 0
    leading, scale = summands(divisor)[1][-1]
    wanted = Counter(factors(leading))
    for atom, weight in summands(dividend)[1]:
        if weight % scale == 0 and wanted <= (present := Counter(factors(atom))):
            whole = whole + _monomial(tuple((present - wanted).elements())) * (weight // scale)
    rest = dividend - whole * divisor
    if len(summands(rest)[1]) > len(summands(dividend)[1]):
        whole, rest = 0, dividend
    return whole if rest == 0 else whole + make("div", None, (rest, divisor))


def mod(dividend: Term, divisor: Term) -> Term:
    return dividend - divisor * div(dividend, divisor)


def wrap(term: Term, bits: int) -> Term:
    """The signed number that has the same low bits."""
    half = 1 << (bits - 1)
    return term if -half <= low(term) and high(term) < half else mod(term + half, 2 * half) - half


def minimum(left: Term, right: Term) -> Term:
    gap = left - right
    if high(gap) <= 0 or low(gap) >= 0:
        return left if high(gap) <= 0 else right
    return make("min", None, tuple(sorted((left, right), key=order)))


def maximum(left: Term, right: Term) -> Term:
    return -minimum(-left, -right)


def _range(term: Expr) -> tuple[int, int]:
    args = term.args
    if term.kind == "sum":
        constant, parts = term.head
        least, most = _range_of_sum(constant, parts)
        for sign in (1, -1):  # the same sum without its constant may have been narrowed
            key = "sum", (0, tuple([(atom, sign * weight) for atom, weight in parts])), args
            if bare := _interned.get(key):
                ends = sorted((constant + sign * bare.low, constant + sign * bare.high))
                if bare is not term:
                    least, most = max(least, ends[0]), min(most, ends[1])
        return least, most
    if term.kind == "choice":
        return min(map(low, args[1:])), max(map(high, args[1:]))
    if term.kind == "min":
        return min(map(low, args)), min(map(high, args))
    if term.kind == "div":
        if isinstance(args[1], int):
            return low(args[0]) // args[1], high(args[0]) // args[1]
        most = max(-low(args[0]), high(args[0]))
        return 0 if min(map(low, args)) >= 0 else -most, most
    least = most = 1
    for arg in args:
        corners = [a * b for a in (least, most) for b in (low(arg), high(arg))]
        least, most = min(corners), max(corners)
    return least, most


def _range_of_sum(constant: int, parts: Iterable[tuple[Expr, int]]) -> tuple[int, int]:
    least = most = constant
    quotient = None
    for atom, weight in parts:
        least += weight * (atom.low if weight > 0 else atom.high)
        most += weight * (atom.high if weight > 0 else atom.low)
        if atom.kind == "div" and isinstance(atom.args[1], int) and weight % atom.args[1] == 0:
            quotient = atom, atom.args[1], weight // atom.args[1]
    if quotient is None:
        return least, most
    # d * (x div d) is x less a remainder, and x may cancel against the other summands.
    atom, divisor, times = quotient
    weights = {other: weight for other, weight in parts if other is not atom}
    shift, inner = summands(atom.args[0])
    for other, weight in inner:
        weights[other] = weights.get(other, 0) + times * weight
    rest = _range_of_sum(constant + times * shift, [pair for pair in weights.items() if pair[1]])
    slack = -times * (divisor - 1)
    return max(least, rest[0] + min(slack, 0)), min(most, rest[1] + max(slack, 0))
