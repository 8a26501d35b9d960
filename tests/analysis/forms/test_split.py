"""The liberty `split`."""

import re

import pytest

import insitu
from benchmarks import fitting
from insitu._posing import poser_of
from insitu.analysis.cost.measure import Measurement
from insitu.analysis.forms.split.choice import Choice, Split, Splitter
from insitu.analysis.stopwatch import Stopwatch
from support import bufferized, named, program, refusal, verified

WIDE = "tensor<12x16xi32>"  # 768 bytes
MLP = f"""
func.func @f(%x: tensor<12x2xi32>, %up: tensor<2x16xi32>, %down: tensor<16x2xi32>) -> tensor<12x2xi32> {{
  %zero = arith.constant 0 : i32
  %e = tensor.empty() : {WIDE}
  %f = linalg.fill ins(%zero : i32) outs(%e : {WIDE}) -> {WIDE}
  %h = linalg.matmul ins(%x, %up : tensor<12x2xi32>, tensor<2x16xi32>) outs(%f : {WIDE}) -> {WIDE}
  BETWEEN
  %o = tensor.empty() : tensor<12x2xi32>
  %g = linalg.fill ins(%zero : i32) outs(%o : tensor<12x2xi32>) -> tensor<12x2xi32>
  %y = linalg.matmul ins(%a, %down : {WIDE}, tensor<16x2xi32>) outs(%g : tensor<12x2xi32>) -> tensor<12x2xi32>
  return %y : tensor<12x2xi32>
}}"""
SQUARE = f"%a = linalg.mul ins(%h, %h : {WIDE}, {WIDE}) outs(%e : {WIDE}) -> {WIDE}"
WITH_INDEX = f"""
  %a = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}} ins(%h : {WIDE}) outs(%e : {WIDE}) {{
  ^bb0(%in: i32, %out: i32):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %sum = arith.addi %in, %n : i32
    ASSERT
    linalg.yield %sum : i32
  }} -> {WIDE}"""
POOLED = f"""
  %p = tensor.pad %h low[1, 0] high[1, 0] {{
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : i32
  }} : {WIDE} to tensor<14x16xi32>
  %w = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  %a = linalg.generic {{indexing_maps = [affine_map<(i, j, k) -> (i + k, j)>, affine_map<(i, j, k) -> (k)>,
      affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]}}
      ins(%p, %w : tensor<14x16xi32>, tensor<3xi32>) outs(%f : {WIDE}) {{
  ^bb0(%in: i32, %tap: i32, %out: i32):
    %term = arith.muli %in, %tap : i32
    %sum = arith.addi %out, %term : i32
    linalg.yield %sum : i32
  }} -> {WIDE}"""
SPLIT = {"dealloc": True, "allow": "split"}


def mlp(between=SQUARE):
    return MLP.replace("BETWEEN", between.replace("ASSERT", ""))


def test_a_program_that_fits_is_not_split_and_keeps_its_bounds():
    report = bufferized(mlp(), memory_limit=864, **SPLIT).report
    assert report.moves_chosen["split"] == 0 and report.status == "optimal"
    assert report.least_peak_without_trades is None


@pytest.mark.parametrize(("limit", "rows"), [(863, 6), (480, 6), (479, 4), (160, 1)])
def test_slices_are_no_thinner_than_the_limit_needs(limit, rows):
    done = verified(mlp(), memory_limit=limit, **SPLIT)
    assert done.report.cost.peak == 96 + 64 * rows and done.report.work_ratio == 1
    assert len(named(done.program, "scf.for")) == 1


def test_a_result_in_an_out_parameter_takes_nothing_from_the_slices():
    done = verified(mlp(), memory_limit=384, static=True, allow="split")
    assert done.report.cost.peak == 64 * 6


def test_a_split_plan_is_never_called_optimal():
    report = bufferized(mlp(), objective="peak", **SPLIT).report
    assert (report.status, report.cost.peak, report.lower_bound["peak"]) == ("feasible", 160, 0)
    assert report.least_peak_without_trades == 864
    assert insitu.Report.from_json(report.to_json()).least_peak_without_trades == 864


