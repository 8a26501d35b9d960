"""Rewrites a user's rule so that grounding it checks its arithmetic and counts its matches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import clingo
from clingo import String, Symbol, SymbolType, ast
from clingo.ast import AST, ASTType, BinaryOperator, UnaryOperator

from insitu.rules.ground.evaluation import Rule
from insitu.rules.ground.relations import quoted
from insitu.rules.ground.rule_limits import FAULT, RuleLimits, exact
from insitu.rules.ground.rule_trees import ARITHMETIC, children, error_at, variables, walk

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


def guarded(rules: Iterable[Rule]) -> str:
    """Rules that derive the same, and are to be ground with a `RuleLimits` as their context."""
    texts = [text for rule in rules for text in _guarded(rule)]
    return "\n".join([*texts, f":- {FAULT}(Place, Cause), @refuse(Place, Cause) = 1."])


def check_grounding(rules: Iterable[Rule], facts: Iterable[str], tensors: int) -> None:
    """Raises InputError unless the rules, as they are, can be safely ground over these facts."""
    control = clingo.Control(["--warn=none"])
    control.add("\n".join([guarded(rules), *facts]))
    control.ground(context=RuleLimits(tensors))


def _guarded(rule: Rule) -> Iterator[str]:
    if not rule.tree.body and not _holds(rule.head, *ARITHMETIC, ASTType.Interval):
        yield rule.text  # a file may hold thousands of such facts
        return
    naming = _IntervalNames()
    tree = naming(folded(rule.file, rule.tree))
    body, place = [*tree.body, *naming.ranges], _place(rule.file, tree)
    yield _text(str(_TrapFree()(tree.head)), body, place)
    # Each computation gets a rule of its own, which fails only where the rest of the body lets it.
    for term, premises in _computations(tree.head, body):
        head = f"{FAULT}({_place(rule.file, term)}, _Cause')"
        test = f"{FAULT}(_Cause') = {_Exact()(term)}"
        yield _text(head, _connected(premises, variables(term)), place, test)


def _text(head: str, body: Sequence[AST], place: str, *tests: str) -> str:
    counts = (f"@count_match({place}, {', '.join(names)}) = 1" for names in _counted(body))
    literals = [*(str(_TrapFree()(literal)) for literal in body), *counts, *tests]
    return f"{head} :- {'; '.join(literals) or '#true'}."


def _place(file: str, tree: AST) -> str:
    return f"({quoted(file)}, {tree.location.begin.line}, {tree.location.begin.column})"


def _counted(body: Sequence[AST]) -> list[tuple[str, ...]]:
    """The variables whose matches are counted. A body that joins nothing needs no count.

    Comparisons may reject every match of a vast join, so the joins of all but one atom count too.
    """
    atoms = [variables(literal) for literal in body if _is_positive_atom(literal)]
    ranges = [variables(literal) for literal in body if _holds(literal, ASTType.Interval)]
    # clingo also takes `0 < X < 9` for an interval.
    bounded = variables(*filter(_is_inequality, body)).difference(*atoms, *ranges)
    ranges += [{name} for name in sorted(bounded)]
    sources = [*atoms, *ranges]
    joins = [set().union(*sources)]
    joins += [set().union(*sources[:at], *sources[at + 1 :]) for at in range(len(sources))]
    wide = (join for join in joins if join and not any(join <= atom for atom in atoms))
    return sorted({tuple(sorted(join)) for join in wide})


def _computations(head: AST, body: Sequence[AST]) -> Iterator[tuple[AST, list[AST]]]:
    """Each outermost term of arithmetic, with literals that can be matched without its result."""
    done: list[AST] = []
    pending = sorted(body, key=lambda literal: _holds(literal, *ARITHMETIC))
    while any(_holds(literal, *ARITHMETIC) for literal in pending):
        group = _next_to_match(done, pending)
        for term in (term for literal in group for term in _outermost_arithmetic(literal)):
            # clingo solves `born(T, S + 1)` for S. Such a term is checked once S is known.
            is_bound = variables(term) <= variables(*done)
            yield term, done if is_bound else done + group
        done, pending = done + group, [literal for literal in pending if literal not in group]
    for term in _outermost_arithmetic(head):
        yield term, list(body)


def _next_to_match(done: list[AST], pending: list[AST]) -> list[AST]:
    """One literal if possible. Some bind a variable only together, as `0 < X, X < 9` do."""
    plain = [literal for literal in pending if not _holds(literal, *ARITHMETIC)]
    groups = [plain, *([literal] for literal in pending)]
    return next((group for group in groups if group and _is_safe(done + group)), pending)


def _is_safe(body: Sequence[AST]) -> bool:
    """True if these literals bind all their variables."""
    control = clingo.Control(logger=lambda *_: None)
    try:
        control.add(f":- {'; '.join(map(str, body))}.")
        control.ground([])
    except RuntimeError:
        return False
    return True


def _connected(literals: Sequence[AST], names: set[str]) -> list[AST]:
    """Those that bear on these variables. The others would only multiply the matches."""
    while True:
        found = [literal for literal in literals if variables(literal) & names]
        if variables(*found) <= names:
            return found
        names = names | variables(*found)


def _outermost_arithmetic(tree: AST) -> Iterator[AST]:
    if tree.ast_type not in ARITHMETIC:
        for child in children(tree):
            yield from _outermost_arithmetic(child)
    elif not any(str(part) == "_" for part in walk(tree)):  # which has no value to check
        yield tree


def _is_positive_atom(literal: AST) -> bool:
    return not literal.sign and literal.atom.ast_type == ASTType.SymbolicAtom


def _is_inequality(literal: AST) -> bool:
    guards = (part for part in walk(literal) if part.ast_type == ASTType.Guard)
    return any(guard.comparison != ast.ComparisonOperator.Equal.value for guard in guards)


def _holds(tree: AST, *kinds: ASTType) -> bool:
    return any(part.ast_type in kinds for part in walk(tree))


def _form(term: AST) -> Symbol:
    if term.ast_type == ASTType.UnaryOperation:
        return String(_UNARY[UnaryOperator(term.operator_type)])
    return String(f"{{}} {_BINARY[BinaryOperator(term.operator_type)]} {{}}")


def _exactly(term: AST) -> AST:
    form = ast.SymbolicTerm(term.location, _form(term))
    return ast.Function(term.location, "exact", [form, *children(term)], external=True)


class _Arithmetic(ast.Transformer):
    """Rewrites each operation, the innermost first."""

    def rewritten(self, term: AST) -> AST:
        raise NotImplementedError

    def visit_UnaryOperation(self, term: AST) -> AST:
        return self.rewritten(term.update(**self.visit_children(term)))

    visit_BinaryOperation = visit_UnaryOperation


class _Exact(_Arithmetic):
    def rewritten(self, term: AST) -> AST:
        return _exactly(term)


class _TrapFree(_Arithmetic):
    """clingo's own division crashes on the least number over -1."""

    def rewritten(self, term: AST) -> AST:
        return _exactly(term) if _form(term).string in ("{} / {}", "{} \\ {}") else term


