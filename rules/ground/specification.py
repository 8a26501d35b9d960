"""Judges a plan by spec.lp."""

from __future__ import annotations

from collections.abc import Collection

from insitu.rules.ground.evaluation import Evaluation, Rule, Signature, needed_for, parse_rules
from insitu.rules.ground.grounding import rule_text
from insitu.rules.ground.local_facts import LocalFacts
from insitu.rules.ground.oracles import IndexProofs
from insitu.rules.model.graph import Node

CONFLICT = "conflict", 3


def rules_for(relation: Signature) -> tuple[Rule, ...]:
    files = (parse_rules(rule_text(name), f"{name}.lp") for name in ("spec", "queries"))
    return needed_for(tuple(rule for rules in files for rule in rules), relation)


def evaluate(facts: LocalFacts, relation: Signature, nodes: Collection[Node]) -> Evaluation:
    proofs = IndexProofs(facts.windows, facts.timeline.points)
    return Evaluation(rules_for(relation), facts.of(nodes), proofs)
