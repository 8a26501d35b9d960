"""`insitu explain`."""

import json

import pytest

import insitu
from insitu._compare import peer
from insitu._explain.audit import audit
from insitu.cli import main
from insitu.ir import write
from support import CASES, MODELS, PROGRAMS, case, program, stem

FOUR_WINDOWS = case("greedy_four_windows_one_write")


@pytest.mark.parametrize("path", [*CASES, *MODELS[::2]], ids=stem)
def test_each_copy_has_a_line_and_a_cause_and_forbidding_it_costs_what_was_said(path):
    found, lines = insitu.explain(path, liberties=False), path.read_text().splitlines()
    cost = insitu.bufferize(path).report.cost
    assert round(sum(copy.bytes for copy in found.copies)) == cost.copied
    assert round(sum(refill.bytes for refill in found.refills)) == cost.refilled
    assert all(refill.rule and refill.cause for refill in found.refills)
    experiment = insitu.Experiment(path) if found.copies else None
    for copy in found.copies:
        assert copy.at.text.strip(" .")[:30] in lines[copy.at.location.line - 1]
        assert copy.rule and copy.cause and copy.is_proved
        if not copy.site.id:  # between memrefs
            continue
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


SHARED_FILL = """
func.func @f(%v: i32, %a: T, %m: memref<4xi32>, %n: memref<4xi32>) -> (T, T) {
  %c0 = arith.constant 0 : index
  %e = tensor.empty() : T
  %zero = linalg.fill ins(%v : i32) outs(%e : T) -> T
  %x = tensor.extract %a[%c0] : T
  %one = tensor.insert %x into %zero[%c0] : T
  %two = tensor.insert %v into %zero[%c0] : T
  memref.copy %m, %n : memref<4xi32> to memref<4xi32>
  return %one, %two : T, T
}"""


def one_shot(source, **pipeline):
    """As text, which keeps no locations."""
    output = peer.bufferized(source, peer.Pipeline(**pipeline), insitu.Options())
    return insitu.parse(write(output), "out.mlir")


def test_refills_and_the_programs_own_copies_add_up_to_the_traffic():
    source, options = program(SHARED_FILL), insitu.Options(moves="refill")
    found = insitu.explain(source, options)
    ((copy,), (refill,)) = found.copies, found.refills
    assert (copy.rule, copy.at.name, copy.bytes) == ("requested", "%m", 16)
    assert (refill.rule, refill.at.name, refill.bytes) == ("read_after_write", "%zero", 16)
    assert found.traffic == insitu.bufferize(source, options).report.cost.traffic == 48
    assert "1 copy of 16 bytes and 1 refill of 16 bytes" in found.to_text()


def test_a_users_rule_is_named_where_it_is_the_cause(tmp_path):
    rules = tmp_path / "rules.lp"
    rules.write_text(
        "conflict(too_large, T) :- copied(T, _), bytes(T, B), B > 250.\n"
        "conflict(idle, T) :- copied(T, _), bytes(T, B), B > 9000.\n"
    )
    found = insitu.explain(case("greedy_no_single_order_wins"), insitu.Options(rules=rules))
    assert [(copy.bytes, copy.rule) for copy in found.copies] == [
        *[(240, "too_large")] * 4,
        (16, "read_after_write"),
    ]
    assert "'too_large' would fire for %ua" in found.copies[0].cause


def test_the_buffers_at_the_peak_add_up_to_it_and_each_has_a_reason():
    path, options = PROGRAMS / "models/unet_tiny.mlir", insitu.Options(dealloc=True)
    peak = insitu.explain(path, options, liberties=False).peak
    assert sum(each.bytes for each in peak.live) == peak.bytes
    assert peak.bytes == insitu.bufferize(path, options).report.cost.peak
    assert "unplanned" not in {each.reason for each in peak.live}
    later = [each for each in peak.live if each.reason == "read_later"]
    assert later and all(each.last_use.location.line > peak.at.location.line for each in later)


def test_another_tools_copies_are_told_apart():
    source = insitu.read(case("greedy_no_single_order_wins"))
    found = insitu.explain(source, against=one_shot(source))
    assert (found.traffic, found.optimum) == (1952, 544) and found.verdict != "wrong"
    assert [(copy.verdict, copy.at.text.split()[0]) for copy in found.copies] == [
        *(("needless", f"%w{number}") for number in range(4)),
        ("needed", "%head"),
    ]
    assert [(each.at.op, each.traffic) for each in found.additions] == [("tensor.insert", 512)]
    assert json.loads(found.to_json())["copies"][0]["location"]["file"] == "out.mlir"


@pytest.mark.parametrize("order", ["bottom-up", "top-down"])
def test_a_copy_is_not_called_needless_for_breaking_a_tie_the_other_way(order):
    source = insitu.read(PROGRAMS / "models/resnet18_tiny.mlir")
    found = audit(source, one_shot(source, order=order), insitu.Options(moves="inplace"))
    assert found.traffic == found.optimum and not found.additions
    assert {copy.verdict for copy in found.copies} == {"needed"}


def test_a_copy_that_a_refill_replaces_is_needless_and_the_programs_own_is_not():
    source = program(SHARED_FILL)
    found = audit(source, one_shot(source), insitu.Options())
    assert sorted(copy.verdict for copy in found.copies) == ["needless", "requested"]


def test_a_wrong_output_is_said_to_be_wrong(tmp_path, capsys):
    path = case("map_body_reads_init")
    (output := tmp_path / "out.mlir").write_text(write(one_shot(insitu.read(path))))
    assert main(["explain", str(path), "--against", str(output)]) == 1
    assert "the output is wrong" in capsys.readouterr().out
    assert main(["explain", str(path), "--against", str(path)]) == 1
    assert "was left on tensors" in capsys.readouterr().err


def test_a_liberty_that_is_off_says_what_it_would_save_and_where():
    path = case("greedy_no_single_order_wins")
    (saving,) = insitu.explain(path).savings
    assert (saving.liberty, saving.saves["traffic"]) == ("reorder", 544 - 32)
    assert [(each.name, each.op) for each in saving.removes] == [("%a", "tensor.insert")]
    assert insitu.explain(path, insitu.Options(allow="reorder")).savings == ()


@pytest.mark.parametrize("name", ["llama_decode", "padded_for_mlp"])
def test_no_copy_of_the_optimum_is_called_needless(name):
    source = insitu.read(PROGRAMS / f"models/{name}_tiny.mlir")
    found = audit(source, insitu.parse(insitu.bufferize(source).text), insitu.Options())
    assert {copy.verdict for copy in found.copies} == {"needed"} and found.traffic == found.optimum
