"""Which functions the checkers take up."""

import pytest

import insitu
from support import program

ENTRY = """func.func @f(%t: T, %x: i32, %i: index) -> (T, T) {
  %u = tensor.insert %x into %t[%i] : T
  return %u, %t : T, T }"""
IN_LLVM = "llvm.func @k(%a: i32) -> i32 { llvm.return %a : i32 }"


@pytest.mark.parametrize("first", [IN_LLVM, "func.func private @k(T) -> T", "llvm.func @k(i32)"])
def test_only_a_function_with_a_body_and_a_signature_is_checked(first):
    source = program(f"{first}\n{ENTRY}")
    assert insitu.prove(source).functions == ("f",)
    assert insitu.verify(source, examples=3).verdict == "right"
    for command in (insitu.prove, insitu.verify, insitu.run):
        with pytest.raises(insitu.InputError, match="there is no function @k"):
            command(source, function="k")
