"""Donated arguments, allocations in loops, arenas, and what the report proves of memory."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from planning import counts

import insitu
from insitu.analysis.memory.bounds import queries
from support import MODELS, PROGRAMS, bufferized, program, verified

WRITABLE = "{bufferization.writable = true}"
STENCIL = """func.func @entry(%a: T MARK, %n: index) -> T {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %few = arith.remui %n, %c3 : index
  %r = scf.for %i = %c0 to %few step %c1 iter_args(%old = %a) -> T {
    %new = tensor.generate { ^bb0(%k: index):
      %j = arith.subi %c3, %k : index
      %x = tensor.extract %old[%j] : T
      tensor.yield %x : i32
    } : T
    scf.yield %new : T
  }
  return %r : T
}"""


def wasteful(name):
    return insitu.parse((PROGRAMS / "wasteful" / f"{name}.mlir").read_text())


def model(name):
    return next(path for path in MODELS if path.stem == f"{name}_tiny")


@pytest.mark.parametrize(
    ("name", "options", "criterion", "least"),
    [
        ("donated_input_as_second_buffer", {}, "peak", 256),
        ("partial_tile_temporary_has_a_bound", {}, "allocated", 36),
        ("while_result_made_in_condition", {}, "allocated", 32),
        ("scratch_slice_in_loop", {"moves": "inplace", "objective": "allocated"}, "allocated", 512),
    ],
)
def test_no_more_is_held_than_a_person_would(name, options, criterion, least):
    source, options = wasteful(name), insitu.Options(dealloc=True, **options)
    report = insitu.bufferize(source, options).report
    assert report.cost[criterion] == least and report.proved == options.criteria


@pytest.mark.parametrize(
    "name", ["donated_input_as_second_buffer", "partial_tile_temporary_has_a_bound"]
)
@pytest.mark.parametrize("arena", [False, True])
def test_shared_storage_keeps_the_values(name, arena):
    verified(wasteful(name), dealloc=True, arena=arena, objective="allocs" if arena else ())


@pytest.mark.parametrize(("mark", "buffers"), [(WRITABLE, 1), ("", 2)])
def test_a_donated_argument_is_one_of_a_ring(mark, buffers):
    cost = verified(STENCIL.replace("MARK", mark), dealloc=True).report.cost
    assert (cost.allocs, cost.peak) == (buffers, 16 * buffers)


def test_an_argument_that_an_outer_loop_reads_again_joins_no_ring():
    head, loop = STENCIL.replace("MARK", WRITABLE).split("%r = ")
    outer = f"""{head} %z = arith.constant 0 : i32
      %sum = scf.for %o = %c0 to %c3 step %c1 iter_args(%s = %z) -> i32 {{
        %r = {loop.split("return")[0]}
        %y = tensor.extract %r[%c0] : T
        %t = arith.addi %s, %y : i32
        scf.yield %t : i32
      }}
      %all = tensor.splat %sum : T
      return %all : T }}"""
    verified(outer, dealloc=True)


def test_results_that_the_caller_owns_are_not_in_an_argument():
    options = insitu.Options(dealloc=True, results_owned=True)
    module = insitu.bufferize(wasteful("donated_input_as_second_buffer"), options).program.module
    ops = {op.name: op for op in module.walk()}
    assert ops["func.return"].operands == ops["memref.alloc"].results


def test_a_deep_nest_reports_the_peak_of_a_run():
    body = """%u = tensor.insert %v into %t6[%c0] : T
      %x = tensor.extract %t6[%n] : T
      %r6 = tensor.insert %x into %u[%c1] : T"""
    for depth in reversed(range(6)):
        carried = f"iter_args(%t{depth + 1} = %t{depth}) -> T"
        head = f"%r{depth} = scf.for %i{depth} = %c0 to %n step %c1 {carried}"
        body = f"{head} {{ {body} scf.yield %r{depth + 1} : T }}"
    text = f"""func.func @entry(%t0: T, %v: i32, %n: index) -> T {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {body}
      return %r0 : T }}"""
    done = bufferized(text, dealloc=True, moves="inplace")
    assert done.report.cost.peak == counts(program(text), done.program, [[1, 2, 3, 4], 7, 2]).peak


def test_a_peak_bound_holds_for_both_forms_of_a_loop_that_pads():
    options = insitu.Options(dealloc=True, objective="peak,traffic")
    report = insitu.bufferize(model("jax_wave"), options).report
    fewer = replace(options, moves="refill,overwrite,place,reuse")
    assert report.status == "optimal"
    assert report.cost.peak <= insitu.bufferize(model("jax_wave"), fewer).report.cost.peak


def test_a_loop_that_pads_rotates_two_padded_buffers_beside_two_temporaries():
    wave = Path(__file__).parents[2] / "benchmarks" / "models" / "jax_wave.mlir"
    assert insitu.bufferize(wave).report.cost.allocated == 2 * 4 * (514**2 + 512**2)


def test_an_offer_that_a_cap_drops_leaves_no_proof():
    """The sum could be built in its place, but for the many updates of the target in between."""
    big = "tensor<256xi32>"
    slices = " ".join(
        f"%t{n + 1} = tensor.insert_slice %t into %t{n}[{n}] [1] [1] : tensor<1xi32> into {big}"
        for n in range(4, 200)
    )
    text = f"""func.func @entry(%t4: {big}, %t: tensor<1xi32>, %a: T) -> {big} {{
      %sum = arith.addi %a, %a : T
      {slices}
      %r = tensor.insert_slice %sum into %t200[0] [4] [1] : T into {big}
      return %r : {big} }}"""
    report = bufferized(text).report
    assert report.lower_bound["traffic"] <= 2 * 4 * 196
    assert (report.status == "optimal") == (report.cost.traffic == 2 * 4 * 196)


def test_ctrl_c_in_the_search_for_a_low_peak_keeps_the_best_plan(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(queries.Queries, "_ask", interrupt)
    options = insitu.Options(dealloc=True, objective="peak")
    done = insitu.bufferize(model("unet"), options, progress=lambda done, count: None)
    assert done.report.cut_short_by == "interrupt" and done.report.status == "feasible"
    assert "tensor<" not in done.text


@pytest.mark.parametrize("name", ["train_mlp_adam", "unet", "jax_rnn_grad"])
def test_arenas_do_not_raise_the_peak(name):
    options = insitu.Options(dealloc=True, donate_arguments=True, strategy="top-down")
    plain, packed = (
        insitu.bufferize(model(name), replace(options, arena=arena)).report.cost
        for arena in (False, True)
    )
    assert packed.peak <= 1.02 * plain.peak and packed.allocs <= plain.allocs


def test_the_buffers_of_a_large_arena_go_by_names_of_their_own():
    m = "tensor<64x64xi32>"
    done = verified(
        f"""func.func @entry(%a: {m}, %i: index) -> i32 {{
          %c0 = arith.constant 0 : index
          %e = tensor.empty() : {m}
          %b = arith.muli %a, %a : {m}
          %c = linalg.transpose ins(%b : {m}) outs(%e : {m}) permutation = [1, 0]
          %x = tensor.extract %c[%c0, %c0] : {m}
          return %x : i32 }}""",
        dealloc=True,
        arena=True,
    )
    views = [op for op in done.program.module.walk() if op.name == "memref.view"]
    assert done.report.cost.allocs == 1 and len({op.operands[0] for op in views}) == 2


def test_a_buffer_that_a_reduction_uses_is_freed():
    text = """func.func @entry(%a: T, %v: i32) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %b = arith.addi %a, %a : T
      %r = scf.parallel (%i) = (%c0) to (%c1) step (%c1) init (%v) -> i32 {
        scf.reduce(%v : i32) { ^bb0(%x: i32, %y: i32):
          %z = tensor.extract %b[%c0] : T
          scf.reduce.return %z : i32
        }
      }
      return %r : i32 }"""
    assert "memref.dealloc" in verified(text, dealloc=True).text


def test_a_report_of_the_first_release_opens_whole():
    text = (Path(__file__).parents[1] / "released/report/windows.json").read_text()
    report, stored = insitu.Report.from_json(text), json.loads(text)
    again = json.loads(report.to_json())
    assert report.proved == ("traffic",) and report.cost.moved == report.cost.traffic
    assert again["cost"].items() >= stored.pop("cost").items()
    assert again.items() >= stored.items()
    assert insitu.Report.from_json(report.to_json()) == report
