import json
import subprocess
import sys

import pytest

import insitu
from insitu.cli import main
from insitu.ir import parse
from support import case

SOURCE = """func.func @f(%t: tensor<?xi32>, %n: index, %c: i1) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %v = arith.constant 99 : i32
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %t) -> tensor<?xi32> {
    %y = tensor.insert %v into %x[%i] : tensor<?xi32>
    %z = arith.select %c, %y, %x : tensor<?xi32>
    scf.yield %z : tensor<?xi32>
  }
  return %r : tensor<?xi32>
}"""
RIGHT = """func.func @f(%m: memref<?xi32>, %n: index, %c: i1) -> memref<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %v = arith.constant 99 : i32
  %true = arith.constant true
  %false = arith.constant false
  %size = memref.dim %m, %c0 : memref<?xi32>
  %once = arith.maxsi %n, %c1 : index
  %few = arith.minsi %n, %c1 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.if %c {
      memref.store %v, %m[%i] : memref<?xi32>
    }
  }
  return %m : memref<?xi32>
}"""
WRONG_ONLY = {
    "on zero trips": RIGHT.replace("to %n", "to %once"),
    "on a second trip": RIGHT.replace("to %n", "to %few"),
    "in one arm": RIGHT.replace("if %c", "if %true"),
    "in the other arm": RIGHT.replace("if %c", "if %false"),
    "on another size": RIGHT.replace(
        "  return", "  %four = memref.cast %m : memref<?xi32> to memref<4xi32>\n  return"
    ),
}
COMMAND = ["verify", "p.mlir", "--against", "b.mlir"]


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def verify(source, against, *flags):
        (tmp_path / "p.mlir").write_text(source)
        (tmp_path / "b.mlir").write_text(against)
        return main([*COMMAND, *flags]), *capsys.readouterr()

    return verify


def test_right_is_status_0_and_leaves_no_file(verify, tmp_path):
    assert verify(SOURCE, RIGHT, "--examples", "20") == (
        0,
        "right: the programs agree on 20 inputs\n",
        "",
    )
    subprocess.run([sys.executable, "-m", "insitu", *COMMAND, "--examples", "2"], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.mlir", "p.mlir"]


@pytest.mark.parametrize("against", WRONG_ONLY.values(), ids=WRONG_ONLY)
def test_drawn_inputs_find_a_fault_that_can_be_replayed(verify, tmp_path, against):
    status, out, err = verify(SOURCE, against, "--counterexample", "i.json")
    assert (status, out) == (1, "wrong: @f\n")
    assert json.dumps(json.loads((tmp_path / "i.json").read_text())["args"]) in err
    assert verify(SOURCE, against, "--inputs", "i.json") == (status, out, err)
    assert verify(SOURCE, RIGHT, "--inputs", "i.json")[0] == 0


def test_every_public_function_is_checked(verify):
    first = "func.func @first() { return }\n"
    assert verify(first + SOURCE, first + WRONG_ONLY["in one arm"])[:2] == (1, "wrong: @f\n")
    assert verify(first + SOURCE, first + WRONG_ONLY["in one arm"], "--function", "first")[0] == 0


def test_what_cannot_be_decided_is_status_3(verify, tmp_path):
    status, out, err = verify(SOURCE, RIGHT.replace("  return", '"my.op"() : () -> ()\n  return'))
    assert (status, out) == (3, "undecided: @f\n")
    assert "b.mlir:15:1: error: the interpreter does not know 'my.op'" in err

    (tmp_path / "i.json").write_text('{"args": [[1], 2, true]}')
    status, _, err = verify(SOURCE, RIGHT, "--inputs", "i.json")
    assert status == 3
    assert "out of bounds" in err
    assert verify("module {}", "module {}")[0] == 3


def test_dealloc_demands_that_nothing_leaks(verify):
    leaking = RIGHT.replace("  return", "%spare = memref.alloc() : memref<2xi32>\n  return")
    assert verify(SOURCE, leaking, "--examples", "3")[0] == 0
    assert "b.mlir:15:10: error: leak" in verify(SOURCE, leaking, "--dealloc")[2]


def test_a_seed_repeats_a_run():
    def found(seed):
        return insitu.verify(parse(SOURCE), against=parse(WRONG_ONLY["on another size"]), seed=seed)

    assert found(5).message == found(5).message != ""


@pytest.mark.parametrize("flags", [["--examples", "0"], ["--against", "-", "--inputs", "-"]])
def test_wrong_usage_is_status_2(verify, flags):
    with pytest.raises(SystemExit, match="2"):
        verify(SOURCE, RIGHT, *flags)


def test_a_bufferized_stands_for_its_program():
    source = case("two_return_ops")
    done = insitu.bufferize(source)
    assert insitu.verify(source, against=done, examples=3).verdict == "right"
    assert insitu.prove(source, against=done).verdict == "proved"
