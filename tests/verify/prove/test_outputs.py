"""Proofs of what insitu, its first release and One-Shot make of the programs at hand."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import insitu
from insitu.cli import main
from support import CASES, MODELS, PROGRAMS, case, program, stem

sys.path.append(str(Path(__file__).parents[3]))
from benchmarks.processes import MLIR_OPT
from benchmarks.proofs import ONE_SHOT
from benchmarks.proofs_mutants import campaign

RELEASED = sorted((PROGRAMS.parent / "released" / "faults").glob("*.mlir"))
WRONG = sorted((PROGRAMS / "wrong").glob("*.wrong.mlir"))
UNSEEN = sorted((PROGRAMS / "wrong" / "unseen").glob("*.wrong.mlir"))
LOOPING = [path for path in MODELS if path.stem.startswith(("jax_", "fused", "padded", "vector"))]
ONE_SHOT_REFUSES = {
    "materialize_over_live_tensor": "cannot avoid RaW conflict",
    "to_tensor_without_restrict": "without `restrict` are not supported",
}
ONE_SHOT_GETS_WRONG = {
    "argument_written_in_second_block",
    "callee_returns_constant",
    "callee_returns_one_tensor_twice",
    "generic_writes_only_diagonal",
    "global_load_outlives_store",
    "map_body_reads_init",
    "vector_write_with_mask_operand",
}


@pytest.mark.parametrize("options", [{}, {"dealloc": True, "arena": True}], ids=["plain", "arena"])
@pytest.mark.parametrize("path", [*CASES, *LOOPING], ids=stem)
def test_insitus_output_is_proved(path, options):
    proof = insitu.prove(path, insitu.Options(**options), search=False)
    assert proof.verdict == "proved", proof.message


def test_an_output_that_keeps_its_tensor_signature_is_proved():
    options = insitu.Options(bufferize_function_boundaries=False)
    source = Path(__file__).parents[3] / "examples" / "head.mlir"
    assert "bufferization.to_buffer" in insitu.bufferize(source, options).text
    proof = insitu.prove(source, options, search=False)
    assert proof.verdict == "proved", proof.message


@pytest.mark.skipif(not shutil.which(MLIR_OPT), reason="needs MLIR's tools")
@pytest.mark.parametrize("path", CASES, ids=stem)
def test_one_shots_output_is_proved_just_where_it_is_right(path):
    done = subprocess.run([MLIR_OPT, path, *ONE_SHOT], capture_output=True, text=True)
    if path.stem in ONE_SHOT_REFUSES:
        assert ONE_SHOT_REFUSES[path.stem] in done.stderr
        return
    assert done.returncode == 0, done.stderr
    proof = insitu.prove(path, against=insitu.parse(done.stdout))
    assert proof.verdict == ("wrong" if path.stem in ONE_SHOT_GETS_WRONG else "proved")


@pytest.mark.parametrize("path", RELEASED, ids=stem)
def test_no_fault_of_the_first_release_is_proved(path):
    proof = insitu.prove(PROGRAMS / "faults" / path.name, against=path, search=False)
    assert proof.verdict == "undecided"
    assert proof.message.startswith(f"{path}:") and "cannot prove that" in proof.message


@pytest.mark.parametrize("path", WRONG, ids=stem)
def test_the_command_saves_an_input_that_shows_a_wrong_output(path, tmp_path, capsys):
    source, saved = str(path).replace(".wrong", ""), tmp_path / "input.json"
    assert main(["prove", source, "--against", str(path), "--counterexample", str(saved)]) == 1
    assert capsys.readouterr().out == "wrong: @entry\n" and "args" in json.loads(saved.read_text())
    assert main(["verify", source, "--against", str(path), "--inputs", str(saved)]) == 1


@pytest.mark.parametrize("path", UNSEEN, ids=stem)
def test_a_wrong_output_that_no_run_shows_is_not_proved(path):
    source = str(path).replace(".wrong", "")
    assert insitu.prove(source, against=path, search=False).verdict == "undecided"
    assert insitu.prove(source).verdict == "proved"


def test_the_command_says_proved(capsys):
    assert main(["prove", str(case("loop_swaps_two_tensors")), "--dealloc"]) == 0
    assert capsys.readouterr() == ("proved: @entry, for all inputs\n", "")


def test_the_command_names_what_it_cannot_show(tmp_path, capsys):
    path = tmp_path / "in.mlir"
    path.write_text(
        'func.func @f() {\n  "my.launch"() ({ "my.end"() : () -> () }) : () -> ()\n  return\n}'
    )
    assert main(["prove", str(path)]) == 3
    cause = "the prover does not know when 'my.launch' runs its regions"
    note = "note: `insitu verify` can still test the output, by running it"
    assert capsys.readouterr() == ("undecided: @f\n", f"{path}:2:3: error: {cause}\n{note}\n")


def test_an_open_obligation_is_not_worded_as_a_fact():
    text = """func.func @f(%m: memref<4xi32>, %i: index) {
      %x = memref.load %m[%i] : memref<4xi32>
      return }"""
    source = insitu.parse("func.func @f(%m: memref<4xi32>, %i: index) { return }")
    proof = insitu.prove(source, against=insitu.parse(text), search=False)
    assert "is safe: could not show that its indices are in bounds" in proof.message


def test_a_program_that_is_never_defined_is_not_proved():
    source = program(
        "func.func @f(%t: T) -> i32 { %i = arith.constant 4 : index  %x = tensor.extract %t[%i] : T  return %x : i32 }"
    )
    proof = insitu.prove(source)
    assert proof.verdict == "undecided" and "defined on no input" in proof.message


PLUGIN = """
from insitu.plugin import Effects, New, Update

