"""A name in a filter that matches nothing is a mistake."""

from pathlib import Path

import pytest

import insitu
from insitu.cli import main
from support import PROGRAMS, bufferized

GRID = PROGRAMS.parents[1] / "examples" / "grid_plugin.py"
UPDATE = """func.func @NAME(%t: tensor<4xi32>, %v: i32, %i: index) -> tensor<4xi32> {
  %u = tensor.insert %v into %t[%i] : tensor<4xi32>
  return %u : tensor<4xi32> }
"""


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (UPDATE.replace("NAME", name) for name in ("first", "second"))
    Path("first.mlir").write_text(first)
    Path("second.mlir").write_text(second)
    Path("both").write_text(f"{first}// -----\n{second}")


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} first.mlir" for name in ("bufferize", "explain", "export", "prove", "verify")),
        *("query first.mlir alias", "bufferize both --split-input-file", "compare .", "fuzz"),
    ],
)
@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--dialect-filter=func,tensr", "unknown dialect 'tensr'"),
        ("--no-analysis-func-filter=frist", "unknown function 'frist'"),
    ],
)
def test_an_unknown_name_is_wrong_usage(command, flag, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*command.split(), flag])
    assert cause in capsys.readouterr().err


def test_in_python_it_is_a_value_error():
    with pytest.raises(ValueError, match=r"'@NAME'.*did you mean NAME"):
        bufferized(UPDATE, no_analysis_func_filter="@NAME")


def test_a_dialect_may_be_mlirs_a_plugins_or_the_programs():
    text = UPDATE.replace("return", '"my.op"() : () -> ()\nreturn')
    done = bufferized(text, dialect_filter="func,tensor,vector,grid,my", plugins=[GRID])
    assert "memref.store" in done.text


def test_a_function_may_be_in_one_part_of_a_file(capsys):
    assert (
        main(["bufferize", "both", "--split-input-file", "--no-analysis-func-filter=second"]) == 0
    )
    parts = capsys.readouterr().out.split("// -----")
    assert ["memref.copy" in part for part in parts] == [False, True]


def test_a_function_may_be_in_one_program_of_a_folder():
    options = insitu.Options(no_analysis_func_filter="second")
    rows = insitu.compare(".", options, strategies=[], check=False).rows
    assert [row.cost.copied for row in rows] == [0, 16]
