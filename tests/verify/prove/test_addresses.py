"""Alignment, the equality of pointers, and where a memref result lies."""

import pytest
from proving import assert_only_the_right_one_is_proved

ALIGNED = """func.func @f(%v: i32) -> vector<4xi32> { %c0 = arith.constant 0 : index
  %t = tensor.splat %v : T  %m = bufferization.to_buffer %t read_only : T to M
  %r = vector.load %m[%c0] {alignment = 64} : M, vector<4xi32>  return %r : vector<4xi32> }"""
LOAD = """  linalg.fill ins(%v : i32) outs(%m : M)  %c0 = arith.constant 0 : index
  %r = vector.load %m[%c0] {alignment = 64} : M, vector<4xi32>  return %r : vector<4xi32> }"""
TRUE = "func.func @f(%a: T, %b: T) -> i1 { %r = arith.constant true  return %r : i1 }"


def pointers(first, second, between, test):
    return f"""func.func @f(%a: M, %b: M) -> i1 {{ %x = memref.alloc() : M
      %p = memref.extract_aligned_pointer_as_index {first} : M -> index
      {between}
      %q = memref.extract_aligned_pointer_as_index {second} : M -> index
      %r = arith.cmpi {test}, %p, %q : index  return %r : i1 }}"""


PAIRS = {
    "an allocation": (ALIGNED, "func.func @f(%v: i32) -> vector<4xi32> { %m = memref.alloc() {alignment = <<128|32>>} : M" + LOAD, "aligned to 64"),
    "a section": (
        ALIGNED,
        """func.func @f(%v: i32) -> vector<4xi32> { %a = memref.alloc() {alignment = 64} : memref<99xi8>
          %s = arith.constant <<64|16>> : index  %m = memref.view %a[%s][] : memref<99xi8> to M""" + LOAD,
        "aligned to 64",
    ),
    "an argument": (
        ALIGNED.replace("%v: i32", "%v: i32, %m0: T {bufferization.writable = true<<, llvm.align = 64|>>}"),
        "func.func @f(%v: i32, %m: M) -> vector<4xi32> {" + LOAD,
        "aligned to 64",
    ),
    "the caller's word": (
        "func.func @f(%m: M, %i: index) -> i32 { %x = memref.load %m[%i] {alignment = 16} : M  return %x : i32 }",
        "func.func @f(%m: M, %i: index) -> i32 { %x = memref.load %m[%i] {alignment = <<8|32>>} : M  return %x : i32 }",
        "aligned to 32",
    ),
    "an assumption": (
        "func.func @f(%t: T) -> T { return %t : T }",
        "func.func @f(%t: M) -> M { %a = memref.assume_alignment %t, <<4|64>> : M  return %a : M }",
        "aligned to 64",
    ),
    "elements that are vectors": (
        "func.func @f() { return }",
        "func.func @f() { %a = memref.alloc() {alignment = <<32|16>>} : memref<vector<8xf32>>  return }",
        "as its elements need",
    ),
    "two arguments": (TRUE, pointers("<<%x|%a>>", "%b", "", "ne"), "result 0"),
    "an order": (TRUE, pointers("%a", "%x", "", "<<ne|slt>>"), "only into a test for equality"),
    "an address that is given out again": (TRUE, pointers("%x", "<<%a|%y>>", "memref.dealloc %x : M <<|%y = memref.alloc() : M>>", "ne"), "only into a test for equality"),
    "a dangling pointer": (TRUE, pointers("%a", "%x", "<<|memref.dealloc %x : M>>", "ne"), "result 0"),
    "a copy for a memref": (
        "func.func @f(%m: M) -> M { return %m : M }",
        "func.func @f(%m: M) -> M { %c = bufferization.clone %m : M to M  return <<%m|%c>> : M }",
        "lies where the tensor program's does",
    ),
    "one memref for two": (
        "func.func @f() -> (M, M) { %a = memref.alloc() : M  %b = memref.alloc() : M  return %a, %b : M, M }",
        "func.func @f() -> (M, M) { %a = memref.alloc() : M  %b = memref.alloc() : M  return %a, <<%b|%a>> : M, M }",
        "share storage",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIRS)
def test_only_the_right_output_is_proved(name):
    assert_only_the_right_one_is_proved(*PAIRS[name])
