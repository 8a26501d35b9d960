"""Evaluates plain Datalog, and says by which rules it derived a fact."""

from __future__ import annotations

import atexit
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from itertools import count
from typing import cast

import clingo
from clingo import Symbol, ast
from clingo.ast import AST, ASTType
from msgspec import Struct

from insitu.rules.model.contents import closure

Signature = tuple[str, int]
_BECAUSE = "__because"  # with a rule's number, its negated atoms, and its head and other atoms
_GAP = '"|"'  # stands around each of the last, and in no fact


class Rule(Struct, frozen=True, eq=False, dict=True):
    file: str
    line: int
    tree: AST  # without pools
    guard: str = ""  # a further premise, which only spares work and so is in no derivation

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @cached_property
    def guarded(self) -> str:
        return f"{self.text[:-1]}, {self.guard}." if self.guard else self.text

    @cached_property
    def recording(self) -> str:
        """The terms and the body of a rule that notes each instance of this one."""
        named = Rule(self.file, self.line, _Naming()(self.tree))
        atoms = [named.head, *(atom for atom, is_negated in named.body if not is_negated)]
        absent = "".join(f"{_Wildcards()(atom)}," for atom, is_negated in named.body if is_negated)
        body = "; ".join([*map(str, named.tree.body), self.guard or "#true"])
        return f"({absent}), ({''.join(f'{_GAP},{atom},' for atom in atoms)}{_GAP})) :- {body}."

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


class Inference(Struct, frozen=True):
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
        self.rules, self._facts, self.context = list(rules), "\n".join(facts), context
        self._control = self._ground(rule.guarded for rule in rules)

    def _ground(self, rules: Iterable[str]) -> clingo.Control:
        control = clingo.Control(["--warn=none"])
        control.add("\n".join(rules))
        control.add(self._facts)
        control.ground(context=self.context)
        return control

    def rows(self, relation: Signature) -> list[Symbol]:
        return [atom.symbol for atom in self._control.symbolic_atoms.by_signature(*relation)]

    def why(self, fact: Symbol) -> Inference | None:
        """The last step of a shortest derivation, or None for a fact that was given."""
        if (instance := self._shortest.get(str(fact))) is None:
            return None
        number, absent, atoms = instance.arguments
        premises = tuple(atoms.arguments[3::2])
        return Inference(self.rules[number.number], premises, tuple(absent.arguments))

    @cached_property
    def _shortest(self) -> dict[str, Symbol]:
        """Atoms go by their text, since to look into each of clingo's terms takes far longer."""
        recorded = self._ground(
            f"{rule.guarded} {_BECAUSE}({number}, {rule.recording}"
            for number, rule in enumerate(self.rules)
        )
        instances = [atom.symbol for atom in recorded.symbolic_atoms.by_signature(_BECAUSE, 3)]
        heads, missing = [], []
        waiting: defaultdict[str, list[int]] = defaultdict(list)
        for position, instance in enumerate(instances):
            head, *premises = (part.strip(",") for part in str(instance).split(_GAP)[1:-1])
            heads.append(head)
            missing.append(len(set(premises)))
            for premise in set(premises):
                waiting[premise].append(position)
        given = waiting.keys() - heads
        derived = tuple({f"{rule.head.name}(" for rule in self.rules})
        given.update(line[:-1] for line in self._facts.split("\n") if line.startswith(derived))
        found = {heads[at]: instances[at] for at, count in enumerate(missing) if not count}
        pending = deque([*sorted(given), *found])
        while pending:
            for position in waiting.pop(pending.popleft(), ()):
                missing[position] -= 1
                head = heads[position]
                if not missing[position] and head not in found and head not in given:
                    found[head] = instances[position]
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
