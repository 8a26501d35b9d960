"""A result over a dead input of another element type."""

import pytest
from proving import assert_only_the_right_one_is_proved

import insitu
from support import program, verified

CONVERTED = """func.func @entry(%x: T, %big: tensor<8xi32>) -> (tensor<4x{to}>, T) {{
  {source}
  %f = arith.sitofp %s : T to tensor<4x{to}>
  return %f, {other} : tensor<4x{to}>, T }}"""
SQUARE = "%s = arith.muli %x, %x : T"


def converted(source=SQUARE, to="f32", other="%x"):
    return CONVERTED.format(source=source, to=to, other=other)


@pytest.mark.parametrize("options", [{}, {"dealloc": True, "buffer_alignment": 0}])
def test_floats_are_written_over_dead_integers(options):
    report = verified(converted(), **options).report
    assert (report.cost.allocated, report.moves_chosen["retype"]) == (16, 1)
    assert insitu.prove(program(converted()), insitu.Options(**options)).verdict == "proved"


def test_the_input_may_be_a_reshape():
    source = """%y = tensor.expand_shape %x [[0, 1]] output_shape [2, 2] : T into tensor<2x2xi32>
      %z = arith.muli %y, %y : tensor<2x2xi32>
      %s = tensor.collapse_shape %z [[0, 1]] : tensor<2x2xi32> into T"""
    assert verified(converted(source)).report.cost.allocated == 16


STAYS = {
    "a wider result": converted(to="f64"),
    "a narrower result": converted(to="f16"),
    "an input that lives on": converted(other="%s"),
    "a slice": converted("""%y = arith.muli %big, %big : tensor<8xi32>
      %s = tensor.extract_slice %y[0] [4] [2] : tensor<8xi32> to T"""),
}


@pytest.mark.parametrize("text", STAYS.values(), ids=STAYS)
def test_what_is_not_retyped(text):
    assert verified(text).report.moves_chosen["retype"] == 0


def test_a_donated_argument_is_not_viewed_as_bytes():
    text = converted("%s = linalg.add ins(%x, %x : T, T) outs(%x : T) -> T", other="%k")
    text = text.replace("  return", "  %k = arith.constant dense<1> : T  return")
    assert verified(text, donate_arguments=True).report.cost.allocated == 16


def test_the_prover_demands_that_the_two_views_coincide():
    source = """func.func @entry(%x: T) -> f32 {
      %c1 = arith.constant 1 : index
      %f = arith.sitofp %x : T to tensor<4xf32>
      %v = tensor.extract %f[%c1] : tensor<4xf32>
      return %v : f32 }"""
    output = """func.func @entry(%x: M) -> f32 {
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %at = arith.constant <<0|4>> : index
      %bytes = memref.alloca() {alignment = 4} : memref<20xi8>
      %i = memref.view %bytes[%c0][] : memref<20xi8> to M
      %f = memref.view %bytes[%at][] : memref<20xi8> to memref<4xf32>
      memref.copy %x, %i : M to M
      linalg.map ins(%i : M) outs(%f : memref<4xf32>) (%in: i32, %old: f32) {
        %y = arith.sitofp %in : i32 to f32
        linalg.yield %y : f32 }
      %v = memref.load %f[%c1] : memref<4xf32>
      return %v : f32 }"""
    assert_only_the_right_one_is_proved(source, output, "what it has yet to read")
