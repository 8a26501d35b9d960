"""Integers that change by the same amount on each trip of a loop with constant bounds.

Front ends wrap and clamp an index before they use it, often in `i32`. Each such test is settled
here if it goes the same way on every trip.
"""

from __future__ import annotations

import operator

from msgspec import Struct

from insitu.analysis.forms.editing import Uses
from insitu.ir import Index, Op, Value
from insitu.ir.indices import WIDTH, Formula, Term, counters, width

_DEEPEST = 64
# By `arith.cmpi`'s predicate: slt, sle, sgt and sge.
_SIGNED_ORDERS = {2: operator.lt, 3: operator.le, 4: operator.gt, 5: operator.ge}
_OPERATORS = {"arith.addi": "+", "arith.subi": "-", "arith.muli": "*"}
_OPERATORS |= {"arith.minsi": "min", "arith.maxsi": "max"}
_FORMULAS = ("affine.apply", "affine.min", "affine.max")
_CASTS = ("arith.index_cast", "arith.extsi", "arith.trunci")


class Progression(Struct, frozen=True):
    first: int
    step: int = 0


class Progressions:
    def __init__(self, uses: Uses, loop: Op, trips: int) -> None:
        self._uses, self._trips = uses, trips
        (counter,) = counters(loop)
        start, step = (uses.indices.constant(each) for each in (counter.start, counter.step))
        assert start is not None and step is not None
        self._known: dict[Value, Progression | None] = {counter.value: Progression(start, step)}

    def of(self, index: Index, depth: int = 0) -> Progression | None:
        if isinstance(index, int):
            return Progression(index)
        if index not in self._known:
            op, bits = self._uses.maker(index), width(index.type)
            is_followed = 1 < bits <= WIDTH and depth < _DEEPEST
            found = self._of_op(op, depth + 1) if op and is_followed else None
            self._known[index] = found if self._fits(found, bits) else None
        return self._known[index]

    def _ends(self, progression: Progression) -> tuple[int, int]:
        return progression.first, progression.first + progression.step * (self._trips - 1)

    def _fits(self, found: Progression | None, bits: int) -> bool:
        """False if it would wrap round."""
        return found is not None and all(abs(end) < 1 << (bits - 1) for end in self._ends(found))

    def _of_op(self, op: Op, depth: int) -> Progression | None:
        if op.name in _OPERATORS:
            left, right = (self.of(operand, depth) for operand in op.operands)
            return self._combined(_OPERATORS[op.name], left, right)
        if op.name in _CASTS:
            return self.of(op.operands[0], depth)
        if op.name == "arith.select":
            holds = self._settled(op.operands[0], depth)
            return None if holds is None else self.of(op.operands[1 if holds else 2], depth)
        if op.name == "arith.constant" or op.name in _FORMULAS:
            term = self._uses.indices.term(op.results[0])
            return None if term is op.results[0] else self._of_term(term, depth)
        return None

    def _of_term(self, term: Term, depth: int) -> Progression | None:
        if not isinstance(term, Formula):
            return self.of(term, depth)
        left, right = self._of_term(term.left, depth), self._of_term(term.right, depth)
        found = self._combined(term.operator, left, right)
        return found if self._fits(found, WIDTH) else None

    def _combined(
        self, name: str, left: Progression | None, right: Progression | None
    ) -> Progression | None:
        if left is None or right is None:
            return None
        if name == "+":
            return Progression(left.first + right.first, left.step + right.step)
        if name == "-":
            return Progression(left.first - right.first, left.step - right.step)
        if name == "*" and not (left.step and right.step):
            step = left.first * right.step + left.step * right.first
            return Progression(left.first * right.first, step)
        if name in ("min", "max"):
            ends = tuple(map(min if name == "min" else max, self._ends(left), self._ends(right)))
            return next((side for side in (left, right) if self._ends(side) == ends), None)
        return None

    def _settled(self, condition: Value, depth: int) -> bool | None:
        op = self._uses.maker(condition)
        if op is None or op.name != "arith.cmpi" or op.get("predicate") not in _SIGNED_ORDERS:
            return None
        left, right = (self.of(operand, depth) for operand in op.operands)
        if left is None or right is None:
            return None
        first, last = map(_SIGNED_ORDERS[op.get("predicate")], self._ends(left), self._ends(right))
        return bool(first) if first == last else None
