"""Looks into clingo's syntax trees."""

from __future__ import annotations

from collections.abc import Iterator

from clingo import SymbolType
from clingo.ast import AST, ASTType

from insitu.ir import InputError, Location

ARITHMETIC = ASTType.UnaryOperation, ASTType.BinaryOperation


def walk(tree: AST) -> Iterator[AST]:
    pending = [tree]
    while pending:
        yield (part := pending.pop())
        pending += reversed(children(part))


def children(tree: AST) -> list[AST]:
    found = []
    for key in tree.child_keys:
        child = getattr(tree, key)
        found += [child] if isinstance(child, AST) else list(child or ())
    return found


def depth(tree: AST) -> int:
    levels, parts = 0, [tree]
    while parts:
        levels, parts = levels + 1, [child for part in parts for child in children(part)]
    return levels


def variables(*trees: AST) -> set[str]:
    parts = (part for tree in trees for part in walk(tree))
    return {part.name for part in parts if part.ast_type == ASTType.Variable} - {"_"}


def is_word(term: AST) -> bool:
    """True for a constant such as `large`."""
    return term.ast_type == ASTType.SymbolicTerm and term.symbol.type == SymbolType.Function


def error_at(file: str, at: AST, cause: str) -> InputError:
    return InputError(Location(file, at.location.begin.line, at.location.begin.column), cause)
