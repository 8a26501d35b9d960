"""A loop that the tensor program lacks may build a buffer, each trip a slab of its own."""

import pytest
from proving import assert_only_the_right_one_is_proved

SOURCE = """func.func @entry(%x: tensor<SIZExf32>, %y: tensor<SIZExf32>) -> tensor<SIZExf32> {
  %h = linalg.exp ins(%x : tensor<SIZExf32>) outs(%y : tensor<SIZExf32>) -> tensor<SIZExf32>
  %r = linalg.abs ins(%h : tensor<SIZExf32>) outs(%y : tensor<SIZExf32>) -> tensor<SIZExf32>
  return %r : tensor<SIZExf32>
}"""
OUTPUT = """!P = memref<?xf32, strided<[1], offset: ?>>
func.func @entry(%x: memref<SIZExf32>, %y: memref<SIZExf32>) -> memref<SIZExf32> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %n = memref.dim %x, %c0 : memref<SIZExf32>
  %r = ALLOCATE
  %shared = memref.alloca() : memref<4xf32>
  LOOP {
    %size = affine.min affine_map<(i)[n] -> (LIMIT)>(%i)[%n]
    %own = memref.alloca() : memref<4xf32>
    %h = memref.subview SCRATCH[0] [%size] [1] : memref<4xf32> to memref<?xf32, strided<[1]>>
    %from = memref.subview %x[%i] [%size] [1] : memref<SIZExf32> to !P
    %to = memref.subview %r[%i] [%size] [1] : memref<SIZExf32> to !P
    linalg.exp ins(%from : !P) outs(%h : memref<?xf32, strided<[1]>>)
    linalg.abs ins(%h : memref<?xf32, strided<[1]>>) outs(%to : !P)
    MORE
  }
  return %r : memref<SIZExf32>
}"""
IN_TURN = "scf.for %i = %c0 to %n step %c4"
AT_ONCE = "scf.forall (%i) = (0) to (%n) step (4)"
WRONG_RESULT = "result 0 is right"


def check(cause, size="10", loop=IN_TURN, limit="4, n - i", scratch="%own", more=""):
    allocate = f"memref.alloc({'%n' if size == '?' else ''}) : memref<SIZExf32>"
    words = {"ALLOCATE": allocate, "LOOP": loop, "LIMIT": limit, "SCRATCH": scratch, "MORE": more}
    output = OUTPUT
    for word, text in (words | {"SIZE": size}).items():
        output = output.replace(word, text)
    assert_only_the_right_one_is_proved(SOURCE.replace("SIZE", size), output, cause)


@pytest.mark.parametrize("size", ["10", "?"])
@pytest.mark.parametrize("loop", [IN_TURN, AT_ONCE])
def test_the_last_slab_is_clipped(size, loop):
    check("in bounds", size, loop, limit="4, <<n - i|n - i + 1>>")


@pytest.mark.parametrize("size", ["10", "?"])
def test_the_slabs_leave_no_gap(size):
    check(WRONG_RESULT, size, limit="<<4|3>>, n - i")


def test_iterations_in_parallel_share_no_scratch_buffer():
    check("no other iteration touches", loop=AT_ONCE, scratch="<<%own|%shared>>")


def test_no_trip_spoils_the_slab_of_an_earlier_one():
    more = """%v = memref.load %r[%i] : memref<SIZExf32>
    memref.store %v, %r[<<%i|%c0>>] : memref<SIZExf32>"""
    check(WRONG_RESULT, "?", more=more)


def test_a_trip_does_not_free_what_the_next_one_needs():
    more = """%spare = memref.alloc() : memref<10xf32>
    memref.dealloc <<%spare|%r>> : memref<10xf32>"""
    check("free", more=more)


def test_the_loop_has_no_effects():
    check("", "?", more="<<|vector.print %i : index>>")
