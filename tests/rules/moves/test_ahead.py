"""Targets that are had before the program makes them: `prefill` and `preslice`."""

import pytest

from insitu.rules.options import MOVES
from support import bufferized, verified

FILLS = {
    "a fill": """%k = arith.constant 7 : i32  %e = tensor.empty() : T
      %z = linalg.fill ins(%k : i32) outs(%e : T) -> T""",
    "a splat of an argument": "%z = tensor.splat %v : T",
    "a splat of a sum": "%k = arith.addi %v, %v : i32  %z = tensor.splat %k : T",
    "a constant": "%z = arith.constant dense<7> : T",
    "a reshaped fill": """%w = tensor.splat %v : tensor<2x2xi32>
      %z = tensor.collapse_shape %w [[0, 1]] : tensor<2x2xi32> into T""",
}
VIEWS = {
    "a slice": "%z = tensor.extract_slice %big[2] [4] [1] : tensor<8xi32> to T",
    "a slice at a later offset": """%c2 = arith.constant 2 : index  %j = arith.minui %i, %c2 : index
      %z = tensor.extract_slice %big[%j] [4] [1] : tensor<8xi32> to T""",
    "a slice of a slice": """%y = tensor.extract_slice %big[1] [6] [1] : tensor<8xi32> to tensor<6xi32>
      %z = tensor.extract_slice %y[1] [4] [1] : tensor<6xi32> to T""",
    "a reshape": "%z = tensor.collapse_shape %square [[0, 1]] : tensor<2x2xi32> into T",
}
INSERTED = """func.func @entry(%x: H {{bufferization.writable = false}}, %v: i32, %i: index,
    %big: tensor<8xi32>, %square: tensor<2x2xi32>) -> (T, i32) {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c3 = arith.constant 3 : index
  %m = arith.muli %x, %x : H
  {target}
  %r = tensor.insert_slice %m into %z[1] [2] [2] : H into T
  {after}
  return %r, {scalar} : T, i32 }}"""


def inserted(target, after="", scalar="%v"):
    return INSERTED.format(target=target, after=after, scalar=scalar)


def without(move):
    return [other for other in MOVES if other != move]


@pytest.mark.parametrize(
    ("move", "target"),
    [
        *(pytest.param("prefill", text, id=name) for name, text in FILLS.items()),
        *(pytest.param("preslice", text, id=name) for name, text in VIEWS.items()),
    ],
)
def test_a_value_is_built_in_a_later_target(move, target):
    text = inserted(target)
    report = verified(text).report
    assert (report.cost.copied, report.moves_chosen[move], report.status) == (0, 1, "optimal")
    assert bufferized(text, moves=without(move)).report.cost.copied == 8


def test_a_fill_that_is_only_made_earlier_is_no_refill():
    assert bufferized(inserted(FILLS["a fill"])).report.cost.traffic == 0


def test_two_values_are_built_in_one_fill():
    text = """func.func @entry(%x: H, %v: i32) -> T {
      %a = arith.muli %x, %x : H
      %z = tensor.splat %v : T
      %b = arith.addi %x, %x : H
      %r = tensor.insert_slice %a into %z[0] [2] [2] : H into T
      %s = tensor.insert_slice %b into %r[1] [2] [2] : H into T
      return %s : T }"""
    assert verified(text).report.cost.copied == 0


def test_each_user_of_one_fill_gets_its_own():
    text = """func.func @entry(%x: H, %v: i32) -> (T, T) {
      %z = tensor.splat %v : T
      %a = arith.muli %x, %x : H
      %b = arith.addi %x, %x : H
      %r = tensor.insert_slice %a into %z[0] [2] [2] : H into T
      %s = tensor.insert_slice %b into %z[1] [2] [2] : H into T
      return %r, %s : T, T }"""
    assert verified(text).report.cost.copied == 0


def test_a_fill_with_an_element_of_the_value_waits_for_it():
    text = inserted("%k = tensor.extract %m[%c0] : H  %z = tensor.splat %k : T")
    assert verified(text).report.cost.copied == 8


@pytest.mark.parametrize(
    "read", ["tensor.extract %big[%c3] : tensor<8xi32>", "tensor.extract %z[%c1] : T"]
)
def test_nothing_is_built_over_what_is_still_to_be_read(read):
    text = inserted(f"{VIEWS['a slice']}  %old = {read}", scalar="%old")
    assert verified(text).report.cost.copied == 8


def test_a_view_that_is_taken_early_keeps_later_writes_out():
    update = "%new = tensor.insert %v into %big[%c4] : tensor<8xi32>"
    read = "%seen = tensor.extract %new[%c4] : tensor<8xi32>"
    target = f"{VIEWS['a slice']}  %c4 = arith.constant 4 : index  {update}"
    verified(inserted(target, after=read, scalar="%seen"))


@pytest.mark.parametrize("start", ["1", "%odd"])
def test_the_parts_of_a_concat_are_built_in_a_strided_target(start):
    text = f"""func.func @entry(%x: H, %i: index) -> tensor<9xi32> {{
      %c1 = arith.constant 1 : index  %odd = arith.andi %i, %c1 : index
      %m = arith.muli %x, %x : H  %n = arith.addi %x, %x : H
      %j = tensor.concat dim(0) %m, %n : (H, H) -> T
      %z = arith.constant dense<7> : tensor<9xi32>
      %r = tensor.insert_slice %j into %z[{start}] [4] [2] : T into tensor<9xi32>
      return %r : tensor<9xi32> }}"""
    assert verified(text).report.cost.copied == 0


def test_an_early_fill_is_made_in_the_concat_that_it_ends_up_in():
    text = """func.func @entry(%x: H, %v: i32) -> tensor<6xi32> {
      %m = arith.muli %x, %x : H
      %z = tensor.splat %v : T
      %r = tensor.insert_slice %m into %z[1] [2] [2] : H into T
      %j = tensor.concat dim(0) %x, %r : (H, T) -> tensor<6xi32>
      return %j : tensor<6xi32> }"""
    cost = verified(text).report.cost
    assert (cost.copied, cost.allocated) == (8, 24)


def test_a_value_is_built_in_the_copy_of_a_later_slice():
    text = """func.func @entry(%x: H, %big: tensor<8xi32> {bufferization.writable = false}) -> T {
      %e = tensor.empty() : H
      %m = linalg.mul ins(%x, %x : H, H) outs(%e : H) -> H
      %z = tensor.extract_slice %big[2] [4] [1] : tensor<8xi32> to T
      %r = tensor.insert_slice %m into %z[1] [2] [1] : H into T
      return %r : T }"""
    assert verified(text).report.cost.copied == 16
    assert bufferized(text, moves=without("preslice")).report.cost.copied == 24
