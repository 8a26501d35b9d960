"""A resumed comparison never shows rows of a tool as it was."""

import json
import os
from pathlib import Path

import pytest

from insitu._compare.journal import Journal
from insitu._compare.request import Request
from insitu._compare.rows import Row
from insitu._compare.runs import File
from insitu.rules.options import Options

FILE, OTHER = File("a.mlir", b""), File("b.mlir", b"")
ROWS = [Row(program="a.mlir", strategy="mine", status="measured")]


@pytest.fixture(autouse=True)
def tool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    (path := tmp_path / "bin/tool").parent.mkdir()
    path.write_text("first")
    path.chmod(0o755)
    return path


def journal(command):
    nothing = dict.fromkeys(("each_move", "trade_off", "parts", "check"), False)
    nothing |= {"strategies": (), "orders": {}, "costs": {}, "outputs": None}
    request = Request(options=Options(), tools={"mine": command}, timeout=1, **nothing)
    return Journal("journal", request)


@pytest.mark.parametrize(
    "command",
    ["tool {}", "cat {}|bin/tool", "sh bin/tool {}", "opt --script=bin/tool {}", "sh -c 'tool {}'"],
)
def test_a_changed_tool_is_noticed(tool, command):
    journal(command).add(FILE, ROWS)
    tool.touch()
    assert journal(command).rows(FILE) == ROWS
    tool.write_text("second")
    assert journal(command).rows(FILE) == []


def test_a_log_that_the_tool_writes_is_no_part_of_it():
    journal("tool {} 2>>log").add(FILE, ROWS)
    Path("log").write_text("ran")
    assert journal("tool {} 2>>log").rows(FILE) == ROWS


def test_a_line_without_digests_holds_while_the_tool_is_older(tool):
    journal("tool {}").add(FILE, ROWS)
    header, line = Path("journal").read_text().splitlines()
    entry = {key: value for key, value in json.loads(line).items() if key != "tools"}
    Path("journal").write_text(f"{header}\n{json.dumps(entry)}\n")
    assert journal("tool {}").rows(FILE) == ROWS
    os.utime("journal", (0, 0))
    assert journal("tool {}").rows(FILE) == []
    journal("tool {}").add(OTHER, ROWS)
    assert journal("tool {}").rows(FILE) == []