def register(plugin):
    plugin.op("my.scale", Effects(results=[Update(operand=0)]))
    plugin.op("my.mirror", Effects(reads=[0], results=[New()]))
"""
PLUGGED = """func.func @f(%t: T) -> (T, T) {
  %a = "my.scale"(%t) : (T) -> T
  %b = "my.mirror"(%t) : (T) -> T
  return %a, %b : T, T }"""


@pytest.mark.parametrize(
    ("ops", "results", "verdict"),
    [
        (["mirror(%t, %e)", "scale(%t)"], "%t, %e", "proved"),
        (["scale(%t)", "mirror(%t, %e)"], "%t, %e", "undecided"),
        (["mirror(%t, %e)"], "%t, %e", "undecided"),
        (["copy", "scale(%e)", "mirror(%t, %t)"], "%e, %t", "undecided"),
    ],
)
def test_a_plugins_op_goes_by_its_effects(ops, results, verdict, tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    options, lines = insitu.Options(plugins=[tmp_path / "plugin.py"]), []
    for op in ops:
        name, _, operands = op.partition("(")
        types = ", ".join("M" * operands.count("%"))
        lines.append(
            f'"my.{name}"({operands} : ({types}) -> ()' if types else "memref.copy %t, %e : M to M"
        )
    text = f"func.func @f(%t: M) -> (M, M) {{ %e = memref.alloc() : M {' '.join(lines)} return {results} : M, M }}"
    output = insitu.parse(text.replace("M", "memref<4xi32>"))
    assert insitu.prove(program(PLUGGED), options, against=output).verdict == verdict
    assert insitu.prove(program(PLUGGED), options).verdict == "proved"


@pytest.mark.parametrize(
    ("kind", "seeds", "least", "kinds"),
    [("storage", 12, 50, 7), ("spelling", 5, 15, 3), ("slices", 2, 6, 3)],
)
def test_no_mutant_that_runs_wrong_is_proved(kind, seeds, least, kinds):
    trials = list(campaign(range(seeds), kind))
    assert [trial.story for trial in trials if trial.is_proved] == []
    assert len(trials) >= least and len({x.mutation for x in trials}) >= kinds
