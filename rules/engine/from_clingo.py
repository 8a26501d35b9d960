"""Turns what clingo has parsed or derived into this engine's records, and values back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import count

import clingo
from clingo import Symbol, SymbolType
from clingo.ast import AST, AggregateFunction, ASTType, BinaryOperator, UnaryOperator
from msgspec.structs import replace

from insitu.ir import InputError, Location
from insitu.rules.engine.syntax import (
    GREATEST,
    LEAST,
    MIRRORED,
    OPPOSITE,
    Aggregate,
    Atom,
    Comparison,
    Compound,
    Constant,
    Element,
    Literal,
    Operation,
    Range,
    Rule,
    Term,
    Variable,
    Word,
    subterms,
    variables,
)
from insitu.rules.engine.terms import MOST_BITS, value_of

_UNARY = {UnaryOperator.Minus: "-{}", UnaryOperator.Negation: "~{}", UnaryOperator.Absolute: "|{}|"}
_BINARY = {
    BinaryOperator.XOr: "^",
    BinaryOperator.Or: "?",
    BinaryOperator.And: "&",
    BinaryOperator.Plus: "+",
    BinaryOperator.Minus: "-",
    BinaryOperator.Multiplication: "*",
    BinaryOperator.Division: "/",
    BinaryOperator.Modulo: "\\",
    BinaryOperator.Power: "**",
}
_SIGNS = (">", "<", "<=", ">=", "!=", "=")  # in the order of clingo's ComparisonOperator
_FUNCTIONS = {
    AggregateFunction.Count: "#count",
    AggregateFunction.Sum: "#sum",
    AggregateFunction.SumPlus: "#sum+",
    AggregateFunction.Min: "#min",
    AggregateFunction.Max: "#max",
}


def from_symbol(symbol: Symbol) -> Hashable:
    kind = symbol.type
    if kind == SymbolType.Number:
        return symbol.number
    if kind == SymbolType.String:
        return symbol.string
    if kind == SymbolType.Function:
        return Word(symbol.name, tuple(map(from_symbol, symbol.arguments)))
    return LEAST if kind == SymbolType.Infimum else GREATEST


def to_symbol(value: Hashable) -> Symbol:
    if isinstance(value, Word):
        return clingo.Function(value.name, list(map(to_symbol, value.arguments)))
    return clingo.Number(value) if isinstance(value, int) else clingo.String(str(value))


def rule_from(tree: AST, file: str, lines: Sequence[bytes] = ()) -> Rule:
    """Of a rule without pools. `lines` are its file's, since clingo wraps large numbers round."""
    reader = _Reader(file, lines)
    head = reader.atom(tree.head.atom.symbol)
    body = _with_shared_variables(head, reader.body(tree.body))
    text = f"{tree.head} :- {', '.join(map(str, tree.body))}." if tree.body else f"{tree.head}."
    if reader.has_large_number:
        begin, end = tree.location
        text = b" ".join(line.strip() for line in lines[begin.line - 1 : end.line]).decode()
    return Rule(head, body, text, reader.place(tree))


