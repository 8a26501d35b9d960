"""Judges a plan by spec.lp."""

from __future__ import annotations

import atexit
from collections.abc import Collection, Iterable
from functools import lru_cache

from clingo import ast
from msgspec.structs import replace

from insitu.rules.ground.evaluation import Evaluation, Rule, Signature, needed_for, parse_rules
from insitu.rules.ground.grounding import rule_text
from insitu.rules.ground.local_facts import LocalFacts
from insitu.rules.ground.oracles import IndexProofs
from insitu.rules.model.graph import Node

CONFLICT = "conflict", 3
# For each relation of pairs, the premise that limits it to those that matter, by the head's terms.
_GUARDS = {"through": "wanted({1},{2})", "brings": "wanted({2},{3})"}
_DEMANDED = _GUARDS | {"through": "wanted({1},P,{2})", "shares": "asked({1},{2})"}


def _rules(*files: str) -> tuple[Rule, ...]:
    return tuple(rule for name in files for rule in parse_rules(rule_text(name), f"{name}.lp"))


def first_rule(name: str) -> Rule:
    return _first_rules()[name]


@lru_cache(maxsize=1)
def _first_rules() -> dict[str, Rule]:
    return {rule.head.name: rule for rule in reversed(_rules("spec"))}


def evaluate(
    facts: LocalFacts,
    relation: Signature,
    nodes: Collection[Node],
    pairs: Collection[tuple[int, int]] | None = None,
) -> Evaluation:
    """Given `pairs`, only those are related, and each move is taken to be one that was offered."""
    proofs, lines = IndexProofs(facts.windows, facts.timeline.points), facts.of(nodes)
    if pairs is None:
        return Evaluation(needed_for(_rules("spec", "queries"), relation), lines, proofs)
    rules, numbers = _for_pairs(relation), {node.id for node in nodes}
    names = tuple({f"{atom.name}(" for rule in rules for atom, _ in rule.body})
    lines = [line for line in lines if line.startswith(names)]
    lines += (f"wanted(t({a}),t({b})).wanted(t({b}),t({a}))." for a, b in pairs if a in numbers)
    return Evaluation(rules, lines, proofs)


@lru_cache(maxsize=4)
def _for_pairs(relation: Signature) -> tuple[Rule, ...]:
    # Dominance relates each two tensors, and only a move that no site is offered can break it.
    rules = (rule for rule in _rules("spec", "queries") if "not_yet_defined" not in rule.text)
    return needed_for(_guarded(rules, _GUARDS), relation)


@lru_cache(maxsize=1)
def storage_rules() -> tuple[Rule, ...]:
    """What derives `alias` and `equivalent` of any storage, for the pairs that demand.lp wants."""
    return needed_for(_guarded(_rules("spec", "storage"), _DEMANDED), ("alias", 2))


def open_storage_rules(prefix: str) -> str:
    """Those rules with demand.lp, under names that the fast rules do not have."""
    text = "\n".join([*(rule.guarded for rule in storage_rules()), rule_text("demand")])
    return "\n".join(str(_Prefixer(prefix)(rule.tree)) for rule in parse_rules(text, "storage.lp"))


def _guarded(rules: Iterable[Rule], guards: dict[str, str]) -> tuple[Rule, ...]:
    return tuple(
        replace(rule, guard=guards.get(rule.head.name, "").format(*rule.head.arguments))
        for rule in rules
    )


class _Prefixer(ast.Transformer):
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def visit_SymbolicAtom(self, atom: ast.AST) -> ast.AST:
        return atom.update(symbol=atom.symbol.update(name=self._prefix + atom.symbol.name))


# clingo cannot release a tree once Python has begun to unload modules.
for _cached in _first_rules, _for_pairs, storage_rules:
    atexit.register(_cached.cache_clear)
