"""`insitu fuzz`, on tools whose faults are known."""

import os
import shlex
import shutil
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import pytest

import insitu
from insitu._fuzz.mixing import DRAWN, as_flags, mixed
from insitu._fuzz.workers import mapping
from insitu._prove import Proof
from insitu.cli import main
from insitu.commands.flags import add_options, options_from
from insitu.rules.options import MOVES
from support import PROGRAMS

GRID = PROGRAMS.parents[1] / "examples" / "grid_plugin.py"
SUBTRACTS = "sed s/linalg.add/linalg.sub/ {}"
ONE_SHOT = (
    "mlir-opt-22 {} --one-shot-bufferize='bufferize-function-boundaries allow-return-allocs-from-loops'"
    " --canonicalize --cse --canonicalize"
)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fuzz(capsys, *flags):
    status = main(["fuzz", "--seed", "0", "--examples", "20", *flags])
    return status, *capsys.readouterr()


def test_a_right_tool_gets_its_figures_and_leaves_no_file(capsys):
    status, out, err = fuzz(capsys, "--tool", "cat {}", "--one-shot")
    assert status == 0
    assert "seed 0: 20 programs, 20 right, 0 failed, 0 refused, 0 undecided" in out
    assert "use after an update" in out and "tensor.extract_slice" in out
    assert "0 of 20 programs needed a copy" in out and "still have ops on tensors" in out
    assert "20 of 20 programs" in err
    assert os.listdir() == []


def test_a_wrong_result_is_shrunk_and_saved_so_that_verify_shows_it_again(capsys):
    status, out, err = fuzz(capsys, "--tool", SUBTRACTS)
    (source,) = Path("insitu-failures").glob("*.mlir")
    assert status == 1
    assert f"failed on {source}, of 3 ops" in out and source.read_text() in out
    assert err.count(f"{source.with_suffix('.out')}:") and "error: result 0" in err
    assert main(shlex.split(out.split("to see it again: insitu")[1])) == 1


def test_invalid_output_is_a_failure(capsys):
    status, _, err = fuzz(capsys, "--tool", "echo junk # {}")
    assert status == 1 and ".out:1:1: error:" in err


@pytest.mark.parametrize(
    ("tool", "reason"),
    [
        ("false {}", "exit status 1"),
        ("echo 'error: no' >&2; false {}", "error: no"),
        ("sleep 60 | cat - {}", "no answer in 0.3 s"),
    ],
)
def test_a_tool_that_refuses_every_program_fails(capsys, tool, reason):
    status, out, err = fuzz(
        capsys,
        "--tool",
        tool,
        "--examples",
        "2",
        "--time-limit",
        "0.3" if "sleep" in tool else "60",
    )
    assert status == 1 and "0 right, 0 failed, 2 refused" in out and reason in err
    assert "the tool gave no output for any program" in err


def test_a_tool_may_refuse_some_programs(capsys):
    status, out, _ = fuzz(capsys, "--tool", "! grep -q scf {} && cat {}", "--no-prove")
    assert status == 0 and " 0 right" not in out and " 0 refused" not in out


def test_a_campaign_that_decides_nothing_says_so(capsys):
    tool = """sed 's/func.return/"my.op"() : () -> ()\\n func.return/' {}"""
    status, out, err = fuzz(capsys, "--tool", tool, "--examples", "3")
    assert status == 3 and "3 undecided" in out and "my.op" in err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--tool", "cat"], "needs {}"),
        (["--tool", "./no-such-tool {}"], "cannot run the tool"),
        (["--tool", "./no-such-tool {}", "--jobs", "2"], "cannot run the tool"),
        (["--tool", "cat {}", "--find-gap", "bottom-up"], "exclude each other"),
        (["--find-gap", "optimal"], "choose from bottom-up"),
        (["--find-gap", "top-dwon"], "unknown contender 'top-dwon'"),
        (["--examples", "0"], "examples must be one or more"),
        (["--jobs", "0"], "jobs must be one or more"),
        (["--max-ops", "1"], "max-ops must be at least 2"),
        (["--tool", "cat {}", "--mixed-options"], "exclude each other"),
        (["--test-analysis-only"], "no buffer program"),
    ],
)
def test_wrong_usage(capsys, flags, cause):
    with pytest.raises(SystemExit, match="2"):
        fuzz(capsys, *flags)
    assert cause in capsys.readouterr().err


