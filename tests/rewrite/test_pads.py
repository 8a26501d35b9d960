"""The fills of a pad's border, and what they are taken to cost."""

import pytest

from support import bufferized, named, verified

PAD = """func.func @entry(%t: tensor<2x4xi32>, %v: i32, %i: index) -> {result} {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %none = arith.andi %i, %c0 : index
  %r = tensor.pad %t {widths} {{ ^bb0(%j: index, %k: index): tensor.yield %v : i32 }}
    : tensor<2x4xi32> to {result}
  return %r : {result} }}"""


@pytest.mark.parametrize("zero", ["%c0", "%none"])
def test_a_border_of_no_width_is_not_filled(zero):
    widths = f"low[{zero}, %c0] high[{zero}, %c1]"
    done = verified(PAD.format(widths=widths, result="tensor<2x5xi32>"))
    assert len(named(done.program, "linalg.fill")) == 1
    assert done.report.cost.moved == 2 * 32 + 8


def test_a_partial_tile_is_not_assumed_to_have_a_negative_size():
    text = """func.func @entry(%t: tensor<12xi32>, %v: i32, %i: index) -> tensor<7xi32> {
      %n = affine.min affine_map<(i) -> (12 - i, 7)>(%i)
      %rest = affine.apply affine_map<(n) -> (7 - n)>(%n)
      %tile = tensor.extract_slice %t[%i] [%n] [1] : tensor<12xi32> to tensor<?xi32>
      %r = tensor.pad %tile low[0] high[%rest] { ^bb0(%j: index): tensor.yield %v : i32 }
        : tensor<?xi32> to tensor<7xi32>
      return %r : tensor<7xi32> }"""
    assert bufferized(text).report.cost.moved == 2 * 4 + 6 * 4