def test_without_a_limit_or_the_peak_first_nothing_is_split():
    assert bufferized(mlp(), **SPLIT).report.moves_chosen["split"] == 0


def test_an_index_counts_from_the_start_of_the_whole_tensor():
    assert verified(mlp(WITH_INDEX), memory_limit=300, **SPLIT).report.moves_chosen["split"] == 1


def test_a_body_with_an_effect_stays_whole():
    checks = '%ok = arith.cmpi ne, %in, %n : i32\n cf.assert %ok, "equal"'
    message = refusal(mlp(WITH_INDEX.replace("ASSERT", checks)), memory_limit=700, **SPLIT)
    assert "found no plan that fits" in message and "(not proved)" in message


def test_a_halo_is_extra_work_which_must_be_granted():
    peaks = []
    for extra in (0, 0.1, 1):
        done = verified(mlp(POOLED), objective="peak", extra_work=extra, **SPLIT)
        assert 1 <= done.report.work_ratio <= 1 + extra
        peaks.append(done.report.cost.peak)
    assert peaks[0] > peaks[1] > peaks[2]
    assert insitu.prove(program(mlp(POOLED)), against=done.program).verdict == "proved"


def test_slices_take_the_place_of_the_input_that_they_were_made_from():
    text = f"""
    func.func @f(%x: {WIDE}, %w: tensor<16x16xi32>) -> ({WIDE}, i32) {{
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0 : i32
      %e = tensor.empty() : {WIDE}
      %h = linalg.mul ins(%x, %x : {WIDE}, {WIDE}) outs(%e : {WIDE}) -> {WIDE}
      %first = tensor.extract %h[%c0, %c0] : {WIDE}
      %f = linalg.fill ins(%zero : i32) outs(%e : {WIDE}) -> {WIDE}
      %y = linalg.matmul ins(%h, %w : {WIDE}, tensor<16x16xi32>) outs(%f : {WIDE}) -> {WIDE}
      return %y, %first : {WIDE}, i32
    }}"""
    assert verified(text, memory_limit=900, **SPLIT).report.cost.peak == 768 + 2 * 64


def test_the_index_of_an_inner_linalg_op_gets_no_offset():
    inner = """%t = tensor.empty() : tensor<3xindex>
    %iota = linalg.generic {indexing_maps = [affine_map<(k) -> (k)>], iterator_types = ["parallel"]}
        outs(%t : tensor<3xindex>) {
    ^bb0(%old: index):
      %k = linalg.index 0 : index
      linalg.yield %k : index
    } -> tensor<3xindex>
    %two = arith.constant 2 : index
    %i = tensor.extract %iota[%two] : tensor<3xindex>"""
    text = mlp(WITH_INDEX.replace("%i = linalg.index 0 : index", inner))
    assert verified(text, memory_limit=600, **SPLIT).report.moves_chosen["split"] == 1


@pytest.mark.parametrize("callee", ["norms", "passes_on"])
def test_a_callee_does_not_count_on_an_argument_that_its_caller_keeps(callee):
    rows, type_ = "tensor<12xi32>", f"({WIDE}) -> tensor<12xi32>"
    text = f"""func.func private @norms(%h: {WIDE}) -> {rows} {{
      %zero = arith.constant 0 : i32
      %e = tensor.empty() : {WIDE}
      {SQUARE}
      %o = tensor.empty() : {rows}
      %f = linalg.fill ins(%zero : i32) outs(%o : {rows}) -> {rows}
      %y = linalg.reduce {{arith.addi}} ins(%a : {WIDE}) outs(%f : {rows}) dimensions = [1]
      return %y : {rows} }}
    func.func @f(%x: {WIDE}) -> {rows} {{
      %y = call @{callee}(%x) : {type_}  return %y : {rows} }}"""
    if callee == "passes_on":
        text += f"""func.func private @passes_on(%x: {WIDE}) -> {rows} {{
          %y = call @norms(%x) : {type_}  return %y : {rows} }}"""
    report = verified(text, memory_limit=400, **SPLIT).report
    assert report.cost.peak <= 400 and report.moves_chosen["split"] == 1


