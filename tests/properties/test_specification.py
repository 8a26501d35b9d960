"""The specification and the fast rules accept the same plans, legal and illegal."""

from random import Random

import pytest
from properties.agreement import Subject
from properties.hazards import HAZARDS, hazard
from properties.subjects import cases, for_programs, some_options

from insitu import EXEMPTIONS, Options


@for_programs(30, also=cases(), max_ops=30)
def test_the_specification_and_the_fast_rules_accept_the_same_plans(example, random):
    off = [name for name in EXEMPTIONS if random.random() < 0.1]
    options = some_options(random, without_exemptions=off)
    subject = Subject(example.program, options, random, eager=random.random() < 0.5)
    assert subject.disagreement() is None


@pytest.mark.parametrize("name", HAZARDS)
def test_they_agree_on_each_hazard(name):
    assert Subject(hazard(name).program, Options(), Random(0)).disagreement() is None
