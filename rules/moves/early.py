"""Works out an offset, a size, a condition or a view of a memref before the program does.

Only ops without effects are run early, and only those that cannot fail. A tensor may be read: it
keeps the element until the program's own read, so the rules need not know of the early one.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.ir import INDEX, Op, Value
from insitu.ir.indices import Formula, Term, width
from insitu.ir.intervals import Intervals
from insitu.rules.model.graph import Graph, Node, Point, Recipe, Scope, Step
from insitu.rules.model.views import MEMREF_VIEWS, Expand, Slice, View, static

_DEEPEST = 32  # ops in a row; a value with a longer history stays where it is
_DIVISIONS = ("div", "rem")


class EarlyValues:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._indices = graph, graph.indices
        self._intervals = Intervals(graph.indices)
        self._made: dict[tuple[Value, Point], Value | None] = {}

    def terms(self, terms: Sequence[Term], scope: Scope, point: Point) -> tuple[Term, ...] | None:
        """The same numbers, in terms of what can be known at a point."""
        found = [self._term(term, scope, point, 0) for term in terms]
        return None if None in found else tuple(term for term in found if term is not None)

    def steps(self, steps: Sequence[Step], scope: Scope, point: Point) -> tuple[Step, ...] | None:
        """The same views, in terms of what can be known at a point."""
        found = []
        for view, type_ in steps:
            if (known := self._view(view, scope, point)) is None:
                return None
            found.append((known, type_))
        return tuple(found)

    def _view(self, view: View, scope: Scope, point: Point) -> View | None:
        if isinstance(view, Slice):
            parts = view.offsets, view.sizes, view.strides
            offsets, sizes, strides = (self.terms(p, scope, point) for p in parts)
            if offsets is None or sizes is None or strides is None:
                return None
            kept = [size for d, size in enumerate(sizes) if d not in view.dropped]
            known = Slice(offsets, sizes, strides, static(kept))
            return known if known.dropped == view.dropped else None
        if isinstance(view, Expand):
            sizes = self.terms(view.sizes, scope, point)
            return None if sizes is None else replace(view, sizes=sizes)
        return view

    def value(self, value: Value, scope: Scope, point: Point, depth: int = 0) -> Value | None:
        if self._is_known(value, scope, point):
            return value
        if (value, point) not in self._made:
            self._made[value, point] = self._recomputed(value, scope, point, depth + 1)
        return self._made[value, point]

    def _is_known(self, value: Value, scope: Scope, point: Point) -> bool:
        birth = self._graph.born.get(value)
        return birth is not None and birth[1] < point and scope.sees(birth[0])

    def _term(self, term: Term, scope: Scope, point: Point, depth: int) -> Term | None:
        if isinstance(term, Value) and not self._is_known(term, scope, point):
            term = self._indices.term(term)
        if isinstance(term, Formula):
            left, right = (self._term(s, scope, point, depth) for s in (term.left, term.right))
            return None if left is None or right is None else Formula(term.operator, left, right)
        return term if isinstance(term, int) else self.value(term, scope, point, depth)

    def _recomputed(self, value: Value, scope: Scope, point: Point, depth: int) -> Value | None:
        op = self._indices.definitions.get(value)
        if op is None or depth > _DEEPEST:
            return None
        is_number = bool(width(value.type)) and self._cannot_fail(op)
        if not is_number and op.name not in MEMREF_VIEWS:
            return None
        operands: list[Term | Node] = []
        for position, operand in enumerate(op.operands):
            found: Term | Node | None
            if node := self._graph.taken.get((op, position)):
                found = node if self._is_known(operand, scope, point) else None
            elif operand.type == INDEX:
                found = self._term(operand, scope, point, depth)
            else:
                found = self.value(operand, scope, point, depth)
            if found is None:
                return None
            operands.append(found)
        early = Value(value.type, value.location)
        self._graph.recipes[early] = Recipe(op, tuple(operands))
        if is_number:
            self._indices.assume(early, value)
        return early

    def _cannot_fail(self, op: Op) -> bool:
        if op.name == "tensor.extract" and op not in self._graph.unknown:
            shape = getattr(op.operands[0].type, "shape", ())
            reach = (self._intervals.of(self._indices.term(i)) for i in op.operands[1:])
            return all(0 <= lo <= hi < (n or 0) for (lo, hi), n in zip(reach, shape, strict=True))
        if op.dialect != "arith" or len(op.results) != 1:
            return False
        divides = any(word in op.name for word in _DIVISIONS)
        return not divides or (self._indices.constant(op.operands[1]) or 0) > 0
