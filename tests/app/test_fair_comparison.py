"""The peer at its best, right rows only, freed peaks, the gap's parts and the user's contenders."""

import json
import shutil

import pytest

import insitu
from insitu._compare import freeing, peer
from insitu._compare.judge import measured
from insitu._compare.request import named_tools
from insitu._compare.tables import extra_tables, number
from insitu.cli import main
from insitu.ir import run_passes
from support import PROGRAMS, case, program

WINDOWS = case("greedy_no_single_order_wins")
RIGHT = ("proved", "verified")


def rows(source, options=None, **keywords):
    return {row.strategy: row for row in insitu.compare(source, options, **keywords).rows}


def test_the_best_pipeline_is_found_and_named():
    found = rows(
        PROGRAMS / "models/resnet18_tiny.mlir",
        strategies=["one-shot", "one-shot-best"],
        check=False,
    )
    default, best = found["one-shot"], found["one-shot-best"]
    assert (default.cost.copied, best.cost.copied) == (30_208, 12_288)
    assert best.pipeline == "own-fills decompose eliminate-empty-tensors bottom-up freed-by-mlir"
    assert default.cost.peak == 21_424 < default.cost.allocated


def test_the_best_pipeline_follows_the_objective():
    options = insitu.Options(objective="allocated")
    best = rows(
        PROGRAMS / "models/jax_heat_tiny.mlir", options, strategies=["one-shot-best"], check=False
    )
    assert best["one-shot-best"].cost.allocated == 288
    assert "hoist" in best["one-shot-best"].pipeline


def test_a_wrong_row_is_marked_and_left_out_of_the_summary():
    found = insitu.compare([case("map_body_reads_init"), WINDOWS], strategies=["one-shot"])
    optimum, wrong, _, right = found.rows
    assert optimum.verdict in RIGHT and right.verdict in RIGHT
    assert (wrong.verdict, wrong.cost.copied, wrong.ratio) == ("wrong", 0, None)
    assert "error:" in wrong.message
    (gap,) = found.gaps
    assert (gap.programs, gap.wrong, gap.beaten, gap.total) == (1, 1, 0, 1952)


def test_a_check_that_dies_costs_only_the_verdict(tmp_path):
    (plugin := tmp_path / "fatal.py").write_text(
        "import os\nimport insitu._verdict as v\nv.verdict_on = lambda *_, **__: os._exit(3)\n"
        "def register(plugin): pass\n"
    )
    (row,) = insitu.compare(WINDOWS, insitu.Options(plugins=[plugin]), strategies=[]).rows
    assert (row.cost.copied, row.verdict) == (272, "undecided")


def test_every_row_is_freed_and_its_kept_output_runs_in_that_peak(tmp_path):
    path = PROGRAMS / "models/jax_rnn_grad_tiny.mlir"
    found = rows(path, strategies=["top-down", "one-shot"], outputs=tmp_path / "kept", check=False)
    for row in found.values():
        output = insitu.read(row.output)
        assert (
            insitu.verify(path, insitu.Options(dealloc=True), against=output, examples=1).verdict
            == "right"
        )
        again = measured(output, insitu.Options())
        assert (again.copied, again.allocated, again.peak) == (
            row.cost.copied,
            row.cost.allocated,
            row.cost.peak,
        )
    assert found["one-shot"].cost.peak < found["one-shot"].cost.allocated / 2


def test_frees_that_go_through_mlirs_helper_are_followed():
    source = insitu.read(PROGRAMS / "models/jax_wave_tiny.mlir")
    output = run_passes(
        peer.bufferized(source, peer.Pipeline(), insitu.Options()), freeing._DEALLOCATION
    )
    assert any(op.get("sym_name") == "dealloc_helper" for op in output.module.walk())
    assert measured(output, insitu.Options()).peak == 1680  # as a native run counts it


def test_the_parts_of_the_gap_as_a_table_and_a_figure(tmp_path, capsys):
    (folder := tmp_path / "corpus").mkdir()
    for name in (
        "greedy_no_single_order_wins",
        "result_built_aside_then_inserted",
        "map_body_reads_init",
    ):
        shutil.copy(case(name), folder)
    flags = [
        "compare",
        str(folder),
        "--strategies",
        "optimal",
        "--resume",
        str(tmp_path / "journal"),
    ]
    assert main([*flags, "--format", "json"]) == 0
    before = json.loads(capsys.readouterr().out)
    assert main([*flags, "--figure", str(tmp_path / "parts.svg"), "--format", "json"]) == 0
    after = json.loads(capsys.readouterr().out)
    assert [row for row in after["rows"] if row["series"] == "strategies"] == before["rows"]
    steps = [row["cost"]["traffic"] for row in after["rows"] if row["series"] == "parts"]
    assert steps[:5] == [1952, 1024, 544, 1024, 544]
    assert {part["programs"] for part in after["parts"]} == {2}  # One-Shot is wrong on the third
    totals = [part["totals"]["traffic"] for part in after["parts"]]
    assert totals == [one + other for one, other in zip(steps[:6], steps[12:], strict=True)]
    assert sum(part["saved"] for part in after["parts"]) == totals[0] - totals[-1]
    assert "optimal-with-liberties" in (tmp_path / "parts.svg").read_text()
    assert main([*flags, "--parts"]) == 0
    assert "Left out, as a step failed or was wrong: 1 of 3" in capsys.readouterr().out


