"""No output of a command replaces a file that it reads."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from insitu.cli import main
from support import case

WRITERS = [
    "bufferize in.mlir --report",
    "compare in.mlir -o",
    "compare . --html",
    "compare in.mlir --figure",
    "compare in.mlir --resume",
    "explain in.mlir -o",
    "export in.mlir -o",
    "query in.mlir alias -o",
    "prove in.mlir --counterexample",
    "verify in.mlir --counterexample",
]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(case("read_only_argument_updated"), "in.mlir")
    Path("other").write_text("before")


def is_refused(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(shlex.split(command))
    return "needs a file of its own" in capsys.readouterr().err


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_the_program_is_kept(command, link, capsys):
    link("in.mlir", "link")
    assert is_refused(f"{command} ./in.mlir", capsys) and is_refused(f"{command} link", capsys)


@pytest.mark.parametrize("command", [*WRITERS, "bufferize in.mlir -o"])
@pytest.mark.parametrize("flag", ["--rules", "--plugin"])
def test_rule_files_and_plugins_are_kept(command, flag, capsys):
    assert is_refused(f"{command} other {flag} other", capsys)


@pytest.mark.parametrize(
    "command",
    [
        "explain in.mlir --against other -o other",
        "prove in.mlir --against other --counterexample other",
        "verify in.mlir --against other --counterexample other",
        "verify in.mlir --inputs other --counterexample other",
        "compare in.mlir --tool 'mine=sh other {}' -o other",
        "bufferize in.mlir -o new --report ./new",
        "bufferize in.mlir --report -",
    ],
)
def test_so_are_other_inputs_and_outputs(command, capsys):
    assert is_refused(command, capsys)


def test_so_is_a_file_on_standard_input():
    with open("in.mlir") as file:
        command = [sys.executable, "-m", "insitu", "export", "-", "-o", "in.mlir"]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert done.returncode == 2 and "'in.mlir' is the input '-'" in done.stderr


def test_bufferize_may_replace_its_own_program():
    assert main(["bufferize", "in.mlir", "-o", "in.mlir"]) == 0
    assert "memref.copy" in Path("in.mlir").read_text()


def test_a_device_may_take_several_outputs():
    assert main(["bufferize", "in.mlir", "-o", os.devnull, "--report", os.devnull]) == 0
