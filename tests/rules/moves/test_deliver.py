"""A value that is built in the memref that it is stored to."""

import pytest

from support import verified

KERNEL = """func.func @entry(%a: memref<4xi32>, %c: memref<8xi32>, %t: T, %b: tensor<i32>, %ok: i1)
    -> i32 {{
  %c0 = arith.constant 0 : index  %k = arith.constant 3 : i32
  %l = memref.alloca() : memref<4xi32>
  memref.copy %a, %l : memref<4xi32> to memref<4xi32>
  %tile = bufferization.to_tensor %l restrict : memref<4xi32> to T
  {before}
  %p = arith.muli %tile, {factor} : T
  {between}
  %v = memref.subview %c[2] [4] [1] : memref<8xi32> to V
  bufferization.materialize_in_destination %p in {promise} writable %v : (T, V) -> ()
  {after}
  return {result} : i32 }}""".replace("V", "memref<4xi32, strided<[1], offset: 2>>")
PLAIN = {"factor": "%tile", "result": "%k"} | dict.fromkeys(
    ["before", "between", "promise", "after"], ""
)


def delivered(**changes):
    return verified(KERNEL.format(**PLAIN | changes)).report.moves_chosen["deliver"]


def test_a_value_of_staged_tiles_is_built_in_its_memref():
    report = verified(KERNEL.format(**PLAIN)).report
    assert (report.cost.copied, report.moves_chosen["deliver"]) == (16, 1)


def test_under_restrict_it_may_read_an_argument():
    assert delivered(factor="%t", promise="restrict") == 1


HAZARDS = {
    "a tensor argument": {"factor": "%t"},
    "a tensor of another memref": {
        "before": "%u = bufferization.to_tensor %a restrict : memref<4xi32> to T",
        "factor": "%u",
    },
    "a load": {"between": "%r = memref.load %a[%c0] : memref<4xi32>", "result": "%r"},
    "a store": {"between": "memref.store %k, %a[%c0] : memref<4xi32>"},
    "an assertion": {"between": '%yes = arith.constant true  cf.assert %yes, "no"'},
    "a later read": {
        "after": "memref.store %k, %a[%c0] : memref<4xi32>  %r = tensor.extract %p[%c0] : T",
        "result": "%r",
    },
    "a broadcast that may be run again": {
        "before": """%e = tensor.empty() : T
          %w = linalg.broadcast ins(%b : tensor<i32>) outs(%e : T) dimensions = [0]""",
        "between": "%u = tensor.insert %k into %w[%c0] : T  %r = tensor.extract %u[%c0] : T",
        "result": "%r",
    },
}


@pytest.mark.parametrize("changes", HAZARDS.values(), ids=HAZARDS)
def test_nothing_is_built_where_other_memory_may_be_the_same(changes):
    assert delivered(**changes) == 0


def test_a_view_that_is_taken_early_is_not_taken_again():
    assert verified(KERNEL.format(**PLAIN)).text.count("memref.subview") == 1
