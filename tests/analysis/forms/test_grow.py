"""A tensor that a concat extends on each trip has one buffer."""

import pytest

import insitu
from insitu.rules.options import MOVES
from support import program, verified

HISTORY = """!D = tensor<?xi32>
func.func @entry(%first: H, %small: i8) -> !D {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c12 = arith.constant 12 : index
  %n = arith.index_cast %small : i8 to index
  %start = tensor.cast %first : H to !D
  %r = scf.for %i = %c0 to %c12 step %c1 iter_args(%h = %start) -> !D {
    %zero = arith.constant dense<0> : tensor<i32>
    %sum = linalg.reduce { arith.addi } ins(%h : !D) outs(%zero : tensor<i32>) dimensions = [0]
    %x = tensor.extract %sum[] : tensor<i32>
    %new = tensor.from_elements %x, %x : H
    %next = tensor.concat dim(0) %h, %new : (!D, H) -> !D
    scf.yield %next : !D
  }
  return %r : !D
}"""
JOIN = "%h, %new : (!D, H)"


@pytest.mark.parametrize(
    "text",
    [
        HISTORY,
        HISTORY.replace(JOIN, "%new, %h : (H, !D)"),
        HISTORY.replace("%c0 to %c12 step %c1", "%c1 to %c12 step %c3"),
        HISTORY.replace("to %c12", "to %n"),
        HISTORY.replace("%c0 to %c12 step %c1", "%n to %c12 step %c3"),
        HISTORY.replace("to %c12", "to %n").replace(JOIN, "%new, %h : (H, !D)"),
    ],
    ids=["end", "start", "step", "any stop", "any start", "start and any stop"],
)
def test_only_the_init_is_copied(text):
    done = verified(text, dealloc=True)
    assert (done.report.cost.copied, done.report.moves_chosen["grow"]) == (8, 1)
    proof = insitu.prove(program(text), insitu.Options(dealloc=True), against=done.program)
    assert proof.verdict == "proved", proof.message
    others = [move for move in MOVES if move != "grow"]
    assert insitu.bufferize(program(text), insitu.Options(moves=others)).report.cost.copied > 8


@pytest.mark.parametrize(
    "text",
    [
        HISTORY.replace(JOIN, "%h, %new, %first : (!D, H, H)"),
        HISTORY.replace(JOIN, "%first, %new, %h : (H, H, !D)"),
        HISTORY.replace("%first: H", "%first: !D").replace("%first : H", "%first : !D"),
        HISTORY.replace(
            "    scf.yield",
            "    %y = tensor.extract %next[%c3] : !D\n    vector.print %y : i32\n    scf.yield",
        ),
    ],
    ids=["two parts", "two at the start", "any init", "read again"],
)
def test_other_spellings_keep_their_meaning(text):
    assert verified(text).report.moves_chosen["grow"] == 1


def test_a_tensor_that_doubles_is_left_alone():
    text = HISTORY.replace(JOIN, "%h, %h : (!D, !D)").replace("to %c12", "to %c3")
    assert verified(text).report.moves_chosen["grow"] == 0


@pytest.mark.parametrize("stop", ["%c12", "%n"])
def test_it_has_the_lowest_peak(stop):
    text = HISTORY.replace("to %c12", f"to {stop}")
    options = insitu.Options(objective=("peak",), dealloc=True)
    assert insitu.bufferize(program(text), options).report.moves_chosen["grow"] == 1


def test_without_it_each_trip_is_priced_at_its_own_size():
    others = [move for move in MOVES if move != "grow"]
    cost = insitu.bufferize(
        program(HISTORY), insitu.Options(moves=others, dealloc=True)
    ).report.cost
    assert cost.copied == sum(8 * trip for trip in range(1, 13))
    assert cost.peak == 8 * 12 + 8 * 13