def test_a_folder_that_cannot_be_made_is_an_error(capsys):
    Path("taken").touch()
    status, _, err = fuzz(capsys, "--tool", "echo junk # {}", "--save-to", "taken")
    assert status == 1 and "taken:1:1: error: cannot make the folder" in err


def test_jobs_do_not_change_what_is_found():
    one, two = (insitu.fuzz(tool=SUBTRACTS, examples=20, jobs=jobs) for jobs in (1, 2))
    assert one == two and one.failures


ALWAYS_COPIES = (
    "mlir-opt-22 {} --one-shot-bufferize='bufferize-function-boundaries copy-before-write'"
)
NEEDS_MLIR = pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs MLIR 22")


@pytest.mark.parametrize("contender", ["one-shot", pytest.param(ALWAYS_COPIES, marks=NEEDS_MLIR)])
def test_the_gap_that_is_found_is_the_one_that_compare_shows(contender):
    gap = insitu.fuzz(find_gap=contender, examples=8, max_ops=8).gap
    keywords = (
        {"tools": [contender], "strategies": []}
        if "{}" in contender
        else {"strategies": [contender]}
    )
    best, other = insitu.compare(gap.example.program, check=False, **keywords).rows
    assert (other.cost.copied, best.cost.copied) == (gap.greedy, gap.optimal)
    assert gap.greedy > gap.optimal


def test_a_function_is_searched_for_a_gap(capsys):
    Path("orders.py").write_text(
        "def mine(sites):\n    open('called', 'w').close()\n    return sites"
    )
    status, out, _ = fuzz(
        capsys, "--find-gap", "orders.py:mine", "--examples", "3", "--max-ops", "5"
    )
    assert status == 0 and "// orders.py:mine copies" in out and Path("called").exists()


def test_a_worker_that_dies_costs_only_its_item():
    with mapping(eval, 2, str) as work:
        found = list(work(["1", "__import__('os')._exit(9)", "3"]))
    assert found == [1, "the process died (exit status 9)", 3]


@pytest.mark.skipif(not shutil.which("mlir-runner-22"), reason="needs LLVM 22")
def test_a_fault_of_one_shot_is_found_and_confirmed():
    (failure,) = insitu.fuzz(tool=ONE_SHOT, examples=2000, seed=4, one_shot=True).failures
    assert len(failure.example.ops) <= 12
    assert "a native run confirms it" in failure.message


def test_mixed_options_are_drawn_around_those_that_are_given(capsys, monkeypatch):
    seen, bufferize = [], insitu.bufferize

    def recording(program, options):
        seen.append(options)
        return bufferize(program, options)

    monkeypatch.setattr(insitu, "bufferize", recording, raising=False)
    flags = ("--mixed-options", "--max-ops", "8", "--moves", "all", "--keep-arguments")
    status, out, _ = fuzz(capsys, *flags)
    assert status == 0 and "20 right" in out
    assert {(x.moves, x.keep_arguments, x.donate_arguments) for x in seen} == {(MOVES, True, False)}
    assert {x.dealloc for x in seen} == {True, False} and len({x.strategy for x in seen}) > 2


def test_static_code_in_a_fast_memory_is_run_and_proved(capsys):
    status, out, _ = fuzz(capsys, "--static", "--max-size=16", "--fast-memory=1=64", "--max-ops=12")
    assert status == 0 and "0 failed" in out and "(100.0% proved)" in out
    drawn = [mixed(insitu.Options(), DRAWN, seed) for seed in range(40)]
    assert any(x.static and x.max_size for x in drawn) and any(x.fast_memory for x in drawn)


