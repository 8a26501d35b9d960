"""`insitu fuzz`, on tools whose faults are known."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

import insitu
from insitu._fuzz.workers import Workers
from insitu.cli import main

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
def test_refusals_are_counted_apart(capsys, tool, reason):
    status, out, err = fuzz(
        capsys,
        "--tool",
        tool,
        "--examples",
        "2",
        "--time-limit",
        "0.3" if "sleep" in tool else "60",
    )
    assert status == 0 and "0 right, 0 failed, 2 refused" in out and reason in err


def test_a_campaign_that_decides_nothing_says_so(capsys):
    tool = """sed 's/func.return/"my.op"() : () -> ()\\n func.return/' {}"""
    status, out, err = fuzz(capsys, "--tool", tool, "--examples", "3")
    assert status == 3 and "3 undecided" in out and "my.op" in err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--tool", "cat"], "needs {}"),
        (["--tool", "./no-such-tool {}"], "cannot run the tool"),
        (["--tool", "cat {}", "--find-gap", "bottom-up"], "exclude each other"),
        (["--find-gap", "optimal"], "choose from bottom-up"),
        (["--examples", "0"], "examples must be one or more"),
        (["--jobs", "0"], "jobs must be one or more"),
        (["--max-ops", "1"], "max-ops must be at least 2"),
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


def test_a_worker_that_dies_costs_only_its_item():
    with Workers(eval, 2, "died") as work:
        assert list(work(["1", "__import__('os')._exit(9)", "3"])) == [1, "died", 3]


@pytest.mark.skipif(not shutil.which("mlir-runner-22"), reason="needs LLVM 22")
def test_a_fault_of_one_shot_is_found_and_confirmed():
    (failure,) = insitu.fuzz(tool=ONE_SHOT, examples=2000, seed=1, one_shot=True).failures
    assert len(failure.example.ops) <= 12
    assert "a native run confirms it" in failure.message
