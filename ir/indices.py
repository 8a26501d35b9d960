"""What is known about integer values: formulas over loop counters and unknowns.

A term stands for a signed 64-bit integer, and its operators wrap round as the machine's do. A
narrower value stands for its sign extension.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, reduce
from typing import Any

from msgspec import Struct

from insitu.ir import affine
from insitu.ir.dominance import Dominance, definitions
from insitu.ir.program import Index, Op, Program, Value
from insitu.ir.types import INDEX, MemRefType, PlainType, TensorType, Type


class Formula(Struct, frozen=True):
    operator: str  # a key of OPERATORS
    left: Term
    right: Term


Term = int | Value | Formula  # a Value here is a loop counter or an unknown


class Counter(Struct, frozen=True):
    """A loop counter, which takes the values of `range(start, stop, step)`."""

    value: Value
    start: Index
    stop: Index
    step: Index


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {**affine.OPERATORS, "min": min, "max": max}
_EXACT = {"arith.addi": "+", "arith.muli": "*", "arith.minsi": "min", "arith.maxsi": "max"}
_EXACT |= {"arith.floordivsi": "floordiv", "arith.ceildivsi": "ceildiv"}
# Exact where both sides are positive.
_DIVISIONS = {"arith.divsi": "floordiv", "arith.divui": "floordiv", "arith.ceildivui": "ceildiv"}
_DIVISIONS |= {"arith.remsi": "mod", "arith.remui": "mod"}
_LARGEST_FORMULA = 64  # a value with a longer history counts as an unknown
WIDTH = 64


class Indices:
    """Formulas for the values of one program.

    Given the `module`, it also knows that an op which repeats one that dominates it has its value.
    """

    def __init__(self, definitions: Mapping[Value, Op] | None, module: Op | None = None) -> None:
        if definitions is not None:
            self.definitions = definitions
        self.sizes: set[Term] = set()  # terms that the program is sure to use as a tensor's size
        self._module = module
        self._terms: dict[Value, Term] = {}
        self._latest: dict[tuple[object, ...], Value] = {}  # by op and operands

    @staticmethod
    def of(program: Program) -> Indices:
        return Indices(None, program.module)

    @cached_property
    def definitions(self) -> Mapping[Value, Op]:
        """A program of constant sizes may never ask."""
        assert self._module
        return definitions(self._module)

    @cached_property
    def _dominance(self) -> Dominance:
        assert self._module
        return Dominance(self._module)

    def term(self, index: Index, depth: int = 0) -> Term:
        if isinstance(index, int) or depth > _LARGEST_FORMULA:
            return index
        if index not in self._terms:
            self._terms[index] = index
            term = self._expand(index, depth + 1)
            self._terms[index] = term if is_small(term) else index
        return self._terms[index]

    def expand(self, term: Term) -> Term:
        """A formula with each of its values replaced by what is known of it."""
        if isinstance(term, Formula):
            return combine(term.operator, self.expand(term.left), self.expand(term.right))
        return self.term(term)

    def assume(self, value: Value, term: Term) -> None:
        self._terms[value] = self.expand(term)

    def constant(self, index: Index) -> int | None:
        term = self.term(index)
        return term if isinstance(term, int) else None

    def counter(self, value: Value) -> Counter | None:
        op = self.definitions.get(value)
        return next((c for c in counters(op) if c.value is value), None) if op else None

    def trips(self, op: Op) -> int | None:
        """How often a counted loop runs its body, where that is constant."""
        total, found = 1, counters(op)
        for counter in found:
            start, stop, step = map(self.constant, (counter.start, counter.stop, counter.step))
            if start is None or stop is None or step is None or step <= 0:
                return None
            total *= max(0, -((start - stop) // step))
        return total if found else None

    def _expand(self, value: Value, depth: int) -> Term:
        op = self.definitions.get(value)
        if op is None or op.regions or not isinstance(value.type, PlainType):
            return value
        if op.name == "arith.constant":
            number = op.get("value")
            return wrapped(int(number)) if isinstance(number, int) else value
        if op.name in ("tensor.dim", "memref.dim"):
            shaped, dimension = op.operands[0].type, self.term(op.operands[1], depth)
            shape = (shaped.shape or ()) if isinstance(shaped, TensorType | MemRefType) else ()
            known = isinstance(dimension, int) and 0 <= dimension < len(shape)
            size = shape[dimension] if known and isinstance(dimension, int) else None
            return value if size is None else size
        if op.dialect not in ("arith", "affine") and op.name != "tensor.extract":
            return value
        if value.type != INDEX or op.name == "tensor.extract":
            return self._numbered(value, op, depth)
        terms = [self.term(operand, depth) for operand in op.operands]
        if op.name in _EXACT:
            return combine(_EXACT[op.name], *terms)
        if op.name == "arith.subi":
            return combine("+", terms[0], combine("*", terms[1], -1))
        if op.name in _DIVISIONS and all(isinstance(term, int) and term > 0 for term in terms):
            return combine(_DIVISIONS[op.name], *terms)
        if op.name == "arith.index_cast" and _is_signed_word(op.operands[0].type):
            return terms[0]
        if op.name == "arith.index_castui" and isinstance(terms[0], int):
            return wrapped(terms[0] % (1 << (width(op.operands[0].type) or WIDTH)))
        if op.name in ("affine.apply", "affine.min", "affine.max"):
            map_, name = op.get("map"), op.name.removeprefix("affine.")
            results = [_substitute(result, terms, map_.dims) for result in map_.results]
            return reduce(lambda left, right: combine(name, left, right), results)
        return self._numbered(value, op, depth)

    def _numbered(self, value: Value, op: Op, depth: int) -> Value:
        """Value numbering: the same op on the same integers and tensors gives the same unknown."""
        types = [operand.type for operand in op.operands]
        is_pure = all(isinstance(t, TensorType) or 0 < width(t) <= WIDTH for t in types)
        if self._module is None or len(op.results) > 1 or not width(value.type) or not is_pure:
            return value
        terms = (self.term(operand, depth) for operand in op.operands)
        key = op.name, id(op.attributes), value.type, *types, *terms
        earlier = self._latest.get(key)
        if earlier and self._dominance.dominates(self.definitions[earlier], op):
            return earlier
        self._latest[key] = value
        return value


@cache
def width(type_: Type) -> int:
    """The bits of an index or a signless integer, and 0 for any other type."""
    if type_ == INDEX:
        return WIDTH
    match = re.fullmatch(r"i(\d+)", type_.text) if isinstance(type_, PlainType) else None
    return int(match[1]) if match else 0


def wrapped(number: int) -> int:
    half = 1 << (WIDTH - 1)
    return (number + half) % (2 * half) - half


def _is_signed_word(type_: Type) -> bool:
    """An `i1` is left out because its constant `true` reads as 1, not as -1."""
    return 1 < width(type_) <= WIDTH


def counters(op: Op) -> list[Counter]:
    """The counters of a counted loop, and none for any other op."""
    if op.name == "scf.for":
        is_signed = "unsignedCmp" not in op.attributes and _is_signed_word(op.operands[0].type)
        return [Counter(op.body.arguments[0], *op.operands[:3])] if is_signed else []
    if op.name == "scf.forall":
        names = ("staticLowerBound", "staticUpperBound", "staticStep")
        bounds = [op.mixed(n, part) for n, part in zip(names, op.segments(), strict=False)]
        return [Counter(*row) for row in zip(op.body.arguments, *bounds, strict=False)]
    if op.name == "scf.parallel":
        return [Counter(*row) for row in zip(op.body.arguments, *op.segments()[:3], strict=True)]
    if op.name == "affine.for":
        maps = op.get("lowerBoundMap"), op.get("upperBoundMap")
        start, stop = map(_bound, maps, op.segments())
        if start is not None and stop is not None:
            return [Counter(op.body.arguments[0], start, stop, op.get("step"))]
    return []


def _bound(map_: affine.AffineMap, operands: tuple[Value, ...]) -> Index | None:
    """An affine loop's bound, if it is one constant or one operand."""
    if len(map_.results) != 1 or isinstance(map_.results[0], affine.Binary):
        return None
    bound: Index = map_.apply(operands)[0]
    return bound


