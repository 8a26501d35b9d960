"""Parts that are cut from a tensor, updated and joined again stay in it."""

import pytest

import insitu
from insitu.rules.options import MOVES
from support import program, verified

HALVES = """func.func @entry(%t: T {bufferization.writable = true}, %v: i32, %i: index) -> T {
  %a = tensor.extract_slice %t[0] [2] [1] : T to H
  %b = tensor.extract_slice %t[2] [2] [1] : T to H
  %a2 = tensor.insert %v into %a[%i] : H
  %b2 = arith.muli %b, %b : H
  %r = tensor.concat dim(0) %a2, %b2 : (H, H) -> T
  return %r : T
}"""
JOIN = "%r = tensor.concat dim(0) %a2, %b2 : (H, H) -> T"
INSERTS = """%e = tensor.empty() : T
  %half = tensor.insert_slice %a2 into %e[0] [2] [1] : H into T
  %r = tensor.insert_slice %b2 into %half[2] [2] [1] : H into T"""
# As `jnp.stack([jnp.stack([k, v]), ...])` has it: no tensor of the program is one layer.
STACKS = """!C = tensor<2x2x4xi32>
!L = tensor<1x2x4xi32>
!P = tensor<2x4xi32>
!R = tensor<1x4xi32>
func.func @entry(%c: !C {bufferization.writable = true}, %x: i32, %i: index) -> !C {
  %k = tensor.extract_slice %c[1, 0, 0] [1, 1, 4] [1, 1, 1] : !C to T
  %v = tensor.extract_slice %c[1, 1, 0] [1, 1, 4] [1, 1, 1] : !C to T
  %k2 = tensor.insert %x into %k[%i] : T
  %v2 = tensor.insert %x into %v[%i] : T
  %k3 = tensor.expand_shape %k2 [[0, 1]] output_shape [1, 4] : T into !R
  %v3 = tensor.expand_shape %v2 [[0, 1]] output_shape [1, 4] : T into !R
  %pair = tensor.concat dim(0) %k3, %v3 : (!R, !R) -> !P
  %second = tensor.expand_shape %pair [[0, 1], [2]] output_shape [1, 2, 4] : !P into !L
  %first = tensor.extract_slice %c[0, 0, 0] [1, 2, 4] [1, 1, 1] : !C to !L
  %r = tensor.concat dim(0) %first, %second : (!L, !L) -> !C
  return %r : !C
}"""


@pytest.mark.parametrize(
    "text",
    [
        HALVES,
        HALVES.replace(JOIN, INSERTS),
        HALVES.replace("arith.muli %b, %b", "tensor.from_elements %v, %v"),
        STACKS,
    ],
    ids=["concat", "inserts", "one new part", "stacks"],
)
def test_the_parts_stay_where_they_were(text):
    done = verified(text)
    report = done.report
    assert (report.cost.copied, report.cost.allocated, report.status) == (0, 0, "optimal")
    assert report.moves_chosen["rejoin"]
    assert insitu.prove(program(text), against=done.program).verdict == "proved"
    others = [move for move in MOVES if move != "rejoin"]
    assert verified(text, moves=others).report.cost.copied > 0


@pytest.mark.parametrize(
    "text",
    [
        HALVES.replace("%a2, %b2 :", "%b2, %a2 :"),
        HALVES.replace(" {bufferization.writable = true}", ""),
    ],
    ids=["swapped", "not donated"],
)
def test_the_joined_tensor_may_need_its_own_buffer(text):
    assert verified(text).report.moves_chosen["rejoin"] == 0


@pytest.mark.parametrize("strategy", ["optimal", "bottom-up", "top-down"])
def test_a_part_is_not_built_over_one_that_is_read_later(strategy):
    text = HALVES.replace(JOIN, f"%x = tensor.extract %b[%i] : H\n  {JOIN}")
    text = text.replace("index) -> T", "index) -> (T, i32)").replace("%r : T", "%r, %x : T, i32")
    assert verified(text, strategy=strategy).report.cost.allocated > 0
