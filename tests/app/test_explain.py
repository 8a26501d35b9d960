"""`insitu explain`."""

import json

import pytest

import insitu
from insitu.cli import main
from support import CASES, MODELS, case, stem

FOUR_WINDOWS = case("greedy_four_windows_one_write")


@pytest.mark.parametrize("path", [*CASES, *MODELS[::2]], ids=stem)
def test_each_copy_has_a_line_and_a_cause_and_forbidding_it_costs_what_was_said(path):
    found, lines = insitu.explain(path), path.read_text().splitlines()
    assert sum(copy.bytes for copy in found.copies) <= insitu.bufferize(path).report.cost.copied
    experiment = insitu.Experiment(path) if found.copies else None
    for copy in found.copies:
        assert copy.at.text.strip(" .")[:30] in lines[copy.at.location.line - 1]
        assert copy.rule and copy.cause and copy.is_proved
        (site,) = (
            (each for each in experiment.sites if each.id == copy.site.id)
            if copy.site.moves[1:]
            else [copy.site]
        )
        try:
            cost = experiment.forbid_copy(site).solve().cost
        except insitu.InputError:
            cost = None
        assert cost == copy.without


def test_a_conflict_is_shown_in_the_users_own_names():
    (copy,) = insitu.explain(FOUR_WINDOWS).copies
    assert (copy.rule, copy.bytes, copy.without) == ("read_after_write", 256, 1920)
    assert (copy.write.op, copy.read.op) == ("tensor.insert", "tensor.extract")
    assert copy.alias_path[0].name == copy.read.name and copy.alias_path[-1].name == copy.write.name


def test_a_greedy_plan_is_told_where_it_went_wrong():
    found = insitu.explain(FOUR_WINDOWS, insitu.Options(strategy="bottom-up"))
    (mistake,) = found.mistakes
    assert (mistake.at.op, mistake.loss, len(mistake.forces)) == (
        "tensor.insert",
        found.cost - found.optimum,
        4,
    )


def test_json_has_what_the_text_has(capsys):
    assert main(["explain", str(FOUR_WINDOWS)]) == 0
    text = capsys.readouterr().out
    assert main(["explain", str(FOUR_WINDOWS), "--format", "json"]) == 0
    (copy,) = json.loads(capsys.readouterr().out)["copies"]
    assert copy["cause"] in text and copy["write"]["text"] in text and copy["read"]["text"] in text
