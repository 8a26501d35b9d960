"""Ctrl-C ends a check, wherever it arrives."""

import signal
from contextlib import suppress
from importlib import import_module

import pytest
import z3

import insitu
from insitu.verify.prove.smt import Smt
from insitu.verify.prove.terms import own_terms
from support import case


@pytest.fixture(autouse=True)
def usual_handler():
    """A test runner in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize("check", [insitu.prove, insitu.verify])
@pytest.mark.parametrize(
    ("module", "name"),
    [("insitu._bufferized", "unchecked"), ("insitu.verify.obligations", "argument_attribute")],
)
def test_an_interrupt_that_a_stage_swallows_still_ends_the_check(check, module, name, monkeypatch):
    stage = getattr(import_module(module), name)

    def swallowing(*arguments, **keywords):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return stage(*arguments, **keywords)

    monkeypatch.setattr(import_module(module), name, swallowing)
    with pytest.raises(KeyboardInterrupt):
        check(case("two_return_ops"))


def test_an_interrupt_in_a_finalizer_of_z3_is_raised_after_the_question(monkeypatch):
    finalize = z3.Solver.__del__

    def interrupted(solver):
        signal.raise_signal(signal.SIGINT)
        finalize(solver)

    with own_terms(), monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(z3.Solver, "__del__", interrupted)
        Smt().refutes([0])
