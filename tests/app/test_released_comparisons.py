"""What release 0.1's `compare` and `explain` stored still opens."""

import csv
import io
import json
import shutil
from concurrent.futures import Executor
from pathlib import Path

import pytest

import insitu

RELEASED = Path(__file__).parents[1] / "released/compare"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "copy"))


def holds_all_of(new, old):
    if isinstance(old, dict):
        return all(key in new and holds_all_of(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


def resumed(journal, options=None, **keywords):
    """The executor can run nothing."""
    files = ["windows.mlir", "cut.mlir"]
    return insitu.compare(files, options, resume=journal, executor=Executor(), **keywords)


def test_a_comparison_opens_whole():
    text = Path("comparison.json").read_text()
    found = insitu.Comparison.from_json(text)
    assert holds_all_of(json.loads(found.to_json()), json.loads(text))
    assert "windows.mlir" in found.to_html()
    with pytest.raises(ValueError, match="version 2"):
        insitu.Comparison.from_json(text.replace('"version": 1', '"version": 2'))


def test_a_journal_resumes_and_gives_the_same_columns():
    found = resumed("default.journal")
    with open("default.csv", newline="") as file:
        old = list(csv.reader(file))
    assert [row[: len(old[0])] for row in csv.reader(io.StringIO(found.to_csv()))] == old
    assert {row.verdict for row in found.rows} == {"unchecked"}
    assert (found.objective[0], {row.cost_model for row in found.rows}) == ("traffic", {1})


def test_a_journal_with_other_flags_resumes_under_those_alone():
    options = insitu.Options(moves="inplace,refill")
    found = resumed("full.journal", options, each_move=True, trade_off=True, tools=["false {}"])
    assert found.rows == insitu.Comparison.from_json(Path("comparison.json").read_text()).rows
    with pytest.raises(NotImplementedError):
        resumed("full.journal", options)


def test_an_explanation_keeps_its_keys_and_their_meaning():
    old = json.loads(Path("explanation.json").read_text())
    options = insitu.Options(strategy="bottom-up", objective="traffic")
    new = json.loads(insitu.explain("windows.mlir", options, liberties=False).to_json())
    assert holds_all_of(new, old)
