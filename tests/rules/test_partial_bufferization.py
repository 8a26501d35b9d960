"""Tensors that stay tensors keep their values, whatever happens to the buffers behind them."""

from dataclasses import replace

import pytest
from properties.subjects import for_programs

import insitu
from insitu._fuzz.trial import Subject
from support import bufferized, verified

KEPT = {"bufferize_function_boundaries": False}
SET = """func.func private @set(%t: T, %v: i32, %i: index) -> T {
  %u = tensor.insert %v into %t[%i] : T
  return %u : T }"""
REFILLS_ITS_BUFFER = """func.func private @wrap(%m: memref<4xi32>) -> T {
  %t = bufferization.to_tensor %m restrict : memref<4xi32> to T
  return %t : T }
func.func @entry(%v: i32, %w: i32, %i: index) -> i32 {
  %m = memref.alloc() : memref<4xi32>
  linalg.fill ins(%v : i32) outs(%m : memref<4xi32>)
  %t = call @wrap(%m) : (memref<4xi32>) -> T
  linalg.fill ins(%w : i32) outs(%m : memref<4xi32>)
  %x = tensor.extract %t[%i] : T
  return %x : i32 }"""
DIALECTS = [
    "affine",
    "arith",
    "bufferization",
    "cf",
    "func",
    "linalg",
    "ml_program",
    "scf",
    "shape",
    "tensor",
    "vector",
]


def without(dialect):
    return [other for other in DIALECTS if other != dialect]


def first_result(done, *arguments):
    return insitu.run(done.program, inputs=list(arguments), function="entry").results[0].tolist()


def test_a_callee_does_not_write_a_donated_tensor_that_its_caller_still_needs():
    text = f"""{SET} func.func @entry(%t: T, %v: i32, %i: index) -> (T, T) {{
      %u = call @set(%t, %v, %i) : (T, i32, index) -> T
      return %t, %u : T, T }}"""
    done = verified(text, donate_arguments=True, **KEPT)
    assert first_result(done, [1, 2, 3, 4], 9, 0) == [1, 2, 3, 4]


def test_a_function_whose_address_is_taken_writes_no_argument():
    text = f"""{SET} func.func @entry() -> ((T, i32, index) -> T) {{
      %f = func.constant @set : (T, i32, index) -> T
      return %f : (T, i32, index) -> T }}"""
    done = bufferized(text, donate_arguments=True, allow_unknown_ops=True)
    assert "read_only" in done.text
    assert done.report.cost.copied == 16


@pytest.mark.parametrize("options", [KEPT, {"dialect_filter": without("bufferization")}])
def test_a_returned_tensor_outlives_a_write_to_its_memref(options):
    assert first_result(verified(REFILLS_ITS_BUFFER, **options), 1, 2, 0) == 1


def test_a_returned_tensor_is_not_a_global_that_a_later_call_stores_to():
    text = """ml_program.global private mutable @last(dense<0> : T) : T
    func.func @entry(%t: T) -> T {
      ml_program.global_store @last = %t : T
      cf.br ^next
    ^next:
      %r = ml_program.global_load @last : T
      return %r : T }"""
    assert verified(text, **KEPT).report.cost.copied == 32


def test_what_an_unknown_op_yields_from_outside_is_not_overwritten():
    text = """func.func @entry(%v: i32, %w: i32, %i: index) -> (T, T) {
      %t = tensor.from_elements %v, %v, %v, %v : T
      %r = scf.execute_region -> T { scf.yield %t : T }
      %u = tensor.insert %w into %t[%i] : T
      return %r, %u : T, T }"""
    assert first_result(verified(text, dialect_filter=without("scf")), 1, 2, 0) == [1, 1, 1, 1]


def test_an_unknown_op_in_a_parallel_loop_does_not_read_what_others_write():
    text = """func.func @entry(%t: T) -> T {
      %r = scf.forall (%i) in (2) shared_outs(%o = %t) -> T {
        %s = tensor.extract_slice %o[%i] [2] [2] : T to H
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %s into %o[%i] [2] [2] : H into T } }
      return %r : T }"""
    done = verified(text, dialect_filter=without("tensor"))
    assert first_result(done, [1, 2, 3, 4]) == [1, 2, 3, 4]


@for_programs(40, max_ops=30)
def test_a_drawn_program_stays_right_when_a_part_is_left_on_tensors(example, random):
    options = insitu.Options(donate_arguments=random.random() < 0.5, allow_unknown_ops=True)
    some = [dialect for dialect in DIALECTS if random.random() < 0.8]
    options = replace(options, **random.choice([KEPT, {"dialect_filter": some}]))
    trial = Subject(options, None, proves=False)(example)
    assert trial.verdict in ("right", "refused"), f"{trial.message}\n{options}"
