"""Each move saves what it should, and only while it is switched on."""

import pytest

import insitu
from insitu.rules.options import MOVES
from support import MODELS, case, verified

SHARED_FILL = """func.func @entry(%x: T, %y: T, %v: i32) -> (T, T) {
  %e = tensor.empty() : T
  %z = linalg.fill ins(%v : i32) outs(%e : T) -> T
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = tensor.insert %v into %z[%c0] : T
  %b = tensor.insert %v into %z[%c1] : T
  return %a, %b : T, T
}"""
SPLAT_CONSTANT = """func.func @entry(%v: i32, %i: index) -> T {
  %z = arith.constant dense<7> : T
  %a = tensor.insert %v into %z[%i] : T
  return %a : T
}"""
CONCAT = """func.func @entry(%x: H) -> (T, tensor<6xi32>) {
  %a = arith.addi %x, %x : H
  %b = arith.muli %x, %x : H
  %ab = tensor.concat dim(0) %a, %b : (H, H) -> T
  %c = arith.subi %a, %b : H
  %abc = tensor.concat dim(0) %a, %b, %c : (H, H, H) -> tensor<6xi32>
  return %ab, %abc : T, tensor<6xi32>
}"""
PAD = """func.func @entry(%x: H, %v: i32) -> T {
  %a = arith.addi %x, %x : H
  %p = tensor.pad %a low[1] high[1] { ^bb0(%i: index): tensor.yield %v : i32 } : H to T
  return %p : T
}"""
SYMBOLIC_HALVES = """func.func @entry(%t: tensor<16xi32>, %i: index, %v: i32) -> (H, H) {
  %c2 = arith.constant 2 : index
  %j = arith.addi %i, %c2 : index
  %a = tensor.extract_slice %t[%i] [2] [1] : tensor<16xi32> to H
  %b = tensor.extract_slice %t[%j] [2] [1] : tensor<16xi32> to H
  %c0 = arith.constant 0 : index
  %u = tensor.insert %v into %a[%c0] : H
  return %u, %b : H, H
}"""
DOUBLES = """func.func @entry(%x: T) -> T {
  %a = arith.addi %x, %x : T
  %b = arith.muli %a, %a : T
  return %b : T
}"""


def without(move):
    return [other for other in MOVES if other != move]


@pytest.mark.parametrize(
    ("move", "text"),
    [
        ("refill", SHARED_FILL),
        ("refill", SPLAT_CONSTANT),
        ("place", CONCAT),
        ("place", PAD),
        ("disjoint", SYMBOLIC_HALVES),
    ],
    ids=["fill", "splat", "concat", "pad", "halves"],
)
def test_a_move_removes_the_copy(move, text):
    report = verified(text).report
    assert (report.cost.copied, report.status) == (0, "optimal") and report.moves_chosen[move]
    assert verified(text, moves=without(move)).report.cost.copied > 0
    assert verified(text, strategy="bottom-up").report.cost.copied == 0


def test_a_fill_that_cannot_be_placed_is_run_again_in_its_target():
    text = """func.func @entry(%t: T, %v: i32, %i: index) -> (T, i32) {
      %z = tensor.splat %v : H
      %x = tensor.extract %t[%i] : T
      %u = tensor.insert_slice %z into %t[0] [2] [1] : H into T
      return %u, %x : T, i32
    }"""
    done = verified(text)
    assert (done.report.cost.traffic, done.report.cost.allocated) == (0, 0)
    assert done.report.moves_chosen["refill"] == done.text.count("linalg.fill") == 1


def test_an_unproved_overlap_is_an_overlap():
    text = SYMBOLIC_HALVES.replace("arith.addi %i, %c2", "arith.muli %i, %c2")
    assert verified(text).report.cost.copied == 8


def test_a_result_is_not_placed_where_its_inits_copy_would_spoil_an_input():
    text = """func.func @entry(%t: T, %init: H) -> T {
      %in = tensor.extract_slice %t[0] [2] [1] : T to H
      %r = linalg.map ins(%in : H) outs(%init : H) (%x: i32, %old: i32) {
        %sum = arith.addi %x, %old : i32
        linalg.yield %sum : i32
      }
      %u = tensor.insert_slice %r into %t[0] [2] [1] : H into T
      return %u : T
    }"""
    verified(text.replace("%init: H", "%init: H {bufferization.writable = false}"))


def test_an_input_is_overwritten_only_if_it_dies_and_is_ours_or_donated():
    def allocated(moves, **options):
        return verified(DOUBLES, moves=moves, **options).report.cost.allocated

    assert allocated("inplace") == 32
    assert allocated("overwrite") == 16
    assert allocated("overwrite", donate_arguments=True) == 0


def test_a_dead_buffer_serves_again():
    path = case("temporaries_could_share_memory")
    assert (
        verified(path).report.cost.allocated
        <= 32
        < verified(path, moves="inplace").report.cost.allocated
    )


@pytest.mark.parametrize("trips", [0, 1, 2, 3])
def test_a_stencil_rotates_two_buffers_for_any_number_of_trips(trips):
    text = f"""func.func @entry(%t: T) -> T {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %n = arith.constant {trips} : index
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> T {{
        %b = tensor.generate {{ ^bb0(%k: index):
          %m = arith.subi %c3, %k : index
          %x = tensor.extract %a[%m] : T
          %y = arith.addi %x, %x : i32
          tensor.yield %y : i32 }} : T
        scf.yield %b : T
      }}
      return %r : T
    }}"""
    cost = verified(text).report.cost
    assert cost.copied == 0 and cost.allocated <= 32


def test_a_padded_stencil_is_copied_in_once():
    (wave,) = (path for path in MODELS if path.stem == "jax_wave_tiny")
    hoisted, plain = (
        insitu.bufferize(wave, insitu.Options(moves=m)) for m in (MOVES, without("rotate"))
    )
    assert hoisted.report.cost.copied == 256 < plain.report.cost.copied


def test_a_result_is_built_in_the_callers_buffer():
    done = verified(PAD, results_to_out_params=True)
    assert (done.report.cost.copied, done.report.cost.allocated) == (0, 0)
    assert "{bufferize.result}" in done.text


def test_a_reshape_that_a_layout_forbids_may_be_followed_by_another():
    text = """!M = tensor<2x2xi32>
    func.func @entry(%a: !M, %b: !M) -> !M {
      %c = linalg.copy ins(%a : !M) outs(%b : !M) -> !M
      %flat = tensor.collapse_shape %c [[0, 1]] : !M into tensor<4xi32>
      %r = tensor.expand_shape %flat [[0, 1]] output_shape [2, 2] : tensor<4xi32> into !M
      return %r : !M
    }"""
    layouts = {"function_boundary_type_conversion": "fully-dynamic-layout-map"}
    done = verified(text, results_to_out_params=True, **layouts)
    assert done.report.status == "optimal"


def test_a_copy_is_elided_beside_a_layout_that_is_a_map():
    text = """func.func @entry(%t: T {bufferization.buffer_layout = affine_map<(i) -> (i)>}) -> T {
      %m = arith.muli %t, %t : T  %e = tensor.empty() : T
      %r = linalg.copy ins(%m : T) outs(%e : T) -> T
      return %r : T }"""
    assert verified(text).report.cost.moved == 0
