"""A proof ends within a number of steps that is proportional to the size of the programs."""

import pytest

import insitu
from insitu.verify.faults import Undecided
from insitu.verify.prove import budget, terms
from insitu.verify.prove.choices import below, both, either, truth
from insitu.verify.prove.smt import Smt
from support import PROGRAMS


def test_a_diagram_that_doubles_with_each_test_is_given_up(monkeypatch):
    monkeypatch.setattr(budget, "_LEAST_STEPS", 5000)
    with terms.own_terms(), pytest.raises(Undecided, match="too many steps"), budget.budget_for(1):
        bits = [truth(terms.unknown(at, (), (0, 1))) for at in range(28)]
        either(*map(both, bits[:14], bits[14:]))


def test_questions_to_z3_count(monkeypatch):
    monkeypatch.setattr(budget, "_LEAST_STEPS", 0)
    with terms.own_terms():
        x, y, z = (terms.unknown(name, (), (0, 9)) for name in "xyz")
        circle, smt = [below(x, y), below(y, z), below(z, x)], Smt()
        with pytest.raises(Undecided, match="too many steps"), budget.budget_for(1):
            for _ in range(100):
                assert smt.refutes(circle)


@pytest.mark.parametrize(("steps_per_op", "verdict"), [(0.5, "undecided"), (4, "proved")])
def test_the_budget_grows_with_the_program(steps_per_op, verdict, monkeypatch):
    monkeypatch.setattr(budget, "_LEAST_STEPS", 0)
    monkeypatch.setattr(budget, "_STEPS_PER_OP", steps_per_op)
    model = PROGRAMS.parents[1] / "benchmarks" / "models" / "jax_wave.mlir"
    proof = insitu.prove(model, search=False)
    assert proof.verdict == verdict
    assert ("too many steps" in proof.message) == (verdict == "undecided")
