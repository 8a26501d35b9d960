"""What a signature promises is dropped, or still true of buffers."""

import pytest
from proving import assert_only_the_right_one_is_proved

HEAD = "func.func private @g(%t: {0}, %i: index) -> i32 {1} {{ %x = {2} %t[%i] : {0}  return %x : i32 }}"
CALLER = " func.func @f(%t: {0}, %i: index) -> i32 {{ %x = call @g(%t, %i) : ({0}, index) -> i32  return %x : i32 }}"
INSERT = "func.func @f(%t: T {llvm.readonly}, %v: i32, %i: index) -> T { %u = tensor.insert %v into %t[%i] : T  return %u : T }"
TWICE = """func.func private @g(%a: T {llvm.noalias}, %b: T, %i: index) -> T {
  %x = tensor.extract %b[%i] : T  %u = tensor.insert %x into %a[%i] : T  return %u : T }
func.func @f(%t: T, %i: index) -> T { %u = call @g(%t, %t, %i) : (T, T, index) -> T  return %u : T }"""


def reader(type_, marks):
    load = "tensor.extract" if type_ == "T" else "memref.load"
    return HEAD.format(type_, f"attributes {{{marks}}}", load) + CALLER.format(type_)


PAIRS = {
    "readnone": (reader("T", "llvm.readnone"), reader("M", "<<|llvm.readnone>>"), "llvm.readnone still holds"),
    "readnone passed through": (reader("T", 'passthrough = ["cold", "readnone"]'), reader("M", 'passthrough = ["cold"<<|, "readnone">>]'), "readnone still holds"),
    "a C interface": (reader("T", "llvm.emit_c_interface"), reader("M", "<<llvm.emit_c_interface|>>"), "lacks llvm.emit_c_interface"),
    "readonly and copied": (
        INSERT,
        """func.func @f(%t: M {llvm.readonly}, %v: i32, %i: index) -> M { %u = memref.alloc() : M
          memref.copy %t, %u : M to M  memref.store %v, <<%u|%t>>[%i] : M  return <<%u|%t>> : M }""",
        "llvm.readonly, is not written",
    ),
    "readonly and dropped": (
        INSERT,
        "func.func @f(%t: M <<|{llvm.readonly}>>, %v: i32, %i: index) -> M { memref.store %v, %t[%i] : M  return %t : M }",
        "llvm.readonly, is not written",
    ),
    "noalias": (
        TWICE,
        """func.func private @g(%a: M <<|{llvm.noalias}>>, %b: M, %i: index) -> M {
          %x = memref.load %b[%i] : M  memref.store %x, %a[%i] : M  return %a : M }
        func.func @f(%t: M, %i: index) -> M { %u = call @g(%t, %t, %i) : (M, M, index) -> M  return %u : M }""",
        "has no alias",
    ),
    "noalias on a result": (
        "func.func @f(%t: T) -> (T {llvm.noalias}) { return %t : T }",
        "func.func @f(%t: M) -> (M <<|{llvm.noalias}>>) { return %t : M }",
        "llvm.noalias on result 0",
    ),
    "the extension of a scalar": (
        "func.func @f(%a: i8) -> (i8 {llvm.signext}) { return %a : i8 }",
        "func.func @f(%a: i8) -> (i8 {llvm.<<signext|zeroext>>}) { return %a : i8 }",
        "llvm.zeroext",
    ),
    "a layout that is asked for": (
        "func.func @f(%t: T {bufferization.buffer_layout = strided<[2]>}) { return }",
        "func.func @f(%t: memref<4xi32<<, strided<[2]> |>> >) { return }",
        "no longer matches",
    ),
    "a layout without room": (
        "func.func @f(%t: tensor<2x2xi32>) -> tensor<2x2xi32> { return %t : tensor<2x2xi32> }",
        "!m = memref<2x2xi32, strided<[1, <<2|1>>]>> func.func @f(%t: !m) -> !m { return %t : !m }",
        "gives each element a place",
    ),
    "an out-parameter without its mark": (
        "func.func @f(%t: T) -> T { return %t : T }",
        "func.func @f(%t: M, %o: M <<{bufferize.result}|>>) { memref.copy %t, %o : M to M  return }",
        "no longer matches",
    ),
    "a declaration's layout": (
        "func.func private @g(memref<4xi32, strided<[?]>>) func.func @f(%m: M) { %c = memref.cast %m : M to memref<4xi32, strided<[?]>>  call @g(%c) : (memref<4xi32, strided<[?]>>) -> ()  return }",
        "!m = memref<4xi32, strided<[<<?|1>>]>> func.func private @g(!m) func.func @f(%m: M) { %c = memref.cast %m : M to !m  call @g(%c) : (!m) -> ()  return }",
        "@g no longer matches",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIRS)
def test_only_the_right_output_is_proved(name):
    assert_only_the_right_one_is_proved(*PAIRS[name])
