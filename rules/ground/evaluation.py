"""Evaluates plain Datalog, and says by which rules it derived a fact."""

from __future__ import annotations

import atexit
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count
from typing import cast

import clingo
from clingo import Symbol, ast
from clingo.ast import AST, ASTType

from insitu.rules.model.contents import closure

Signature = tuple[str, int]
_BECAUSE = "__because"  # with a rule's number, its head, its atoms, and its negated atoms


@dataclass(frozen=True, eq=False)
class Rule:
    file: str
    line: int
    tree: AST  # without pools

    @cached_property
    def text(self) -> str:
        body = ", ".join(map(str, self.tree.body))
        return f"{self.tree.head} :- {body}." if body else f"{self.tree.head}."

    @cached_property
    def head(self) -> AST:
        return cast(AST, self.tree.head.atom.symbol)

    @cached_property
    def body(self) -> list[tuple[AST, bool]]:
        """Each atom, and whether it is negated."""
        atoms = (x for x in self.tree.body if x.atom.ast_type == ASTType.SymbolicAtom)
        return [(literal.atom.symbol, bool(literal.sign)) for literal in atoms]


@dataclass(frozen=True, slots=True)
class Inference:
    rule: Rule
    premises: tuple[Symbol, ...]
    absent: tuple[Symbol, ...]


def signature(atom: AST) -> Signature:
    return atom.name, len(atom.arguments)


@lru_cache(maxsize=16)
def parse_rules(text: str, file: str) -> tuple[Rule, ...]:
    statements: list[AST] = []
    ast.parse_string(text, statements.append)
    rules = (each for each in statements if each.ast_type == ASTType.Rule)
    return tuple(Rule(file, r.location.begin.line, tree) for r in rules for tree in r.unpool())


@lru_cache(maxsize=16)
def needed_for(rules: tuple[Rule, ...], wanted: Signature) -> tuple[Rule, ...]:
    needs: defaultdict[Signature, list[Signature]] = defaultdict(list)
    for rule in rules:
        needs[signature(rule.head)] += (signature(atom) for atom, _ in rule.body)
    reached = closure([wanted], needs.__getitem__)
    return tuple(rule for rule in rules if signature(rule.head) in reached)


# clingo cannot release a tree once Python has begun to unload modules.
atexit.register(parse_rules.cache_clear)
atexit.register(needed_for.cache_clear)


class Evaluation:
    """The least model of some stratified rules. `context` has the functions that they call."""

    def __init__(
        self, rules: Collection[Rule], facts: Iterable[str], context: object = None
    ) -> None:
        self._rules, self._facts, self._context = list(rules), "\n".join(facts), context
        self._control = self._ground(rule.text for rule in rules)
        self._inferences: dict[Symbol, Inference] | None = None

    def _ground(self, rules: Iterable[str]) -> clingo.Control:
        control = clingo.Control(["--warn=none"])
        control.add("\n".join(rules))
        control.add(self._facts)
        control.ground(context=self._context)
        return control

    def rows(self, relation: Signature) -> list[Symbol]:
        return [atom.symbol for atom in self._control.symbolic_atoms.by_signature(*relation)]

    def why(self, fact: Symbol) -> Inference | None:
        """The last step of a shortest derivation, or None for a fact that was given."""
        if self._inferences is None:
            self._inferences = self._shortest()
        return self._inferences.get(fact)

    def _shortest(self) -> dict[Symbol, Inference]:
        recording = (text for each in enumerate(self._rules) for text in _recording(*each))
        # The atoms that a control hands out are valid only while it lives.
        recorded, facts, instances = self._ground(recording), self._ground([]), []
        for atom in recorded.symbolic_atoms.by_signature(_BECAUSE, 4):
            number, head, *parts = atom.symbol.arguments
            premises, absent = (tuple(part.arguments) for part in parts)
            instances.append((head, Inference(self._rules[number.number], premises, absent)))
        waiting: defaultdict[Symbol, list[int]] = defaultdict(list)
        missing = [len(set(inference.premises)) for _, inference in instances]
        for position, (_, inference) in enumerate(instances):
            for premise in set(inference.premises):
                waiting[premise].append(position)
        given = {atom.symbol for atom in facts.symbolic_atoms}
        found = {head: each for head, each in instances if not each.premises and head not in given}
        pending = deque([*sorted(given), *found])
        while pending:
            for position in waiting.pop(pending.popleft(), ()):
                missing[position] -= 1
                head, inference = instances[position]
                if not missing[position] and head not in found and head not in given:
                    found[head] = inference
                    pending.append(head)
        return found


class _Naming(ast.Transformer):
    """Gives each `_` of an atom a name, so that the whole atom can be recorded."""

    def __init__(self) -> None:
        self._serial = count()

    def visit_Literal(self, literal: AST) -> AST:
        return literal if literal.sign else literal.update(**self.visit_children(literal))

    def visit_Variable(self, variable: AST) -> AST:
        is_anonymous = variable.name == "_"
        return variable.update(name=f"_Any{next(self._serial)}") if is_anonymous else variable


class _Wildcards(ast.Transformer):
    def visit_Variable(self, variable: AST) -> AST:
        anything = ast.SymbolicTerm(variable.location, clingo.Function("anything"))
        return anything if variable.name == "_" else variable


def _recording(number: int, rule: Rule) -> Iterator[str]:
    named = Rule(rule.file, rule.line, _Naming()(rule.tree))
    premises = "".join(f"{atom}," for atom, is_negated in named.body if not is_negated)
    absent = "".join(f"{_Wildcards()(atom)}," for atom, is_negated in named.body if is_negated)
    body = "; ".join(map(str, named.tree.body)) or "#true"
    yield rule.text
    yield f"{_BECAUSE}({number}, {named.head}, ({premises}), ({absent})) :- {body}."