def test_a_failure_keeps_its_options_as_it_shrinks_and_names_them(capsys, monkeypatch):
    bufferize = insitu.bufferize

    def leaking(program, options):
        return bufferize(program, replace(options, dealloc=False))

    monkeypatch.setattr(insitu, "bufferize", leaking, raising=False)
    status, out, err = fuzz(capsys, "--mixed-options", "--max-ops", "8", "--examples", "100")
    assert status == 1 and "leak" in err and "--dealloc" in out.split("under the options")[1]
    assert main(shlex.split(out.split("to see it again: insitu")[1])) == 1


@pytest.mark.parametrize("seed", range(20))
def test_flags_give_the_options_back(seed):
    options = mixed(insitu.Options(plugins=["a b.py"], check_parallel_regions=False), DRAWN, seed)
    parser = ArgumentParser()
    add_options(parser)
    assert options_from(parser.parse_args(as_flags(options))) == options


SCALES = """
import numpy as np
from insitu.plugin import Effects, Update

def register(plugin):
    def scale(op, x):
        return [x[0] * x[1]] if op.results else np.copyto(x[0], x[0] * x[1])

    plugin.op("my.scale", Effects(results=[Update(operand=0, keeps_old=KEEPS)]))
    plugin.meaning("my.scale", scale)
    plugin.draw("my.scale", ["tensor<4xi32>", "i32"], ["tensor<4xi32>"])
"""


def test_the_ops_of_a_plugin_are_drawn_and_false_effects_show():
    for name, keeps in (("true.py", "True"), ("false.py", "False")):
        Path(name).write_text(SCALES.replace("KEEPS", keeps))
    true, false = (
        insitu.fuzz(insitu.Options(plugins=[name]), examples=count, max_ops=6, prove=count < 100)
        for name, count in (("true.py", 40), ("false.py", 500))
    )
    assert true.verdicts["right"] == 40 and true.ops["my.scale"]
    assert "my.scale" in false.failures[0].example.ops


def test_so_are_ops_on_its_own_types():
    found = insitu.fuzz(insitu.Options(plugins=[GRID]), examples=40, max_ops=12)
    assert found.verdicts["right"] == 40 and found.ops["grid.bump"]


def test_an_op_whose_operand_nothing_gives_cannot_be_drawn():
    Path("p.py").write_text('def register(plugin): plugin.draw("my.op", ["!my.type"], [])')
    with pytest.raises(ValueError, match=r"cannot draw 'my\.op': nothing .* gives a !my\.type"):
        insitu.fuzz(insitu.Options(plugins=["p.py"]))


@pytest.mark.parametrize("saved", ["fuzz/failure", "verify/counterexample"])
def test_what_the_first_release_saved_still_shows_its_fault(saved):
    stem = PROGRAMS.parent / "released" / saved
    assert (
        insitu.verify(f"{stem}.mlir", against=f"{stem}.out", inputs=f"{stem}.json").verdict
        == "wrong"
    )
    assert insitu.verify(f"{stem}.mlir", inputs=f"{stem}.json").verdict == "right"


def test_outputs_are_proved_as_well_as_run(capsys):
    _, out, _ = fuzz(capsys, "--max-ops", "6")
    assert "proofs: 20 proved, 0 undecided (100.0% proved)" in out
    assert "proofs:" not in fuzz(capsys, "--max-ops", "6", "--no-prove")[1]


def test_a_proof_of_an_output_that_runs_wrong_is_a_failure(monkeypatch):
    monkeypatch.setattr("insitu._fuzz.trial.prove", lambda *_, **__: Proof("proved"))
    (failure,) = insitu.fuzz(tool=SUBTRACTS, examples=50, max_ops=6).failures
    assert "and yet the prover proves this output" in failure.message


def test_a_fast_memory_that_the_program_itself_overfills_is_a_refusal():
    found = insitu.fuzz(insitu.Options(fast_memory="1=1"), examples=40, prove=False)
    assert "what the program itself puts there" in found.reasons["refused"]
    assert not found.failures
