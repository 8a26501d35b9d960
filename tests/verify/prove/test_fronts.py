"""A loop may work through a buffer from one end, if it leaves nothing out and spoils nothing."""

import pytest
from proving import assert_only_the_right_one_is_proved

CONSTANTS = """%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c11 = arith.constant 11 : index
  %c12 = arith.constant 12 : index"""
SQUARES = f"""!S = tensor<12xi32>
func.func @entry(%xs: !S {{bufferization.writable = true}}) -> !S {{
  {CONSTANTS}
  %zeros = arith.constant dense<0> : !S
  %r = scf.for %i = %c0 to STOP step %c1 iter_args(%ys = %zeros) -> !S {{
    %back = arith.subi %c11, %i : index
    %x = tensor.extract %xs[READ] : !S
    %y = arith.muli %x, %x : i32
    %next = tensor.insert %y into %ys[%i] : !S
    scf.yield %next : !S
  }}
  return %r : !S
}}"""
SQUARED_IN_PLACE = f"""!S = memref<12xi32>
func.func @entry(%xs: !S {{bufferization.writable = true}}) -> !S {{
  {CONSTANTS}
  %r = scf.for %i = %c0 to STOP step %c1 iter_args(%ys = %xs) -> !S {{
    %back = arith.subi %c11, %i : index
    %x = memref.load %xs[READ] : !S
    %y = arith.muli %x, %x : i32
    memref.store %y, %ys[%i] : !S
    scf.yield %ys : !S
  }}
  return %r : !S
}}"""
HISTORY = f"""!D = tensor<?xi32>
func.func @entry(%v: i32) -> !D {{
  {CONSTANTS}
  %start = tensor.splat %v[%c1] : !D
  %r = scf.for %i = %c0 to %c11 step %c1 iter_args(%h = %start) -> !D {{
    %x = tensor.extract %h[%i] : !D
    %y = arith.muli %x, %x : i32
    %new = tensor.from_elements %y : tensor<1xi32>
    %next = tensor.concat dim(0) %h, %new : (!D, tensor<1xi32>) -> !D
    scf.yield %next : !D
  }}
  return %r : !D
}}"""
ONE_BUFFER = f"""!D = memref<?xi32>
func.func @entry(%v: i32) -> !D {{
  {CONSTANTS}
  %c13 = arith.constant 13 : index
  %all = memref.alloc(SIZE) : !D
  memref.store %v, %all[FIRST] : !D
  %r = scf.for %i = %c0 to %c11 step %c1 iter_args(%h = %all) -> !D {{
    %after = arith.addi %i, %c1 : index
    %x = memref.load %h[%i] : !D
    %y = arith.muli %x, %x : i32
    memref.store %y, %h[NEXT] : !D
    scf.yield %h : !D
  }}
  return %r : !D
}}"""

NEW_ON_EACH_TRIP = f"""!D = memref<?xi32>
func.func @entry(%v: i32) -> !D {{
  {CONSTANTS}
  %c2 = arith.constant 2 : index
  %start = memref.alloc(%c1) : !D
  memref.store %v, %start[%c0] : !D
  %r = scf.for %i = %c0 to %c11 step %c1 iter_args(%h = %start) -> !D {{
    %x = memref.load %h[%i] : !D
    %y = arith.muli %x, %x : i32
    %size = memref.dim %h, %c0 : !D
    %longer = arith.addi %size, MORE : index
    %next = memref.alloc(%longer) : !D
    %old = memref.subview %next[0] [%size] [1] : !D to memref<?xi32, strided<[1]>>
    memref.copy %h, %old : !D to memref<?xi32, strided<[1]>>
    memref.store %y, %next[LAST] : !D
    scf.yield %next : !D
  }}
  return %r : !D
}}"""


def spelled(text, right, wrong):
    for name, value in right.items():
        text = text.replace(name, f"<<{value}|{wrong.get(name, value)}>>")
    return text


