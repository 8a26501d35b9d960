import json

import pytest

import insitu
from insitu.analysis.cost.work import work_of
from support import bufferized, named, program

PRODUCT = """
func.func @f(%a: tensor<2x3xi8>, %b: tensor<3x5xi8>, %c: tensor<2x5xi32>) -> tensor<2x5xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<2x3xi8>, tensor<3x5xi8>)
    outs(%c : tensor<2x5xi32>) -> tensor<2x5xi32>
  return %r : tensor<2x5xi32>
}"""
WINDOWS = """
func.func @f(%a: tensor<9xf32>, %k: tensor<3xf32>, %c: tensor<7xf32>) -> tensor<7xf32> {
  %r = linalg.conv_1d ins(%a, %k : tensor<9xf32>, tensor<3xf32>)
    outs(%c : tensor<7xf32>) -> tensor<7xf32>
  return %r : tensor<7xf32>
}"""
LOOP = """
func.func @f(%a: T) -> T {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %r = scf.for %i = %c0 to %c5 step %c1 iter_args(%t = %a) -> T {
    %n = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%t : T) {
    ^bb0(%x: i32):
      %two = arith.constant 2 : i32
      %y = arith.muli %x, %two : i32
      %z = math.absi %y : i32
      linalg.yield %z : i32
    } -> T
    scf.yield %n : T
  }
  return %r : T
}"""
GENERATE = """
func.func @f() -> T {
  %r = tensor.generate {
  ^bb0(%i: index):
    %x = arith.index_cast %i : index to i32
    tensor.yield %x : i32
  } : T
  return %r : T
}"""
DYNAMIC = LOOP.replace("T", "tensor<?xi32>")
GUARDED = """
func.func @f(%a: T, %c: i1) -> T {
  %n = linalg.add ins(%a, %a : T, T) outs(%a : T) -> T
  %r = arith.select %c, %n, %a : T
  return %r : T
}"""


@pytest.mark.parametrize(
    ("text", "work"),
    [(PRODUCT, 4 * 30), (WINDOWS, 2 * 21), (LOOP, 5 * 2 * 4), (GENERATE, 4), (DYNAMIC, 5 * 2 * 64)],
    ids=["product", "windows", "loop", "generate", "dynamic"],
)
def test_the_report_gives_the_work_and_its_ratio(text, work):
    report = bufferized(text).report
    assert (report.cost.work, report.source_work, report.work_ratio) == (work, work, 1)
    assert insitu.Report.from_json(report.to_json()).cost.work == work


def test_an_op_has_the_same_work_on_tensors_and_on_buffers():
    programs = program(PRODUCT), bufferized(PRODUCT).program
    assert [work_of(*named(each, "linalg.matmul")) for each in programs] == [120, 120]
    with pytest.raises(ValueError, match="dynamic size"):
        work_of(*named(program(DYNAMIC), "linalg.generic"))


def test_a_guard_saves_work():
    report = bufferized(GUARDED, allow="guard", objective="work").report
    assert (report.cost.work, report.work_ratio, report.status) == (2, 0.5, "optimal")


def test_a_report_without_work_opens():
    stored = json.loads(bufferized(PRODUCT).report.to_json())
    del stored["cost"]["work"], stored["source_work"], stored["work_ratio"]
    assert insitu.Report.from_json(json.dumps(stored)).work_ratio is None
