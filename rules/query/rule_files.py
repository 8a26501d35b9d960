"""Reads users' rule files: stratified Datalog over the public relations, and nothing more."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from os import PathLike, fspath

import clingo
from clingo import ast
from clingo.ast import AST, ASTType

from insitu.ir import InputError, Location
from insitu.ir.reader import load
from insitu.rules.engine.evaluator import recursive_groups
from insitu.rules.engine.from_clingo import rule_from
from insitu.rules.engine.ordering import unbound
from insitu.rules.engine.syntax import (
    Aggregate,
    Atom,
    Constant,
    Rule,
    Signature,
    Term,
    Variable,
    within,
)
from insitu.rules.model.contents import closure
from insitu.rules.query.relations import (
    FIRST_RELATIONS,
    KINDS,
    RELATIONS,
    Column,
    Columns,
    Sort,
    columns_of,
)
from insitu.rules.query.rule_constants import check_constants, is_word

_CONFLICTS = ("conflict", 2), ("conflict", 3)
_PUBLIC = {(name, len(columns)) for name, columns in RELATIONS.items() if name != "conflict"}
_RESERVED = {(name, len(columns)) for name, columns in FIRST_RELATIONS.items()}
_MESSAGE = re.compile(r"<string>:(\d+):(\d+)[-:\d]*: (?:error|note): ")
_IDLE = ASTType.Comment, ASTType.ShowSignature, ASTType.Defined
_MOST_POOLED, _MOST_LEVELS = 10_000, 100
_BEYOND_DATALOG = {
    ASTType.Script: "a script",
    ASTType.Aggregate: "a choice: to count, write #count { T : ... }",
    ASTType.HeadAggregate: "an aggregate in a head",
    ASTType.Disjunction: "a disjunction or a condition",
    ASTType.ConditionalLiteral: "a condition",
    ASTType.TheoryAtom: "a theory atom",
}


def read_rules(paths: Sequence[str | PathLike[str]], taken: Iterable[str]) -> list[Rule]:
    """Of files that are to restrict a plan. `taken` are the names of insitu's own conflicts."""
    rules = checked_rules(paths, taken)
    for path in paths:
        if path not in restricting(paths, rules):
            cause = "no conflict follows from this file: write 'conflict(NAME, Tensor) :- ...'"
            raise InputError(Location(_name(path)), cause)
    return rules


def restricting(
    paths: Sequence[str | PathLike[str]], rules: Sequence[Rule]
) -> tuple[str | PathLike[str], ...]:
    """The files that state a conflict, and those that they need. The others only serve queries."""
    defining: defaultdict[Signature, set[str]] = defaultdict(set)
    using: defaultdict[str, set[Signature]] = defaultdict(set)
    for rule in rules:
        defining[rule.head.signature].add(rule.place.file)
        using[rule.place.file].update(atom.signature for atom in rule.atoms)
    stating = [file for each in _CONFLICTS for file in defining[each]]
    files = closure(stating, lambda file: [x for each in using[file] for x in defining[each]])
    return tuple(path for path in paths if _name(path) in files)


def _name(path: str | PathLike[str]) -> str:
    return "<stdin>" if fspath(path) == "-" else fspath(path)


def checked_rules(paths: Sequence[str | PathLike[str]], taken: Iterable[str]) -> list[Rule]:
    rules = [rule for path in paths for rule in _read(fspath(path))]
    defined, taken = {rule.head.signature for rule in rules} - set(_CONFLICTS), set(taken)
    groups = recursive_groups(rules)
    for rule in rules:
        _check_head(rule.head, taken)
        for atom in rule.atoms:
            _check_use(atom, defined)
        _check_recursion(rule, groups.get(rule.head.signature, []))
    columns = columns_of(rules)
    for rule in rules:
        _check_steps(rule, columns)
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
    for statement in _parsed(masked, file, text):
        _check_form(statement, file)
    readable = text.replace("\0", " ")
    trees = (s for s in _parsed(readable, file, text) if s.ast_type == ASTType.Rule)
    lines = readable.encode().split(b"\n")
    rules = [rule_from(tree, file, lines) for each in trees for tree in each.unpool()]
    for rule in rules:
        if free := unbound(rule.head.terms, rule.body, set()):
            name = "_" if free.name.startswith("_'") else free.name
            cause = f"'{name}' is bound by no positive atom of the rule's body"
            raise InputError(free.place, cause)
    return rules


def _parsed(text: str, file: str, written: str) -> list[AST]:
    found: list[AST] = []
    _with_messages(lambda log: ast.parse_string(text, found.append, logger=log), file, written)
    return found[1:]  # the parser opens with a `#program` of its own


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
    raise InputError(Location(file, line, column), cause)


