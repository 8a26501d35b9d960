"""The specification and the fast rules accept the same plans, legal and illegal."""

from random import Random

import pytest
from properties.agreement import Subject
from properties.hazards import HAZARDS, hazard
from properties.subjects import cases, for_programs, some_options

from insitu import EXEMPTIONS, Options
from insitu.rules.ground.evaluation import needed_for, parse_rules, signature
from insitu.rules.ground.grounding import rule_text


@for_programs(30, also=cases(), max_ops=30)
def test_the_specification_and_the_fast_rules_accept_the_same_plans(example, random):
    off = [name for name in EXEMPTIONS if random.random() < 0.1]
    options = some_options(random, without_exemptions=off)
    subject = Subject(example.program, options, random, eager=random.random() < 0.5)
    assert subject.disagreement() is None


@pytest.mark.parametrize("name", HAZARDS)
def test_they_agree_on_each_hazard(name):
    assert Subject(hazard(name).program, Options(), Random(0)).disagreement() is None


def test_no_relation_of_the_specification_depends_on_its_own_negation():
    """Else the grounder leaves atoms open, and they would be taken for true."""
    rules = parse_rules(rule_text("spec") + rule_text("queries"), "spec.lp")
    cycles = [
        rule.text
        for rule in rules
        for atom, is_negated in rule.body
        if is_negated and rule in needed_for(rules, signature(atom))
    ]
    assert not cycles
