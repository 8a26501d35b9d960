"""Finds the constants in users' rules that stand for nothing.

clingo takes the `limit` of `B > limit` for a word, which is above every number, and says nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from clingo import SymbolType
from clingo.ast import AST, ASTType, ComparisonOperator

from insitu.rules.ground.evaluation import Rule, Signature, signature
from insitu.rules.ground.relations import RELATIONS, TEXT_COLUMNS
from insitu.rules.ground.rule_trees import ARITHMETIC, children, error_at, is_word, walk

# What a term may stand for: each word apart, and these.
Sorts = set[str]
_NUMBER, _TEXT, _COMPOUND, _ANY = "a number", "a string", "a compound term", "any term"
_NO_WORDS = {_NUMBER, _TEXT, _COMPOUND, _ANY}
_NUMERIC = (*ARITHMETIC, ASTType.Interval)
_EQUALITIES = ComparisonOperator.Equal, ComparisonOperator.NotEqual


def check_constants(rules: Sequence[Rule]) -> None:
    """Raises InputError where a word meets only what it can never equal or be ordered with."""
    columns = _columns(rules)
    for rule in rules:
        known = _variables(rule, columns)
        for atom, _ in rule.body:
            for at, term in enumerate(atom.arguments):
                if is_word(term):
                    _check_meeting(rule, term, {str(term)}, columns[signature(atom), at])
        for left, relation, right in _comparisons(rule.tree.body):
            for term, other in (left, right), (right, left):
                others = _sorts(other, known)
                if relation in _EQUALITIES or others <= _NO_WORDS:  # words have an order
                    _check_meeting(rule, term, _sorts(term, known), others)
        for part in walk(rule.tree):
            for operand in children(part) if part.ast_type in _NUMERIC else ():
                _check_meeting(rule, operand, _sorts(operand, known), {_NUMBER})


def _check_meeting(rule: Rule, term: AST, sorts: Sorts, others: Sorts) -> None:
    if not sorts or sorts & _NO_WORDS or not others or _ANY in others or sorts & others:
        return
    word = min(sorts)
    if others == {_NUMBER}:
        hint = f"write its number, or state one in a fact such as {word}(250)"
    elif others == {_TEXT}:
        hint = f'a string goes here, such as "{word}"'
    elif is_word(term):
        hint = f"only {', '.join(sorted(others))} can stand here"
    else:
        return  # the word that is missing is the other side's
    raise error_at(rule.file, term, f"'{word}' is an undefined constant: {hint}")


def _columns(rules: Sequence[Rule]) -> dict[tuple[Signature, int], Sorts]:
    columns: defaultdict[tuple[Signature, int], Sorts] = defaultdict(set)
    for name, names in RELATIONS.items():
        for at, column in enumerate(names):
            columns[(name, len(names)), at] = {_TEXT if column in TEXT_COLUMNS else _NUMBER}
    pending = list(rules)
    while pending:
        before = sum(map(len, columns.values()))
        for rule in pending:
            known = _variables(rule, columns)
            for at, term in enumerate(rule.head.arguments):
                columns[signature(rule.head), at] |= _sorts(term, known)
        has_grown = sum(map(len, columns.values())) > before
        pending = [rule for rule in pending if has_grown and rule.body]
    return columns


def _variables(rule: Rule, columns: dict[tuple[Signature, int], Sorts]) -> dict[str, Sorts]:
    """Of those that are a whole argument of an atom, or are given a value."""
    known: dict[str, Sorts] = {}
    for atom, is_negated in rule.body:
        for at, term in enumerate(atom.arguments):
            if term.ast_type == ASTType.Variable and term.name != "_" and not is_negated:
                known.setdefault(term.name, set()).update(columns[signature(atom), at])
    for left, relation, right in _comparisons([x for x in rule.tree.body if not x.sign]):
        for term, other in (left, right), (right, left):
            if relation == ComparisonOperator.Equal and term.ast_type == ASTType.Variable:
                known.setdefault(term.name, _sorts(other, known))
    return known


def _comparisons(body: Sequence[AST]) -> Iterator[tuple[AST, ComparisonOperator, AST]]:
    for atom in (literal.atom for literal in body if literal.atom.ast_type == ASTType.Comparison):
        terms = [atom.term, *(guard.term for guard in atom.guards)]
        for (left, right), guard in zip(pairwise(terms), atom.guards, strict=True):
            yield left, ComparisonOperator(guard.comparison), right


def _sorts(term: AST, known: dict[str, Sorts]) -> Sorts:
    if term.ast_type == ASTType.Variable:
        return known.get(term.name, {_ANY})
    if term.ast_type in _NUMERIC:
        return {_NUMBER}
    if term.ast_type != ASTType.SymbolicTerm:
        return {_COMPOUND}
    if is_word(term):
        return {str(term)}
    return {_TEXT if term.symbol.type == SymbolType.String else _NUMBER}