class _Folding(_Arithmetic):
    def __init__(self, file: str) -> None:
        self._file = file

    def rewritten(self, term: AST) -> AST:
        operands = children(term)
        constants = [each.symbol for each in operands if each.ast_type == ASTType.SymbolicTerm]
        if len(constants) < len(operands) or any(x.type != SymbolType.Number for x in constants):
            return term
        result = exact(_form(term), *constants)
        if result.match(FAULT, 1):
            raise error_at(self._file, term, result.arguments[0].string)
        return ast.SymbolicTerm(term.location, result)


def folded(file: str, tree: AST) -> AST:
    """With the arithmetic on plain numbers done. Raises InputError if some has no result."""
    return _Folding(file)(tree)


class _IntervalNames(ast.Transformer):
    """Puts a variable for each interval, so that its numbers can be counted as matches."""

    def __init__(self) -> None:
        self.ranges: list[AST] = []  # the literals that bind those variables

    def visit_Interval(self, term: AST) -> AST:
        term = term.update(**self.visit_children(term))
        name = ast.Variable(term.location, f"_Range'{len(self.ranges)}")
        equal = ast.Comparison(name, [ast.Guard(ast.ComparisonOperator.Equal, term)])
        self.ranges.append(ast.Literal(term.location, ast.Sign.NoSign, equal))
        return name