def test_an_order_and_a_cost_function_become_rows():
    def dearest_first(sites):
        return sorted(sites, key=lambda site: -max(move.traffic for move in site.moves))

    found = rows(
        WINDOWS,
        strategies=[],
        orders={"dearest": dearest_first, "usual": insitu.orders.top_down, "broken": lambda _: 3},
        costs={"small copies": lambda site, move: move.copied > 250},
    )
    assert [found[name].cost.copied for name in ("dearest", "usual", "small copies")] == [
        976,
        512,
        976,
    ]
    assert found["small copies"].status == "feasible" and found["dearest"].verdict in RIGHT
    assert found["broken"].cost is None and "must return the sites" in found["broken"].message
    assert (
        0 < found["usual"].search_seconds < found["usual"].seconds - found["usual"].shared_seconds
    )
    with pytest.raises(ValueError, match="name of its own"):
        insitu.compare(WINDOWS, orders={"top-down": list})


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        ("mine=cat {}", "mine"),
        ("MINE=cat {}", "MINE"),
        ("v1.2=nice cat {}", "v1.2"),
        ("mine=no-such-program {}", "mine"),
        ("THREADS=1 cat {}", None),
        ("CC=sh cat {}", None),
        ("f={}; cat $f", None),
        ("cat --flag=1 {}", None),
    ],
)
def test_a_tool_takes_a_name_but_a_shell_variable_stays_one(tool, name):
    assert named_tools(tool) == ({name: tool.partition("=")[2]} if name else {tool: tool})


def test_a_copy_that_runs_half_the_time_is_half_a_copy():
    source = program("""
        func.func @f(%a: T, %c: i1, %v: i32, %i: index) -> (T, T) {
          %r = scf.if %c -> T {
            %u = tensor.insert %v into %a[%i] : T
            scf.yield %u : T
          } else {
            scf.yield %a : T
          }
          return %r, %a : T, T
        }""")
    (row,) = insitu.compare(source, strategies=[], check=False).rows
    assert (row.cost.copied, number(row.cost["copies"])) == (8, "0.5")


def test_a_row_survives_a_crash_of_mlirs_deallocation():
    row = rows(case("greedy_callee_makes_caller_copy"), strategies=["one-shot"], check=False)[
        "one-shot"
    ]
    assert (row.cost.allocated, row.cost.peak) == (2048, 256)


def test_each_move_covers_the_liberties_that_are_allowed():
    options = insitu.Options(moves="refill", allow="reorder")
    found = insitu.compare(WINDOWS, options, strategies=[], each_move=True, check=False)
    savings, _ = extra_tables(found)
    assert [row[:2] for row in savings.rows] == [["refill", "0"], ["reorder", "512"]]


def test_a_tool_is_charged_for_its_refills(tmp_path):
    path = PROGRAMS / "models/train_mlp_adam_tiny.mlir"
    (output := tmp_path / "out.mlir").write_text(insitu.bufferize(path).text)
    found = rows(path, strategies=[], tools={"same": f"cat {output} # {{}}"}, check=False)
    assert found["same"].cost == found["optimal"].cost and found["same"].cost.refilled > 0
    assert insitu.Comparison.from_json(
        insitu.Comparison(("moved",), (found["same"],)).to_json()
    ).rows == (found["same"],)


def test_static_code_stands_beside_a_peer_that_keeps_its_heap():
    options = insitu.Options(static=True, fast_memory="1=256")
    found = rows(WINDOWS, options, strategies=["one-shot"]).values()
    assert [(row.verdict, row.cost.allocs > 0) for row in found] == [
        ("proved", False),
        ("proved", True),
    ]


def test_a_ratio_below_one_is_explained(tmp_path, capsys):
    path = tmp_path / "same.mlir"
    path.write_text(
        "func.func @f(%t: tensor<4xi32>, %v: i32, %i: index) -> tensor<4xi32> {\n"
        "  %u = tensor.insert %v into %t[%i] : tensor<4xi32>\n  return %u : tensor<4xi32>\n}"
    )
    for flags in ([], ["--results-owned"]):
        assert main(["compare", str(path), "--strategies", "one-shot", *flags]) == 0
        assert ("ratio below 1: other tools" in capsys.readouterr().out) == bool(flags)
