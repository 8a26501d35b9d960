"""A loop's stacked output starts as its stacked input, and a fill that it overwrites goes."""

import pytest

import insitu
from insitu.rules.options import MOVES
from support import program, verified

# Twelve trips are more than the prover unrolls.
SCAN = """!S = tensor<12x4xi32>
func.func @entry(%xs: !S {tf.aliasing_output = 0 : i32}, %v: i32, %p: index) -> !S {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c11 = arith.constant 11 : i32
  %stop = arith.constant 12 : i32
  %zeros = tensor.splat %c0 : !S
  %r = scf.for %n = %c0 to %stop step %c1 iter_args(%ys = %zeros) -> !S : i32 {
    %up = arith.index_cast %n : i32 to index
    %back = arith.subi %c11, %n : i32
    %negative = arith.cmpi slt, %back, %c0 : i32
    %wrapped = arith.addi %back, %stop : i32
    %either = arith.select %negative, %wrapped, %back : i32
    %clamped = arith.minsi %either, %c11 : i32
    %down = arith.index_cast %clamped : i32 to index
    %x = tensor.extract_slice %xs[%up, 0] [1, 4] [1, 1] : !S to T
    %y = tensor.insert %v into %x[%p] : T
    %next = tensor.insert_slice %y into %ys[%up, 0] [1, 4] [1, 1] : T into !S
    scf.yield %next : !S
  }
  return %r : !S
}"""
PAIRED = " {tf.aliasing_output = 0 : i32}"
DONATED = " {jax.buffer_donor = true}"
UPDATE = "%y = tensor.insert %v into %x[%p] : T"
RESHAPED = """%square = tensor.expand_shape %x [[0, 1]] output_shape [2, 2] : T into tensor<2x2xi32>
    %new = tensor.insert %v into %square[%p, %p] : tensor<2x2xi32>
    %y = tensor.collapse_shape %new [[0, 1]] : tensor<2x2xi32> into T"""
TWO = """!S = tensor<2x12xi32>
func.func @entry(%ks: !S {tf.aliasing_output = 1 : i32}, %vs: !S {tf.aliasing_output = 0 : i32},
                 %p: index) -> (!S, !S) {
  %zeros = arith.constant dense<0> : !S
  %r:2 = affine.for %i = 0 to 12 iter_args(%a = %zeros, %b = %zeros) -> (!S, !S) {
    %k = tensor.extract_slice %ks[0, %i] [2, 1] [1, 1] : !S to H
    %v = tensor.extract_slice %vs[0, %i] [2, 1] [1, 1] : !S to H
    %x = tensor.extract %k[%p] : H
    %y = tensor.extract %v[%p] : H
    %k2 = tensor.insert %y into %k[%p] : H
    %v2 = tensor.insert %x into %v[%p] : H
    %a2 = tensor.insert_slice %v2 into %a[0, %i] [2, 1] [1, 1] : H into !S
    %b2 = tensor.insert_slice %k2 into %b[0, %i] [2, 1] [1, 1] : H into !S
    affine.yield %a2, %b2 : !S, !S
  }
  return %r#0, %r#1 : !S, !S
}"""
NESTED = """!S = tensor<3x4xi32>
func.func @entry(%xs: !S {tf.aliasing_output = 0 : i32}) -> !S {
  %zeros = arith.constant dense<0> : !S
  %zero = arith.constant dense<0> : T
  %r = affine.for %i = 0 to 3 iter_args(%ys = %zeros) -> !S {
    %row = tensor.extract_slice %xs[%i, 0] [1, 4] [1, 1] : !S to T
    %new = affine.for %j = 0 to 4 iter_args(%y = %zero) -> T {
      %x = tensor.extract %row[%j] : T
      %square = arith.muli %x, %x : i32
      %next = tensor.insert %square into %y[%j] : T
      affine.yield %next : T
    }
    %next = tensor.insert_slice %new into %ys[%i, 0] [1, 4] [1, 1] : T into !S
    affine.yield %next : !S
  }
  return %r : !S
}"""


def proved(text, **options):
    done = verified(text, **options)
    proof = insitu.prove(program(text), insitu.Options(**options), against=done.program)
    assert proof.verdict == "proved", proof.message
    return done.report


@pytest.mark.parametrize(
    "text",
    [
        SCAN,
        SCAN.replace("[%up,", "[%down,"),
        SCAN.replace(UPDATE, RESHAPED),
        SCAN.replace(UPDATE, "%y = arith.muli %x, %x : T"),
        SCAN.replace("tensor.splat %c0", "tensor.empty()").replace(PAIRED, DONATED),
        TWO,
        NESTED,
    ],
    ids=["forward", "reversed", "reshaped", "elementwise", "empty", "two", "nested"],
)
def test_the_output_lives_in_the_input(text):
    report = proved(text)
    assert (report.cost.traffic, report.cost.allocated, report.status) == (0, 0, "optimal")
    assert report.moves_chosen["stack"]
    others = [move for move in MOVES if move != "stack"]
    assert verified(text, moves=others).report.cost.allocated > 0


@pytest.mark.parametrize(
    "text",
    [
        SCAN.replace(PAIRED, ""),
        SCAN.replace("%xs[%up,", "%xs[%down,").replace(PAIRED, DONATED),
    ],
    ids=["not donated", "reads another slab"],
)
def test_the_fill_goes_even_if_the_input_must_stay(text):
    text = text.replace(UPDATE, "%y = arith.muli %x, %x : T")
    report = proved(text)
    assert (report.cost.moved, report.cost.allocated) == (0, 192)


def test_an_argument_is_not_written_through_a_value_that_may_be_it():
    text = SCAN.replace(PAIRED, ", %b: i1").replace(UPDATE, "%y = arith.muli %x, %x : T")
    text = text.replace("  %r =", "  %one = arith.select %b, %xs, %xs : !S\n  %r =")
    assert proved(text.replace("slice %xs", "slice %one")).cost.allocated == 192


@pytest.mark.parametrize(
    "text",
    [
        SCAN.replace("%c0 to %stop", "%c0 to %c11"),
        SCAN.replace("%c0 to %stop", "%c1 to %stop"),
        SCAN.replace("%ys[%up,", "%ys[%p,"),
        SCAN.replace("slice %xs", "slice %ys"),
        SCAN.replace("[%up,", "[%down,").replace("minsi %either, %c11", "maxsi %either, %c1"),
    ],
    ids=["stops early", "starts late", "any slab", "is read", "clamped"],
)
def test_a_fill_that_is_seen_stays(text):
    assert proved(text).moves_chosen["stack"] == 0
