"""Other solvers and engines reach insitu's answers from what it exports."""

import re
import shutil
import subprocess

import clingo
import pytest
import z3
from pysat.examples.rc2 import RC2
from pysat.formula import WCNF

import insitu
from support import CASES, case, program, stem

HOSTILE = '<script>"); evil(1). %\\'


def amount(text, weight):
    scale, demand = (re.search(rf"^[;c] {name} (\d+)", text, re.M) for name in ("scale", "demand"))
    return (weight % int(demand[1]) if demand else weight) / int(scale[1])


@pytest.mark.parametrize("path", CASES, ids=stem)
def test_z3_and_a_maxsat_solver_reach_the_optimum(path):
    optimum = insitu.bufferize(path).report.cost.moved
    smt2, wcnf = (insitu.export(path, format=format) for format in ("smt2", "wcnf"))
    context = z3.Context()
    answer = z3.Z3_eval_smtlib2_string(context.ref(), smt2)
    assert answer.startswith("sat")
    assert amount(smt2, int(re.search(r"\(cost (\d+)\)", answer)[1])) == optimum
    with RC2(WCNF(from_string=wcnf)) as solver:
        assert solver.compute() is not None
        assert amount(wcnf, solver.cost) == optimum


def hostile_program():
    name = HOSTILE.replace("\\", "\\\\").replace('"', '\\"')
    return program(f"""func.func @"{name}"(%t: T, %v: i32, %i: index) -> (T, T) {{
      %u = tensor.insert %v into %t[%i] : T loc("{name}":1:1)
      return %t, %u : T, T
    }}""")


def test_clingo_loads_the_facts_and_names_stay_text():
    control = clingo.Control()
    control.add(insitu.export(hostile_program()))
    control.ground()
    atoms = control.symbolic_atoms
    assert {atom.symbol.arguments[1].string for atom in atoms.by_signature("function", 2)} == {
        HOSTILE
    }
    assert len(list(atoms.by_signature("copied", 2))) == 1
    assert not list(atoms.by_signature("evil", 1))


@pytest.mark.skipif(not shutil.which("souffle"), reason="Soufflé is not installed")
def test_souffle_loads_the_facts_and_names_stay_text(tmp_path):
    text = insitu.export(hostile_program(), format="souffle")
    (path := tmp_path / "facts.dl").write_text(f"{text}.output function\n.printsize copied\n")
    out = subprocess.check_output(["souffle", "-w", "-D-", path], text=True)
    assert "copied\t1" in out and "<script>" in out


def test_a_peak_cannot_be_exported():
    with pytest.raises(ValueError, match="cannot hold"):
        insitu.export(case("two_return_ops"), insitu.Options(objective="peak"), format="wcnf")