def combine(operator: str, left: Term, right: Term) -> Term:
    divides = operator in ("mod", "floordiv", "ceildiv")
    if isinstance(left, int) and isinstance(right, int) and not (divides and right == 0):
        return wrapped(int(OPERATORS[operator](left, right)))
    neutral = {"+": 0, "*": 1}.get(operator)
    if neutral in (left, right):
        return right if left == neutral else left
    return Formula(operator, left, right)


def unknowns(term: Term) -> Iterator[Value]:
    if isinstance(term, Formula):
        yield from unknowns(term.left)
        yield from unknowns(term.right)
    elif isinstance(term, Value):
        yield term


def evaluate(
    term: Term,
    unknown: Callable[[Value], Any],
    operators: Mapping[str, Callable[[Any, Any], Any]] = OPERATORS,
) -> Any:
    """A term's value in any arithmetic: ints, arrays or a solver's."""
    if isinstance(term, Formula):
        sides = (evaluate(side, unknown, operators) for side in (term.left, term.right))
        return operators[term.operator](*sides)
    return term if isinstance(term, int) else unknown(term)


def is_small(term: Term) -> bool:
    """True if a formula is short enough to be worth following."""
    return _size(term) <= _LARGEST_FORMULA


def _size(term: Term) -> int:
    return 1 + _size(term.left) + _size(term.right) if isinstance(term, Formula) else 1


def _substitute(expr: affine.AffineExpr, inputs: list[Term], dims: int) -> Term:
    match expr:
        case affine.Dim(position):
            return inputs[position]
        case affine.Symbol(position):
            return inputs[dims + position]
        case affine.Binary(operator, left, right):
            sides = (_substitute(side, inputs, dims) for side in (left, right))
            return combine(operator, *sides)
    return expr
