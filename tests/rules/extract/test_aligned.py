"""A buffer that an op takes to be aligned is an allocation, and lives in no argument."""

import pytest

from support import verified

MADE = {
    "reuse": "%v = tensor.extract %x[%c0] : T  %t = tensor.splat %v : T",
    "overwrite": "%t = arith.addi %x, %x : T",
}
LOADS = """func.func @entry(%x: T {{bufferization.writable = true}}) -> vector<4xi32> {{
  %c0 = arith.constant 0 : index
  {made}
  %m = bufferization.to_buffer %t read_only : T to memref<4xi32>
  %r = vector.load %m[%c0] {claim} : memref<4xi32>, vector<4xi32>
  return %r : vector<4xi32> }}"""


@pytest.mark.parametrize("made", MADE.values(), ids=MADE)
@pytest.mark.parametrize(("claim", "allocs"), [("", 0), ("{alignment = 16}", 1)])
def test_an_aligned_load_gets_a_new_buffer(made, claim, allocs):
    assert verified(LOADS.format(made=made, claim=claim)).report.cost.allocs == allocs


def test_an_argument_that_is_promised_to_be_aligned_is_reused():
    text = LOADS.format(made=MADE["reuse"], claim="{alignment = 16}")
    assert verified(text.replace("= true", "= true, llvm.align = 16")).report.cost.allocs == 0


def test_an_aligned_result_is_not_made_in_an_argument():
    text = """func.func @entry(%x: T {bufferization.writable = true}) -> (T {llvm.align = 64}) {
      %t = arith.addi %x, %x : T  return %t : T }"""
    assert verified(text).report.cost.allocs == 1