@pytest.mark.parametrize("wrong", [{"STOP": "%c11"}, {"READ": "%back"}], ids=str)
def test_an_output_may_replace_its_input_slab_by_slab(wrong):
    right = {"STOP": "%c12", "READ": "%i"}
    texts = (spelled(text, right, wrong) for text in (SQUARES, SQUARED_IN_PLACE))
    assert_only_the_right_one_is_proved(*texts, "result 0")


@pytest.mark.parametrize("wrong", [{"SIZE": "%c13"}, {"FIRST": "%c1"}, {"NEXT": "%i"}], ids=str)
def test_a_growing_tensor_may_be_the_start_of_one_buffer(wrong):
    right = {"SIZE": "%c12", "FIRST": "%c0", "NEXT": "%after"}
    assert_only_the_right_one_is_proved(HISTORY, spelled(ONE_BUFFER, right, wrong), "result 0")


@pytest.mark.parametrize("wrong", [{"MORE": "%c2"}, {"LAST": "%c1"}], ids=str)
def test_a_growing_tensor_may_get_a_new_buffer_on_each_trip(wrong):
    right = {"MORE": "%c1", "LAST": "%size"}
    assert_only_the_right_one_is_proved(HISTORY, spelled(NEW_ON_EACH_TRIP, right, wrong), "")


def test_a_loop_that_writes_one_place_keeps_the_rest_of_the_buffer_that_it_carries():
    source = f"""func.func @f(%t: T, %n: index, %at: index) -> T {{
      {CONSTANTS}
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%old = %t) -> T {{
        %x = tensor.extract %old[%c1] : T
        %z = arith.index_cast %i : index to i32
        %w = arith.addi %x, %z : i32
        %new = tensor.insert %w into %t[<<%at|%i>>] : T
        scf.yield %new : T
      }}
      return %r : T }}"""
    output = f"""func.func @f(%t: M, %n: index, %at: index) -> M {{
      {CONSTANTS}
      %u = memref.alloc() : M
      memref.copy %t, %u : M to M
      scf.for %i = %c0 to %n step %c1 {{
        %x = memref.load %u[%c1] : M
        %z = arith.index_cast %i : index to i32
        %w = arith.addi %x, %z : i32
        memref.store %w, %u[<<%at|%i>>] : M
      }}
      return %u : M }}"""
    assert_only_the_right_one_is_proved(source, output, "result 0 is right")


def test_a_loop_may_carry_the_row_that_its_last_trip_wrote():
    rows, row = "tensor<12x4xi32>", "memref<4xi32, strided<[1], offset: ?>>"
    source = f"""func.func @f(%x: T) -> {rows} {{ {CONSTANTS}  %zeros = arith.constant dense<0> : {rows}
      %r:2 = scf.for %i = %c0 to %c12 step %c1 iter_args(%last = %x, %all = %zeros) -> (T, {rows}) {{
        %new = arith.muli %last, %x : T
        %next = tensor.insert_slice %new into %all[%i, 0] [1, 4] [1, 1] : T into {rows}
        scf.yield %new, %next : T, {rows} }}
      return %r#1 : {rows} }}"""
    rows = rows.replace("tensor", "memref")
    output = f"""func.func @f(%x: M) -> {rows} {{ {CONSTANTS}  %out = memref.alloc() : {rows}
      %first = memref.cast %x : M to {row}
      %r:2 = scf.for %i = %c0 to %c12 step %c1 iter_args(%last = %first, %all = %out) -> ({row}, {rows}) {{
        %old = memref.alloca() : M  memref.copy %last, %old : {row} to M
        %new = memref.subview %all[%i, 0] [1, 4] [1, 1] : {rows} to {row}
        %top = memref.subview %all[%c0, 0] [1, 4] [1, 1] : {rows} to {row}
        linalg.mul ins(%old, %x : M, M) outs(%new : {row})
        scf.yield <<%new|%top>>, %all : {row}, {rows} }}
      return %out : {rows} }}"""
    assert_only_the_right_one_is_proved(source, output, "result 0")
