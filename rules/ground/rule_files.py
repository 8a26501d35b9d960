"""Reads users' rule files: stratified Datalog over the public relations, and nothing more."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike, fspath

import clingo
from clingo import ast
from clingo.ast import AST, ASTType

from insitu.ir import InputError, Location
from insitu.ir.reader import load
from insitu.rules.ground.evaluation import Rule, Signature, signature
from insitu.rules.ground.relations import KINDS, PREFIX, RELATIONS, TEXT_COLUMNS
from insitu.rules.ground.rule_constants import check_constants
from insitu.rules.ground.rule_guards import folded, guarded
from insitu.rules.ground.rule_limits import LARGEST
from insitu.rules.ground.rule_trees import depth, error_at, is_word, walk
from insitu.rules.model.contents import closure

_CONFLICTS = ("conflict", 2), ("conflict", 3)
_PUBLIC = {(name, len(columns)) for name, columns in RELATIONS.items()}
_MESSAGE = re.compile(r"<string>:(\d+):(\d+)[-:\d]*: (?:error|note): ")
_IDLE = ASTType.Comment, ASTType.ShowSignature, ASTType.Defined
_MOST_POOLED, _MOST_LEVELS = 10_000, 100
_TERMS = ASTType.Variable, ASTType.SymbolicTerm
_BEYOND_DATALOG = {
    ASTType.Script: "a script",
    ASTType.Aggregate: "a choice or an aggregate",
    ASTType.HeadAggregate: "an aggregate",
    ASTType.BodyAggregate: "an aggregate",
    ASTType.Disjunction: "a disjunction or a condition",
    ASTType.ConditionalLiteral: "a condition",
    ASTType.TheoryAtom: "a theory atom",
}


def read_rules(paths: Sequence[str | PathLike[str]], taken: Iterable[str]) -> str:
    """The files' rules, prefixed and guarded. `taken` are the names of insitu's own."""
    rules = checked_rules(paths, taken)
    for path in paths:
        if path not in restricting(paths, rules):
            cause = "no conflict follows from this file: write 'conflict(NAME, Tensor) :- ...'"
            raise InputError(Location(_name(path)), cause)
    return guarded(replace(rule, tree=_Prefixer()(rule.tree)) for rule in rules)


def restricting(
    paths: Sequence[str | PathLike[str]], rules: Sequence[Rule]
) -> tuple[str | PathLike[str], ...]:
    """The files that state a conflict, and those that they need. The others only serve queries."""
    defining: defaultdict[Signature, set[str]] = defaultdict(set)
    using: defaultdict[str, set[Signature]] = defaultdict(set)
    for rule in rules:
        defining[signature(rule.head)].add(rule.file)
        using[rule.file].update(signature(atom) for atom, _ in rule.body)
    stating = [file for each in _CONFLICTS for file in defining[each]]
    files = closure(stating, lambda file: [x for each in using[file] for x in defining[each]])
    return tuple(path for path in paths if _name(path) in files)


def _name(path: str | PathLike[str]) -> str:
    return "<stdin>" if fspath(path) == "-" else fspath(path)


def checked_rules(paths: Sequence[str | PathLike[str]], taken: Iterable[str]) -> list[Rule]:
    rules = [rule for path in paths for rule in _read(fspath(path))]
    needs: dict[Signature, set[Signature]] = {}
    for rule in rules:
        needs.setdefault(signature(rule.head), set()).update(signature(a) for a, _ in rule.body)
    defined, taken = needs.keys() - set(_CONFLICTS), set(taken)
    for rule in rules:
        _check_head(rule, taken)
        for atom, _ in rule.body:
            _check_use(rule, atom, defined)
        _check_recursion(rule, needs)
    check_constants(rules)
    return rules


def _read(path: str) -> list[Rule]:
    data, file = load(path)
    try:
        text = "\n".join(data.decode("utf-8-sig").splitlines()) + "\n"
    except UnicodeDecodeError as error:
        where = Location.at(file, error.object, error.start)
        raise InputError(where, "the file is not UTF-8 text") from None
    # clingo follows an include as it parses, and aborts if its message cuts a character in two.
    # In this form both are plain syntax errors, unless they stand in a comment or a string.
    masked = re.sub(r"[^\t\n -~]", "`", text).replace("#include", "`include")
    statements = _parsed(masked, file, text)
    lines = masked.split("\n")
    for statement in statements:
        _check_form(statement, file, lines)
    # Checking the variables makes clingo work out the constants, unguarded.
    statements = [folded(file, part) for statement in statements for part in statement.unpool()]
    _with_messages(lambda logger: _ground(statements, logger), file, text)
    trees = (s for s in _parsed(text.replace("\0", " "), file, text) if s.ast_type == ASTType.Rule)
    return [Rule(file, each.location.begin.line, tree) for each in trees for tree in each.unpool()]


def _parsed(text: str, file: str, written: str) -> list[AST]:
    found: list[AST] = []
    _with_messages(lambda log: ast.parse_string(text, found.append, logger=log), file, written)
    return found[1:]  # the parser opens with a `#program` of its own


def _ground(statements: list[AST], logger: clingo.Logger) -> None:
    """Grounding no part at all still has clingo check that each variable is bound."""
    control = clingo.Control(["--warn=none"], logger)
    with ast.ProgramBuilder(control) as builder:
        for statement in statements:
            builder.add(statement)
    control.ground([])


def _with_messages(work: Callable[[clingo.Logger], None], file: str, text: str) -> None:
    messages: list[str] = []
    with suppress(RuntimeError):
        return work(lambda _, message: messages.append(message))
    *_, found = [None, *_MESSAGE.finditer(messages[0] if messages else "")]
    if not found:
        raise InputError(Location(file), "clingo cannot read these rules")
    lines = text.removesuffix("\n").split("\n")
    line, column, cause = int(found[1]), int(found[2]), found.string[found.end() :].strip()
    if line > len(lines):
        line, column = len(lines), len(lines[-1]) + 1
    rest = lines[line - 1][column - 1 :]
    if rest.startswith("#include"):
        cause = "a rule file cannot include another: give --rules once for each"
    elif cause.startswith("lexer error") and rest:
        cause = f"syntax error, unexpected {rest.split(' ')[0]!r}"
    elif cause.endswith("is unsafe"):
        cause = cause.replace("is unsafe", "is bound by no positive atom of the rule's body")
    raise InputError(Location(file, line, column), cause)


def _check_form(statement: AST, file: str, lines: list[str]) -> None:
    if statement.ast_type in _IDLE:
        return
    if len(str(statement)) > _MOST_LEVELS and depth(statement) > _MOST_LEVELS:
        raise error_at(file, statement, f"a rule may nest at most {_MOST_LEVELS} levels deep")
    spellings = 1
    for part in walk(statement):
        kind = part.ast_type
        if kind == ASTType.Pool and (spellings := spellings * len(part.arguments)) > _MOST_POOLED:
            raise error_at(file, part, f"a rule's pools may spell at most {_MOST_POOLED:,} rules")
        if kind in _BEYOND_DATALOG:
            raise error_at(file, part, f"a rule file cannot hold {_BEYOND_DATALOG[kind]}")
        if kind == ASTType.Definition:
            raise error_at(file, part, "in place of #const, state a fact such as limit(250)")
        if statement.ast_type != ASTType.Rule:
            raise error_at(file, part, "a rule file holds facts and rules only, and no directive")
        if kind == ASTType.Function and part.external:
            raise error_at(file, part, "a rule file cannot call a script's function")
        if kind == ASTType.Literal and part.sign == ast.Sign.DoubleNegation:
            raise error_at(file, part, "a rule file cannot hold a double negation")
        if kind == ASTType.SymbolicAtom and part.symbol.ast_type == ASTType.UnaryOperation:
            raise error_at(file, part.symbol, "write 'not' in place of '-'")
        if kind == ASTType.SymbolicTerm:  # clingo would wrap a large number round
            begin, end = part.location
            digits = lines[begin.line - 1][begin.column - 1 : end.column - 1]
            if digits.isdigit() and (len(digits) > len(str(LARGEST)) or int(digits) > LARGEST):
                raise error_at(file, part, f"no number may be above {LARGEST}")
    if statement.head.sign or statement.head.atom.ast_type != ASTType.SymbolicAtom:
        cause = "a rule needs a head: to forbid a plan, write 'conflict(NAME, Tensor) :- ...'"
        raise error_at(file, statement, cause)


def _check_head(rule: Rule, taken: set[str]) -> None:
    head = rule.head
    if signature(head) in _PUBLIC:
        raise error_at(
            rule.file, head, f"'{head.name}' is a public relation, which a rule cannot add to"
        )
    if head.name != "conflict":
        return
    if signature(head) not in _CONFLICTS:
        raise error_at(
            rule.file, head, "write conflict(NAME, Tensor) or conflict(NAME, Tensor, Other)"
        )
    name = head.arguments[0]
    if not is_word(name):
        raise error_at(
            rule.file, name, "a conflict's first argument is its name, such as too_large"
        )
    if str(name) in taken:
        raise error_at(rule.file, name, f"'{name}' names one of insitu's own rules")


def _check_use(rule: Rule, atom: AST, defined: set[Signature]) -> None:
    if signature(atom) in _PUBLIC:
        for column, term in zip(RELATIONS[atom.name], atom.arguments, strict=True):
            if cause := _mismatch(column, term):
                raise error_at(rule.file, term, f"this can never match: {cause}")
    elif atom.name == "conflict":
        raise error_at(rule.file, atom, "a rule cannot depend on 'conflict'")
    elif signature(atom) not in defined:
        known = sorted(f"{name}/{arity}" for name, arity in _PUBLIC | defined)
        near = get_close_matches(wanted := "{}/{}".format(*signature(atom)), known, n=1)
        hint = f": did you mean {near[0]}?" if near else ""
        raise error_at(rule.file, atom, f"{wanted} is neither public nor defined by a rule{hint}")


def _mismatch(column: str, term: AST) -> str | None:
    if term.ast_type != ASTType.SymbolicTerm:
        return None
    if column not in TEXT_COLUMNS:
        return None if term.symbol.type == clingo.SymbolType.Number else "a number goes here"
    if term.symbol.type != clingo.SymbolType.String:
        return f'a string goes here, such as "{term}"'
    is_known = column != "kind" or term.symbol.string in KINDS
    return None if is_known else f"the kinds of move are {', '.join(KINDS)}"


def _check_recursion(rule: Rule, needs: dict[Signature, set[Signature]]) -> None:
    """Each plan must have one meaning, and grounding must end."""
    for atom, is_negated in rule.body:
        if signature(rule.head) not in closure([signature(atom)], lambda s: needs.get(s, ())):
            continue
        if is_negated:
            raise error_at(rule.file, atom, f"'{rule.head.name}' depends on its own negation")
        given = {str(term) for each, negated in rule.body if not negated for term in each.arguments}
        for term in rule.head.arguments:
            is_new = term.ast_type == ASTType.Variable and str(term) not in given
            if is_new or term.ast_type not in _TERMS:
                raise error_at(
                    rule.file, term, "a recursive rule cannot compute values: it might not end"
                )


class _Prefixer(ast.Transformer):
    def visit_SymbolicAtom(self, atom: AST) -> AST:
        return atom.update(symbol=atom.symbol.update(name=PREFIX + atom.symbol.name))
