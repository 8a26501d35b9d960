"""The interpreter agrees with LLVM, and a native run that disagrees is noticed."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from peers import needs_llvm, one_shot

import insitu
from insitu.ir import parse, read
from insitu.verify.check import check
from insitu.verify.interpret.machine import HANDLERS
from insitu.verify.interpret.values import Data
from insitu.verify.native import llvm
from insitu.verify.symbols import symbols_of

TENSORS = Path(__file__).parent / "programs" / "tensors.mlir"
BUFFERS = TENSORS.with_name("buffers.mlir")


def native(text, arguments, against=None):
    return check(parse(text), parse(against or text), "f", arguments, native=True)


@needs_llvm
@pytest.mark.parametrize(
    ("path", "function"),
    [
        (path, name)
        for path in (TENSORS, BUFFERS)
        for name in symbols_of(read(str(path))).entry_points
    ],
    ids=lambda value: getattr(value, "stem", value),
)
def test_ops_compute_what_llvm_computes(path, function):
    against = one_shot(path) if path == TENSORS else path
    found = insitu.verify(path, against=against, function=function, native=True, examples=2)
    assert (found.verdict, found.message) == ("right", "")


def elementwise(type_, lines):
    """A function that gives one result for each line, on each pair of elements of two buffers."""
    body, outs = [], []
    for at, (line, result) in enumerate(lines):
        outs.append(f"memref<?x{result}>")
        body += [f"%r{at} = {line}", f"memref.store %r{at}, %o{at}[%i] : {outs[-1]}"]
    allocs = " ".join(f"%o{at} = memref.alloc(%n) : {out}" for at, out in enumerate(outs))
    return f"""func.func @f(%x: memref<?x{type_}>, %y: memref<?x{type_}>) -> ({", ".join(outs)}) {{
      %c0 = arith.constant 0 : index
      %n = memref.dim %x, %c0 : memref<?x{type_}>
      {allocs}
      affine.for %i = 0 to %n {{
        %a = memref.load %x[%i] : memref<?x{type_}>
        %b = memref.load %y[%i] : memref<?x{type_}>
        {" ".join(body)}
      }}
      return {", ".join(f"%o{at}" for at in range(len(outs)))} : {", ".join(outs)}
    }}"""


@needs_llvm
@pytest.mark.parametrize("bits", [5, 8, 32, 64])
def test_integers_wrap_and_round_as_in_llvm(bits):
    t, top = f"i{bits}", 2 ** (bits - 1)
    binary = "addi subi muli andi ori xori maxsi minsi maxui minui divsi divui remsi remui floordivsi ceildivsi ceildivui shli shrsi shrui"
    predicates = "eq ne slt sle sgt sge ult ule ugt uge"
    lines = [(f"arith.{name} %a, %b : {t}", t) for name in binary.split()]
    lines += [(f"arith.cmpi {name}, %a, %b : {t}", "i1") for name in predicates.split()]
    lines += [(f"math.{name} %a : {t}", t) for name in ("absi", "ctlz", "cttz", "ctpop")]
    lines += [(f"arith.{name} %a : {t} to f32", "f32") for name in ("sitofp", "uitofp")]
    lines += [(f"arith.index_{name} %a : {t} to index", "index") for name in ("cast", "castui")]
    lines += [(f"arith.trunci %a : {t} to i3", "i3")]
    pairs = product((0, 1, 7, -7, -1, top - 1, 1 - top), (1, 2, 3, -1, -3, top - 1, -top))
    outcome = native(elementwise(t, lines), list(map(list, zip(*pairs, strict=True))))
    assert (outcome.verdict, outcome.message) == ("right", "")


@needs_llvm
@pytest.mark.parametrize("t", ["f32", "f64"])
def test_floats_treat_special_values_as_in_llvm(t):
    binary = "arith.addf arith.subf arith.mulf arith.divf arith.remf arith.maximumf arith.minimumf arith.maxnumf arith.minnumf math.powf math.copysign math.atan2"
    unary = "absf ceil floor trunc round roundeven sqrt rsqrt exp expm1 log log1p log2 sin cos tanh erf atan"
    predicates = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
    lines = [(f"{name} %a, %b : {t}", t) for name in binary.split()]
    lines += [(f"math.{name} %a : {t}", t) for name in unary.split()]
    lines += [(f"arith.cmpf {name}, %a, %b : {t}", "i1") for name in predicates.split()]
    lines += [(f"arith.{name} %a : {t} to i16", "i16") for name in ("fptosi", "fptoui")]
    pairs = product((0.0, 0.5, 2.5, -1.5, 3.0, np.inf, -np.inf, np.nan), repeat=2)
    outcome = native(elementwise(t, lines), list(map(list, zip(*pairs, strict=True))))
    assert (outcome.verdict, outcome.message) == ("right", "")


DOUBLE = "func.func @f(%x: f32) -> f32 { %y = arith.addf %x, %x : f32 \n return %y : f32 }"


@needs_llvm
def test_a_fault_of_the_interpreter_shows_in_a_native_run(monkeypatch):
    monkeypatch.setitem(HANDLERS, "arith.addf", lambda m, op, xs: [Data(xs[0].values * 2.01)])
    outcome = native(DOUBLE, [1.0])
    assert outcome.verdict == "wrong"
    assert "in a native run, result 0 is 2.0, and should be 2.01" in outcome.message


@needs_llvm
def test_a_last_digit_of_a_math_function_may_grow(monkeypatch):
    text = """func.func @f(%x: f32) -> f32 {
      %near = arith.constant 2.71828 : f32
      %e = math.exp %x : f32
      %d = arith.subf %e, %near : f32
      return %d : f32 }"""
    exact = HANDLERS["math.exp"]

    def off_by(units):
        return lambda *given: [Data(exact(*given)[0].values + np.float32(units * 2**-22))]

    monkeypatch.setitem(HANDLERS, "math.exp", off_by(1))
    assert native(text, [1.0]).verdict == "right"
    monkeypatch.setitem(HANDLERS, "math.exp", off_by(1000))
    assert native(text, [1.0]).verdict == "wrong"


@needs_llvm
def test_a_native_run_confirms_a_read_of_fresh_memory():
    zero = "func.func @f() -> i32 { %z = arith.constant 0 : i32 \n return %z : i32 }"
    fresh = """func.func @f() -> i32 {
      %c9 = arith.constant 9 : index
      %m = memref.alloc() : memref<16xi32>
      %z = memref.load %m[%c9] : memref<16xi32>
      return %z : i32 }"""
    assert "a native run confirms it: result 0 is" in native(zero, [], fresh).message


@needs_llvm
def test_what_llvm_cannot_lower_is_undecided():
    outcome = native(
        "func.func @f(%t: tensor<2xf32>) -> tensor<2xf32> { %y = arith.negf %t : tensor<2xf32> \n return %y : tensor<2xf32> }",
        [[1, 2]],
    )
    assert outcome.verdict == "undecided"
    assert "cannot lower 'arith.negf' on tensors" in outcome.message


def test_an_op_without_a_lowering_is_named():
    transposed = "memref<2x2xi32, affine_map<(i, j) -> (j, i)>>"
    outcome = native(
        f"""func.func private @g(%m: {transposed}) {{ return }}
        func.func @f() {{ %m = memref.alloc() : {transposed}
          call @g(%m) : ({transposed}) -> ()
          return }}""",
        [],
    )
    assert outcome.verdict == "undecided"
    assert "no lowering for `func.func private @g" in outcome.message


def test_without_llvm_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not llvm.is_installed()
    found = insitu.verify(parse(DOUBLE), against=parse(DOUBLE), native=True)
    assert found.verdict == "undecided"
    assert "apt-get install mlir-22-tools" in found.message