class _Reader:
    def __init__(self, file: str, lines: Sequence[bytes]) -> None:
        self._file, self._lines, self._serial = file, lines, count()
        self._pending: list[Literal] = []  # what binds the variables that stand in for terms
        self.has_large_number = False

    def place(self, tree: AST) -> Location:
        begin = tree.location.begin
        return Location(self._file, begin.line, begin.column)

    def body(self, literals: Sequence[AST]) -> tuple[Literal, ...]:
        found = [each for literal in literals for each in self._literal(literal)]
        pending, self._pending = self._pending, []
        return (*found, *pending)

    def atom(self, tree: AST, *, is_negated: bool = False) -> Atom:
        terms = tuple([self._term(each, is_negated) for each in tree.arguments])
        return Atom(tree.name, terms, self.place(tree), is_negated)

    def _literal(self, literal: AST) -> Iterator[Literal]:
        tree, is_negated, place = literal.atom, bool(literal.sign), self.place(literal)
        zero = Constant(0, place)
        if tree.ast_type == ASTType.SymbolicAtom:
            atom = self.atom(tree.symbol, is_negated=is_negated)
            yield atom if is_negated else replace(atom, terms=tuple(map(self._plain, atom.terms)))
        elif tree.ast_type == ASTType.BooleanConstant:
            yield Comparison("=" if bool(tree.value) != is_negated else "!=", (zero, zero))
        elif tree.ast_type == ASTType.BodyAggregate:
            yield replace(self._aggregate(tree, place), is_negated=is_negated)
        else:
            terms = [self._term(each) for each in (tree.term, *(g.term for g in tree.guards))]
            signs = [_SIGNS[guard.comparison] for guard in tree.guards]
            chain = [Comparison(sign, (terms[i], terms[i + 1])) for i, sign in enumerate(signs)]
            if not is_negated:
                yield from chain
            elif len(chain) == 1:
                yield Comparison(OPPOSITE[signs[0]], chain[0].terms)
            else:
                yield Aggregate("#count", (Element((), tuple(chain)),), ("=",), (zero,), place)

    def _aggregate(self, tree: AST, place: Location) -> Aggregate:
        signs, terms = [], []
        for guard, is_left in (tree.left_guard, True), (tree.right_guard, False):
            if guard:
                sign = _SIGNS[guard.comparison]
                signs.append(MIRRORED[sign] if is_left else sign)
                terms.append(self._term(guard.term))
        outer, self._pending = self._pending, []
        elements = [
            Element(tuple(map(self._term, each.terms)), self.body(each.condition))
            for each in tree.elements
        ]
        self._pending = outer
        function = _FUNCTIONS[AggregateFunction(tree.function)]
        return Aggregate(function, tuple(elements), tuple(signs), tuple(terms), place)

    def _fresh(self, place: Location) -> Variable:
        return Variable(f"_'{next(self._serial)}", place)

    def _plain(self, term: Term) -> Term:
        if isinstance(term, Compound):
            return replace(term, terms=tuple(map(self._plain, term.terms)))
        if not isinstance(term, Operation):
            return term
        result = self._fresh(term.place)
        self._pending.append(Comparison("=", (result, term)))
        return result

    def _term(self, tree: AST, may_be_any: bool = False) -> Term:
        kind, place = tree.ast_type, self.place(tree)
        if kind == ASTType.Variable:
            is_nameless = tree.name == "_" and not may_be_any
            return self._fresh(place) if is_nameless else Variable(tree.name, place)
        if kind == ASTType.SymbolicTerm:
            return Constant(self._constant(tree), place)
        if kind == ASTType.Interval:
            number = self._fresh(place)
            self._pending.append(Range((number, self._term(tree.left), self._term(tree.right))))
            return number
        if kind == ASTType.Function:
            terms = tuple([self._term(each, may_be_any) for each in tree.arguments])
            if tree.external:
                return Operation(f"@{tree.name}({','.join(['{}'] * len(terms))})", terms, place)
            return _folded(Compound(tree.name, terms, place))
        if kind == ASTType.UnaryOperation:
            form = _UNARY[UnaryOperator(tree.operator_type)]
            return _folded(Operation(form, (self._term(tree.argument),), place))
        form = f"{{}} {_BINARY[BinaryOperator(tree.operator_type)]} {{}}"
        return _folded(Operation(form, (self._term(tree.left), self._term(tree.right)), place))

    def _constant(self, tree: AST) -> Hashable:
        value = from_symbol(tree.symbol)
        if not isinstance(value, int) or not self._lines:
            return value
        begin, end = tree.location
        digits = self._lines[begin.line - 1][begin.column - 1 : end.column - 1]
        if len(digits) > MOST_BITS or int(digits, 0).bit_length() > MOST_BITS:
            raise InputError(self.place(tree), f"no number may have over {MOST_BITS} bits")
        self.has_large_number |= int(digits, 0) != value
        return int(digits, 0)


def _folded(term: Compound | Operation) -> Term:
    """Raises InputError for arithmetic on plain numbers that has no result."""
    values = [each.value for each in term.terms if isinstance(each, Constant)]
    if len(values) < len(term.terms):
        return term
    if isinstance(term, Operation) and not all(isinstance(each, int) for each in values):
        return term
    return Constant(value_of(term, {}), term.place)


def _with_shared_variables(head: Atom, body: tuple[Literal, ...]) -> tuple[Literal, ...]:
    outer = variables(*head.terms, *(term for literal in body for term in literal.terms))
    found: list[Literal] = []
    for literal in body:
        if isinstance(literal, Aggregate):
            parts = [part for each in literal.elements for part in (each, *each.body)]
            inner = variables(*(term for part in parts for term in part.terms))
            literal = replace(literal, shared=frozenset(inner & outer))
        found.append(literal)
    return _without_needless_results(head, found)


def _without_needless_results(head: Atom, body: list[Literal]) -> tuple[Literal, ...]:
    """`S = #sum{...}, S > 9` becomes `#sum{...} > 9`, so that not each possible sum is listed."""
    terms = subterms(*head.terms, *(term for literal in body for term in literal.terms))
    mentions = Counter(term.name for term in terms if isinstance(term, Variable))
    aggregates = [each for each in body if isinstance(each, Aggregate)]
    mentions.update(name for each in aggregates for name in each.shared)
    for aggregate in aggregates:
        if aggregate.signs != ("=",) or aggregate.is_negated:
            continue
        if not isinstance(result := aggregate.terms[0], Variable):
            continue
        tests = {}
        for test in body:
            if isinstance(test, Comparison) and test.sign != "=":
                left, right = test.terms
                if isinstance(left, Variable) and left.name == result.name:
                    tests[test] = test.sign, right
                elif isinstance(right, Variable) and right.name == result.name:
                    tests[test] = MIRRORED[test.sign], left
        if tests and len(tests) == mentions[result.name] - 1:
            signs, limits = zip(*tests.values(), strict=True)
            body[body.index(aggregate)] = replace(aggregate, signs=signs, terms=limits)
            body = [each for each in body if each not in tests]
    return tuple(body)
