"""Integer ops, exact to the bit where they are linear."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from insitu.ir import (
    Op,
)
from insitu.verify.interpret.values import keyword
from insitu.verify.prove.choices import (
    at_most,
    below,
    both,
    either,
    equal,
    is_defined,
    ite,
    negated,
    truth,
)
from insitu.verify.prove.terms import (
    UNDEFINED,
    Term,
    div,
    high,
    low,
    maximum,
    minimum,
    mod,
    summands,
    wrap,
)

_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_MOST_CROSS_TERMS = 16


def fit(term: Term, bits: int) -> Term:
    return mod(term, 2) if bits == 1 else wrap(term, bits)


def signed(term: Term, bits: int) -> Term:
    return -term if bits == 1 else term


def unsigned(term: Term, bits: int) -> Term:
    return term if low(term) >= 0 else mod(term, 1 << bits)


def exact_result(op: Op, operands: Sequence[Term], bits: int, wide: int) -> Term | None:
    """The operands have `bits` bits, and the result is `wide`."""
    name = op.name.partition(".")[2]
    name = name.replace("index_", "").removesuffix("i") if op.dialect == "arith" else name
    left, right = operands[0], operands[-1]
    if name == "cmp":
        test = (
            keyword(op, "pred").split()[-1]
            if op.dialect == "index"
            else _PREDICATES[op.get("predicate")]
        )
        return _compared(test, left, right, bits)
    if bits == 1 and name in _LOGIC:
        return _LOGIC[name](truth(left), truth(right))
    read = unsigned if name.endswith("u") else signed
    if (result := _unwrapped(name, read(left, bits), read(right, bits), bits)) is None:
        return None
    result, flags = fit(result, wide), op.get("overflowFlags", "")
    fits: Term = 1
    for flag, read in (("nsw", signed), ("nuw", unsigned)):
        if flag in flags:
            if (whole := _unwrapped(name, read(left, bits), read(right, bits), bits)) is None:
                return None
            least = -(1 << (wide - 1)) if flag == "nsw" else 0
            fits = both(fits, at_most(least, whole), below(whole, least + (1 << wide)))
    return ite(fits, result, UNDEFINED)


def _unwrapped(name: str, left: Term, right: Term, bits: int) -> Term | None:
    """The result among all the integers."""
    if name in ("cast", "casts", "castu", "exts", "extu", "trunc"):
        return left
    if name == "mul" and not _multiplies_out(left, right):
        return None
    if name in _LINEAR:
        return _LINEAR[name](left, right)
    if name in _DIVISIONS and isinstance(right, int) and right > 0:
        return _DIVISIONS[name](left, right)
    if isinstance(right, int) and name in ("shl", "shrs", "shru") and 0 <= right < bits:
        return left * (1 << right) if name == "shl" else div(left, 1 << right)
    if name == "and" and isinstance(right, int) and right >= 0 and not right & (right + 1):
        return mod(left, right + 1)
    return 0 if name == "xor" and left == right else None


def can_divide(op: Op, left: Term, right: Term, bits: int) -> Term:
    """A machine traps on a divisor of zero, and on the least number divided by -1."""
    is_safe = both(is_defined(right), negated(equal(right, 0)))
    if op.name.removesuffix("i").endswith("u"):
        return is_safe
    is_least = either(negated(is_defined(left)), equal(signed(left, bits), -(1 << (bits - 1))))
    return both(is_safe, negated(both(is_least, equal(signed(right, bits), -1))))


def _multiplies_out(left: Term, right: Term) -> bool:
    atoms = [[atom for atom, _ in summands(term)[1]] for term in (left, right)]
    is_small = len(atoms[0]) * len(atoms[1]) <= _MOST_CROSS_TERMS
    degree = sum(
        max((len(x.args) if x.kind == "product" else 1 for x in side), default=0) for side in atoms
    )
    return not all(atoms) or (
        is_small and degree <= 6 and all(x.kind != "div" for side in atoms for x in side)
    )


def _compared(test: str, left: Term, right: Term, bits: int) -> Term:
    if test in ("eq", "ne"):
        return equal(left, right) if test == "eq" else negated(equal(left, right))
    read = unsigned if test[0] == "u" else signed
    left, right = read(left, bits), read(right, bits)
    left, right = (left, right) if test[1] == "l" else (right, left)
    return below(left, right) if test[2] == "t" else at_most(left, right)


def _towards_zero(left: Term, right: Term) -> Term:
    if low(left) >= 0 or high(left) <= 0:
        return div(left, right) if low(left) >= 0 else -div(-left, right)
    return ite(at_most(0, left), div(left, right), -div(-left, right))


Arithmetic = Callable[[Term, Term], Term]
_LOGIC: dict[str, Arithmetic] = {
    "and": both,
    "or": either,
    "xor": lambda a, b: ite(a, negated(b), b),
}
_LINEAR: dict[str, Arithmetic] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    **dict.fromkeys(("mins", "minu"), minimum),
    **dict.fromkeys(("maxs", "maxu"), maximum),
}
_DIVISIONS: dict[str, Arithmetic] = {
    **dict.fromkeys(("divu", "floordivs"), div),
    **dict.fromkeys(("ceildivs", "ceildivu"), lambda a, b: div(a + b - 1, b)),
    "divs": _towards_zero,
    "remu": mod,
    "rems": lambda a, b: a - b * _towards_zero(a, b),
}