def _check_form(statement: AST, file: str) -> None:
    if statement.ast_type in _IDLE:
        return
    if len(str(statement)) > _MOST_LEVELS and _depth(statement) > _MOST_LEVELS:
        raise _error_at(file, statement, f"a rule may nest at most {_MOST_LEVELS} levels deep")
    spellings = 1
    for part in _walk(statement):
        kind = part.ast_type
        if kind == ASTType.Pool and (spellings := spellings * len(part.arguments)) > _MOST_POOLED:
            raise _error_at(file, part, f"a rule's pools may spell at most {_MOST_POOLED:,} rules")
        if kind in _BEYOND_DATALOG:
            raise _error_at(file, part, f"a rule file cannot hold {_BEYOND_DATALOG[kind]}")
        if kind == ASTType.Definition:
            raise _error_at(file, part, "in place of #const, state a fact such as limit(250)")
        if statement.ast_type != ASTType.Rule:
            raise _error_at(file, part, "a rule file holds facts and rules only, and no directive")
        if kind == ASTType.Function and part.external:
            raise _error_at(file, part, "a rule file cannot call a script's function")
        if kind == ASTType.Literal and part.sign == ast.Sign.DoubleNegation:
            raise _error_at(file, part, "a rule file cannot hold a double negation")
        if kind == ASTType.SymbolicAtom and part.symbol.ast_type == ASTType.UnaryOperation:
            raise _error_at(file, part.symbol, "write 'not' in place of '-'")
    if statement.head.sign or statement.head.atom.ast_type != ASTType.SymbolicAtom:
        cause = "a rule needs a head: to forbid a plan, write 'conflict(NAME, Tensor) :- ...'"
        raise _error_at(file, statement, cause)


def _walk(tree: AST) -> Iterator[AST]:
    pending = [tree]
    while pending:
        yield (part := pending.pop())
        pending += reversed(_children(part))


def _children(tree: AST) -> list[AST]:
    found = []
    for key in tree.child_keys:
        child = getattr(tree, key)
        found += [child] if isinstance(child, AST) else list(child or ())
    return found


def _depth(tree: AST) -> int:
    levels, parts = 0, [tree]
    while parts:
        levels, parts = levels + 1, [child for part in parts for child in _children(part)]
    return levels


def _error_at(file: str, at: AST, cause: str) -> InputError:
    return InputError(Location(file, at.location.begin.line, at.location.begin.column), cause)


def _check_head(head: Atom, taken: set[str]) -> None:
    if head.signature in _RESERVED:
        cause = f"'{head.name}' is a public relation, which a rule cannot add to"
        raise InputError(head.place, cause)
    if head.name != "conflict":
        return
    if head.signature not in _CONFLICTS:
        cause = "write conflict(NAME, Tensor) or conflict(NAME, Tensor, Other)"
        raise InputError(head.place, cause)
    name = head.terms[0]
    if not isinstance(name, Constant) or not is_word(name):
        raise InputError(name.place, "a conflict's first argument is its name, such as too_large")
    if str(name.value) in taken:
        raise InputError(name.place, f"'{name.value}' names one of insitu's own rules")


def _check_use(atom: Atom, defined: set[Signature]) -> None:
    if atom.signature in defined:
        return
    if atom.name == "conflict":
        raise InputError(atom.place, "a rule cannot depend on 'conflict'")
    if atom.signature not in _PUBLIC:
        known = sorted(f"{name}/{arity}" for name, arity in _PUBLIC | defined)
        near = get_close_matches(wanted := "{}/{}".format(*atom.signature), known, n=1)
        hint = f": did you mean {near[0]}?" if near else ""
        raise InputError(atom.place, f"{wanted} is neither public nor defined by a rule{hint}")
    for column, term in zip(RELATIONS[atom.name], atom.terms, strict=True):
        if cause := _mismatch(column, term):
            raise InputError(term.place, f"this can never match: {cause}")


def _mismatch(column: Column, term: Term) -> str | None:
    if not isinstance(term, Constant):
        return None
    if column.sort is not Sort.TEXT:
        return None if isinstance(term.value, int) else "a number goes here"
    if not isinstance(term.value, str):
        return f'a string goes here, such as "{term.value}"'
    is_known = column.name != "kind" or term.value in KINDS
    return None if is_known else f"the kinds of move are {', '.join(KINDS)}"


def _check_steps(rule: Rule, columns: dict[Signature, Columns]) -> None:
    """A step and a line are both numbers, but to join them is a mistake."""
    seen: dict[str, Sort] = {}
    for atom in (each for each in rule.body if isinstance(each, Atom)):
        for term, (_, sort) in zip(atom.terms, columns[atom.signature], strict=True):
            if not isinstance(term, Variable) or sort not in (Sort.STEP, Sort.LINE):
                continue
            if term.name != "_" and seen.setdefault(term.name, sort) is not sort:
                cause = f"'{term.name}' is both a step and a line: join them by line(Step, Line)"
                raise InputError(term.place, cause)


def _check_recursion(rule: Rule, group: Sequence[Signature]) -> None:
    """Each plan must have one meaning, and grounding must end."""
    name = rule.head.name
    for literal in rule.body:
        for atom in within((literal,)):
            if not isinstance(atom, Atom) or atom.signature not in group:
                continue
            if isinstance(literal, Aggregate):
                raise InputError(atom.place, f"'{name}' depends on an aggregate of itself")
            if atom.is_negated:
                raise InputError(atom.place, f"'{name}' depends on its own negation")
    if not any(atom.signature in group for atom in rule.atoms):
        return
    atoms = (each for each in rule.body if isinstance(each, Atom) and not each.is_negated)
    given = {t.name for atom in atoms for t in atom.terms if isinstance(t, Variable)}
    for term in rule.head.terms:
        if not isinstance(term, Constant) and not (
            isinstance(term, Variable) and term.name in given
        ):
            raise InputError(term.place, "a recursive rule cannot compute values: it might not end")
