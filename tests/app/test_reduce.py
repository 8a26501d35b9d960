import shutil
from pathlib import Path

import pytest

import insitu
from insitu.cli import main
from insitu.verify.shrinking import shrink
from support import PROGRAMS

ROOT = PROGRAMS.parents[1]
WINDOWS = ROOT / "examples/windows.mlir"
SUMS = """func.func @f(%a: tensor<4xi32>, %b: tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %e = tensor.empty() : tensor<4xi32>
  %m = linalg.mul ins(%a, %b : tensor<4xi32>, tensor<4xi32>) outs(%e : tensor<4xi32>) -> tensor<4xi32>
  %s = linalg.add ins(%m, %b : tensor<4xi32>, tensor<4xi32>) outs(%e : tensor<4xi32>) -> tensor<4xi32>
  return %m, %s : tensor<4xi32>, tensor<4xi32>
}"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sums.mlir").write_text(SUMS)


def test_a_model_shrinks_to_a_few_ops_that_still_have_a_gap(capsys):
    model = PROGRAMS / "models/jax_rnn_grad_tiny.mlir"
    assert main(["reduce", str(model), "--strategy", "top-down", "-o", "small.mlir"]) == 0
    assert "top-down costs" in capsys.readouterr().err
    found = insitu.compare("small.mlir", strategies=["top-down"], check=False)
    assert found.gaps[0].missed == 1
    assert len(list(insitu.read("small.mlir").module.walk())) <= 20


@pytest.mark.parametrize("strategy", ["one-shot", insitu.orders.bottom_up])
def test_one_shot_and_functions_are_contenders(strategy):
    found = insitu.reduce(WINDOWS, strategy=strategy)
    assert found.ops < found.original_ops and "and the optimum" in found.finding


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs MLIR 22")
def test_a_wrong_result_stays_wrong():
    tool = "sed s/linalg.add/linalg.sub/ {} | mlir-opt-22 --one-shot-bufferize=bufferize-function-boundaries"
    found = insitu.reduce("sums.mlir", tool=tool, wrong=True)
    assert "linalg.add" in found.text and "linalg.mul" not in found.text
    assert "is wrong" in found.finding and "result 0" in found.finding


def test_a_dear_output_that_is_wrong_is_no_gap():
    Path("wrong.mlir").write_text(
        """func.func @f(%a: memref<4xi32>, %b: memref<4xi32>) -> (memref<4xi32>, memref<4xi32>) {
          %c = memref.alloc() : memref<4xi32>
          memref.copy %a, %c : memref<4xi32> to memref<4xi32>
          return %c, %c : memref<4xi32>, memref<4xi32>
        }"""
    )
    with pytest.raises(insitu.InputError, match="the tool gives no right output"):
        insitu.reduce("sums.mlir", tool="cat wrong.mlir # {}")


@pytest.mark.parametrize(
    "keywords",
    [
        {"command": "grep -q linalg.mul {}"},
        {"command": "! grep -q linalg.mul {} || kill -KILL $$", "status": 137},
        {"command": "cat {}; false", "matching": r"linalg\.mul"},
        {"command": "grep -q linalg.mul {} || sleep 60", "timeout": 0.3},
    ],
)
def test_a_command_keeps_its_status(keywords):
    found = insitu.reduce("sums.mlir", **keywords)
    assert "linalg.mul" in found.text and "linalg.add" not in found.text
    assert "tensor.empty" not in found.text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--strategy", "top-down"], "top-down costs no more than the optimum"),
        (["--wrong"], "the output of optimal is proved"),
        (["--tool", "false {}"], "the tool gives no right output: exit status 1"),
        (["--command", "true {}", "--status", "3"], "the command ends with the status 0"),
    ],
)
def test_what_is_not_true_to_begin_with_is_an_error(capsys, flags, cause):
    assert main(["reduce", "sums.mlir", "-o", "small.mlir", *flags]) == 1
    assert f"sums.mlir:1:1: error: there is nothing to reduce: {cause}" in capsys.readouterr().err
    assert not Path("small.mlir").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "say what must stay true"),
        (["--strategy", "nope"], "unknown contender"),
        (["--strategy", "top-down", "--tool", "cat {}"], "exclude each other"),
        (["--command", "true"], "needs {}"),
        (["--wrong", "--status", "1"], "need a command"),
        (["--command", "true {}", "--matching", "("], "regular expression"),
        (["--wrong", "-o", "sums.mlir"], "a file of its own"),
    ],
)
def test_wrong_usage(capsys, flags, cause):
    with pytest.raises(SystemExit, match="2"):
        main(["reduce", "sums.mlir", *flags])
    assert cause in capsys.readouterr().err


def test_ctrl_c_writes_the_smallest_so_far(monkeypatch):
    def interrupted(program, holds, **_):
        def once(candidate):
            if holds(candidate):
                raise KeyboardInterrupt

        shrink(program, once)

    monkeypatch.setattr("insitu._reduce.shrink", interrupted)
    assert main(["reduce", "sums.mlir", "--command", "grep -q mul {}", "-o", "small.mlir"]) == 130
    assert "linalg.add" not in (text := Path("small.mlir").read_text()) and "linalg.mul" in text
