"""What stands outside functions, and what unknown code can see of it."""

import pytest
from proving import assert_only_the_right_one_is_proved

NOTHING = " func.func @f() { return }"
STATE = "ml_program.global {} mutable @g(dense<0> : T) : T  func.func private @hook()"
HOOK = "call @hook() : () -> ()"
BUFFER = 'memref.global "{}" @g : M = dense<0>  func.func private @hook()'
STORE = " func.func @f(%a: T) {{ ml_program.global_store @g = %a : T  {}  return }}"
COPY = "memref.copy %a, %g : M to M"
STORED = " func.func @f(%a: M) {{ %g = memref.get_global @g : M  <<{0} {1}|{1} {0}>>  return }}"
UNKNOWN = '"my.call"() : () -> ()'
PAIRS = {
    "an attribute of the module": (
        f"module attributes {{my.bits = 64}} {{ {NOTHING} }}",
        f"module attributes {{my.bits = <<64|32>>}} {{ {NOTHING} }}",
        "'builtin.module' is not the tensor program's",
    ),
    "an llvm.func": (
        "llvm.func @k(%a: i32, %b: i32) -> i32 { llvm.return %a : i32 }" + NOTHING,
        "llvm.func @k(%a: i32, %b: i32) -> i32 { llvm.return <<%a|%b>> : i32 }" + NOTHING,
        "'llvm.func' is not the tensor program's",
    ),
    "a flag in an llvm.func": (
        "llvm.func @k(%a: i32) -> i32 { %b = llvm.add %a, %a overflow<nuw> : i32  llvm.return %b : i32 }" + NOTHING,
        "llvm.func @k(%a: i32) -> i32 { %b = llvm.add %a, %a <<|overflow<nsw> >> : i32  llvm.return %b : i32 }" + NOTHING,
        "'llvm.func' is not the tensor program's",
    ),
    "visibility": (NOTHING, "func.func <<|private>> @f() { return }", "visibility of @f"),
    "a public global that no function uses": (STATE.format("public") + NOTHING, "memref.global @g : M = dense<<<0|1>>  >  func.func private @hook()" + NOTHING, "begins with the same value"),
    "the layout of a global": (STATE.format("public") + NOTHING, "memref.global @g : memref<4xi32<<|, strided<[2]> >> > = dense<0>" + NOTHING, "type or the alignment"),
    "a memory space": (NOTHING, "func.func @f() { %a = memref.alloc() : memref<4xi32<<|, 3>> >  return }", "memory space 3"),
    "a store before a call": (STATE.format("public") + STORE.format(HOOK), BUFFER.format("public") + STORED.format(COPY, HOOK), "on the same values"),
    "a store that a callback sees": (STATE.format("private") + STORE.format(HOOK), BUFFER.format("private") + STORED.format(COPY, HOOK), "on the same values"),
    "a store before an unknown op": (STATE.format("public") + STORE.format(UNKNOWN), BUFFER.format("public") + STORED.format(COPY, UNKNOWN), "on the same values"),
    "a load before a call": (
        STATE.format("public") + f" func.func @f(%i: index) -> i32 {{ %g = ml_program.global_load @g : T  {HOOK}  %x = tensor.extract %g[%i] : T  return %x : i32 }}",
        BUFFER.format("public") + f" func.func @f(%i: index) -> i32 {{ %g = memref.get_global @g : M  %c = bufferization.clone %g : M to M  {HOOK}  %x = memref.load <<%c|%g>>[%i] : M  return %x : i32 }}",
        "result 0",
    ),
    "a function that another op names": (
        """func.func private @g(%a: i32) -> i32 { return %a : i32 }
        func.func @f() -> i32 { %z = arith.constant 0 : i32  "my.keep"() {function = @g} : () -> ()  %x = call @g(%z) : (i32) -> i32  return %x : i32 }""",
        """func.func private @g(%a: i32) -> i32 { %z = arith.constant 0 : i32  return <<%a|%z>> : i32 }
        func.func @f() -> i32 { %z = arith.constant 0 : i32  "my.keep"() {function = @g} : () -> ()  %x = call @g(%z) : (i32) -> i32  return %x : i32 }""",
        "result 0",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIRS)
def test_only_the_right_output_is_proved(name):
    assert_only_the_right_one_is_proved(*PAIRS[name])