def test_a_chain_in_a_callee_is_split():
    head = re.search(r"@f(\(.*\)) ->", mlp())[1]
    types = "(tensor<12x2xi32>, tensor<2x16xi32>, tensor<16x2xi32>) -> tensor<12x2xi32>"
    caller = f"""func.func @g{head} -> tensor<12x2xi32> {{
      %y = call @f(%x, %up, %down) : {types}
      return %y : tensor<12x2xi32>
    }}"""
    text = mlp().replace("func.func @f", "func.func private @f") + caller
    assert verified(text, memory_limit=300, **SPLIT).report.cost.peak == 288


def test_a_tensor_that_a_later_block_uses_stays_whole():
    later = f"""cf.br ^next
    ^next:
      %c0 = arith.constant 0 : index
      %first = tensor.extract %h[%c0, %c0] : {WIDE}
      %z = tensor.insert %first into %y[%c0, %c0] : tensor<12x2xi32>
      return %z"""
    done = verified(mlp().replace("return %y", later), objective="peak", **SPLIT)
    assert done.report.cost.peak >= 768


def test_views_and_empty_tensors_are_not_blamed_for_a_peak():
    text = """func.func @f(%a: tensor<8x6xi32> {tf.aliasing_output = 0 : i32}) -> tensor<8x6xi32> {
      %zero = arith.constant 0 : i32
      %p = tensor.pad %a low[1, 0] high[1, 0] {
      ^bb0(%i: index, %j: index):
        tensor.yield %zero : i32
      } : tensor<8x6xi32> to tensor<10x6xi32>
      %u = tensor.extract_slice %p[0, 0] [8, 6] [1, 1] : tensor<10x6xi32> to tensor<8x6xi32>
      %v = tensor.extract_slice %p[2, 0] [8, 6] [1, 1] : tensor<10x6xi32> to tensor<8x6xi32>
      %e = tensor.empty() : tensor<8x6xi32>
      %r = linalg.sub ins(%u, %v : tensor<8x6xi32>, tensor<8x6xi32>) outs(%e : tensor<8x6xi32>) -> tensor<8x6xi32>
      return %r : tensor<8x6xi32>
    }"""
    assert verified(text, memory_limit=150, **SPLIT).report.moves_chosen["split"] == 1


def test_no_peak_is_proved_the_lowest_where_splits_were_allowed_but_not_tried():
    assert "(not proved)" in refusal(mlp(), memory_limit=300, test_analysis_only=True, **SPLIT)


def test_the_error_names_the_liberty_that_would_help():
    with pytest.raises(insitu.InputError) as caught:
        bufferized(mlp(), dealloc=True, memory_limit=300)
    assert caught.value.notes[-1][1] == "with --allow split it may fit"


@pytest.mark.parametrize("seed", range(6))
def test_each_offered_split_computes_the_same_for_the_work_that_it_states(seed):
    source, options = fitting.short_chain(seed, count=4), insitu.Options()
    splitter = Splitter(poser_of(source, options).graph(source, Stopwatch()))
    block = source.module.body.ops[-1].body
    chains = [c for end in range(len(block.ops)) for c in splitter.chains_to(block, end)]
    longest = sorted((c for c in chains if c.widths), key=lambda c: -len(c.cuts))[:2]
    assert longest
    for chain, end in zip(longest, (0, -1), strict=False):
        way, width = splitter.ways_of(block, chain)[-1], chain.widths[end]
        lean = splitter.apply(Choice((Split(block, way, width, 0),), 0)).program
        assert (
            insitu.verify(source, against=insitu.bufferize(lean).program, examples=2).verdict
            == "right"
        )
        extra = Measurement(lean, options).work - Measurement(source, options).work
        assert max(extra, 0) == chain.extra_work(width)


@pytest.mark.parametrize("seed", [9, 12])
def test_the_least_extra_work_is_that_of_brute_force(seed):
    assert set(fitting.against_brute_force(seed, most_plans=50)) == {"equal"}
