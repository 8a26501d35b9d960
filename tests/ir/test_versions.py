"""Reading what other versions of MLIR write, and writing what they read."""

import subprocess

import pytest

import insitu
from insitu.cli import main
from insitu.ir import write
from insitu.verify.native import llvm
from support import bufferized, case, refusal

SOURCE = case("callee_returns_constant")
NEGATION = (
    'func.func @f(%a: f32) {\n  %0 = "arith.negf"(%a) <{PROPERTIES}> : (f32) -> f32\n  return\n}'
)


@pytest.mark.parametrize(
    ("flag", "start"),
    [
        ("--mlir-print-op-generic", b'"builtin.module"'),
        ("--emit-bytecode", b"ML\xefR\x09"),
    ],  # version 4
)
def test_each_form_holds_the_same_program(tmp_path, flag, start):
    assert main(["bufferize", str(SOURCE), flag, "-o", str(path := tmp_path / "out")]) == 0
    assert path.read_bytes().startswith(start)
    assert write(insitu.read(path)) == insitu.bufferize(SOURCE).text
    if llvm.is_installed():
        assert b"memref.global" in subprocess.check_output([llvm._find("mlir-opt"), path])


@pytest.mark.parametrize(
    ("dialect", "op"),
    [
        ("async", "%t = async.execute { async.yield }"),
        ("sparse_tensor", "%n = sparse_tensor.number_of_entries %a : T"),
    ],
)
def test_custom_syntax_of_a_missing_dialect_says_what_to_do(dialect, op):
    (line,) = refusal(f"func.func @f(%a: T) {{\n  {op}\n  return\n}}").splitlines()
    assert line.startswith("in.mlir:2:8: ") and f"'{dialect}'" in line
    assert line.endswith("--mlir-print-op-generic")


def test_a_property_that_the_parser_would_drop_is_refused():
    message = refusal(
        NEGATION.replace("PROPERTIES", "fastmath = #arith.fastmath<nnan,ninf>, twice = true")
    )
    assert message.startswith("in.mlir:2:8: error: MLIR 22's 'arith.negf' has no property 'twice'")


@pytest.mark.parametrize("value", ["false", "[]", "array<i64>", "#arith.fastmath<none>"])
def test_a_new_property_that_says_nothing_is_let_through(value):
    assert "arith.negf" in bufferized(NEGATION.replace("PROPERTIES", f"twice = {value}")).text


def test_bytecode_keeps_the_properties_of_an_unregistered_op_or_says_that_it_cannot():
    data = bufferized('"my.op"() <{p = 1 : i32}> : () -> ()').to_bytecode()
    assert "p = 1 : i32" in write(insitu.parse(data))
    with pytest.raises(insitu.InputError, match=r"cannot hold the properties of 'my\.op'"):
        bufferized('"my.op"() <[1]> : () -> ()').to_bytecode()
