"""Interval arithmetic on integer ops. A range is of signed values, but an `i1` is 0 or 1."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from insitu.analysis.cost.trips import PREDICATES
from insitu.ir.affine import AffineExpr, AffineMap, Binary, Dim, Symbol
from insitu.ir.indices import OPERATORS, width
from insitu.ir.intervals import WORD, Interval
from insitu.ir.program import Op
from insitu.ir.types import Type

_SIGNED = {"addi": "+", "add": "+", "subi": "-", "sub": "-", "muli": "*", "mul": "*"}
_SIGNED |= {"minsi": "min", "mins": "min", "maxsi": "max", "maxs": "max"}
_SIGNED |= {"floordivsi": "floordiv", "floordivs": "floordiv"}
_SIGNED |= {"ceildivsi": "ceildiv", "ceildivs": "ceildiv"}
# These are the same as an operator where neither side is negative.
_UNSIGNED = {"divsi": "floordiv", "divs": "floordiv", "divui": "floordiv", "divu": "floordiv"}
_UNSIGNED |= {"ceildivui": "ceildiv", "ceildivu": "ceildiv", "remsi": "mod", "rems": "mod"}
_UNSIGNED |= {"minui": "min", "minu": "min", "maxui": "max", "maxu": "max"}
_UNSIGNED |= {"remui": "mod", "remu": "mod"}
_SIGNED_CASTS = ("index_cast", "extsi", "trunci", "casts")
_UNSIGNED_CASTS = ("index_castui", "extui", "castu")
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def whole_range(type_: Type) -> Interval:
    half = 1 << (width(type_) - 1)
    return (0, 1) if half == 1 else (-half, half - 1)


def hull(one: Interval, other: Interval) -> Interval:
    return min(one[0], other[0]), max(one[1], other[1])


def result_range(op: Op, operands: Sequence[Interval]) -> Interval:
    """For an op from integers to one integer. One that may wrap round may give anything."""
    least, most = whole_range(op.result.type)
    found = _unwrapped(op, operands)
    return found if found and least <= found[0] and found[1] <= most else (least, most)


def map_ranges(map_: AffineMap, operands: Sequence[Interval]) -> list[Interval]:
    def of(expr: AffineExpr) -> Interval:
        match expr:
            case Dim(position):
                return operands[position]
            case Symbol(position):
                return operands[map_.dims + position]
            case Binary(operator, left, right):
                low, high = combined(operator, of(left), of(right)) or WORD
                return (low, high) if WORD[0] <= low and high <= WORD[1] else WORD
        return expr, expr

    return [of(result) for result in map_.results]


def extreme(operator: str, ranges: Sequence[Interval]) -> Interval:
    """The range of their `min` or their `max`."""
    return reduce(lambda left, right: combined(operator, left, right) or WORD, ranges)


def combined(operator: str, left: Interval, right: Interval) -> Interval | None:
    if operator == "-":
        return left[0] - right[1], left[1] - right[0]
    if operator in ("mod", "floordiv", "ceildiv") and right[0] <= 0:
        return None
    if operator == "mod":
        return (0, right[1] - 1) if left[0] < 0 or left[1] >= right[0] else left
    corners = [OPERATORS[operator](a, b) for a in left for b in right]
    return min(corners), max(corners)


def narrowed(test: Op, holds: bool, left: Interval, right: Interval) -> tuple[Interval, Interval]:
    """The operands of a comparison that has this outcome. One is empty if that cannot be."""
    predicate = PREDICATES[test.get("predicate")]
    relation = predicate[-2:] if holds else _NEGATED[predicate[-2:]]
    if relation == "eq":
        both = max(left[0], right[0]), min(left[1], right[1])
        return both, both
    if relation == "ne":
        return _without(left, right), _without(right, left)
    if width(test.operands[0].type) == 1:  # which is -1 to a signed comparison
        return left, right
    is_swapped, gap = relation in ("gt", "ge"), int(relation in ("lt", "gt"))
    small, large = (right, left) if is_swapped else (left, right)
    if predicate.startswith("u"):
        if large[0] < 0:
            return left, right
        small = max(small[0], 0), small[1]
    small = small[0], min(small[1], large[1] - gap)
    large = max(large[0], small[0] + gap), large[1]
    return (large, small) if is_swapped else (small, large)


def _without(values: Interval, other: Interval) -> Interval:
    if other[0] != other[1]:
        return values
    return values[0] + (values[0] == other[0]), values[1] - (values[1] == other[0])


def _is_possible(test: Op, holds: bool, operands: Sequence[Interval]) -> bool:
    return all(low <= high for low, high in narrowed(test, holds, *operands))


def _unwrapped(op: Op, operands: Sequence[Interval]) -> Interval | None:
    name = op.name.partition(".")[2]
    if op.name in ("affine.apply", "affine.min", "affine.max"):
        return extreme(name, map_ranges(op.get("map"), operands))
    if op.dialect not in ("arith", "index"):
        return None
    if name == "constant":
        number = op.get("value")
        return (int(number), int(number)) if isinstance(number, int) else None
    if name == "cmpi":
        return int(not _is_possible(op, False, operands)), int(_is_possible(op, True, operands))
    if name == "select":
        (least, most), chosen, other = operands
        return hull(chosen if most else other, chosen if least else other)
    if name in _UNSIGNED_CASTS:
        bits = width(op.operands[0].type)
        return operands[0] if operands[0][0] >= 0 else (0, (1 << bits) - 1)
    if not operands or width(op.operands[0].type) == 1:
        return None
    if name in _SIGNED_CASTS:
        return operands[0]
    return _binary(name, *operands) if len(operands) == 2 else None


def _binary(name: str, left: Interval, right: Interval) -> Interval | None:
    if name in _SIGNED:
        return combined(_SIGNED[name], left, right)
    natural = [side for side in (left, right) if side[0] >= 0]
    if name in _UNSIGNED and len(natural) == 2:
        return combined(_UNSIGNED[name], left, right)
    if name in ("andi", "and", "minui", "minu") and natural:
        return 0, min(high for _, high in natural)
    if name in ("remui", "remu") and right[0] > 0:
        return 0, right[1] - 1
    if len(natural) == 2 and right[1] < 64:
        powers = 1 << right[0], 1 << right[1]
        if name in ("shli", "shl"):
            return combined("*", left, powers)
        if name in ("shrui", "shrsi", "shru", "shrs"):
            return combined("floordiv", left, powers)
    return None
