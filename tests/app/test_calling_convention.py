"""A caller that MLIR's own deallocation pipeline has built frees every result."""

import os
import subprocess
from pathlib import Path

import pytest

from insitu.verify.native import llvm
from support import bufferized

pytestmark = pytest.mark.skipif(not llvm.is_installed(), reason="needs LLVM 22")

# The body of a callee, its result's type, and the first two elements of that result.
RETURNS = {
    "constant": ("%r = arith.constant dense<[5, 6, 7, 8]> : T", "%r : T", [5, 6]),
    "argument": ("", "%t : T", [0, 1]),
    "view": ("%r = tensor.extract_slice %t[2] [2] [1] : T to H", "%r : H", [2, 3]),
}
CALLER = """
func.func private @callee(memref<4xi32>) -> RESULT
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %argument = memref.alloc() : memref<4xi32>
  scf.for %i = %c0 to %c4 step %c1 {
    %number = arith.index_cast %i : index to i32
    memref.store %number, %argument[%i] : memref<4xi32>
  }
  scf.for %trip = %c0 to %c4 step %c1 {
    %result = func.call @callee(%argument) : (memref<4xi32>) -> RESULT
    %first = memref.load %result[%c0] : RESULT
    %second = memref.load %result[%c1] : RESULT
    vector.print %first : i32
    vector.print %second : i32
  }
  return
}"""
TO_LLVM = (
    "--expand-strided-metadata",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)


def opt(text, *passes):
    return subprocess.check_output([llvm._find("mlir-opt"), *passes], input=text, text=True)


def run_with_caller(kind, **options):
    body, returned, _ = RETURNS[kind]
    type_ = returned.partition(" : ")[2]
    done = bufferized(
        f"func.func @callee(%t: T) -> {type_} {{\n{body}\nreturn {returned}\n}}",
        dealloc=True,
        **options,
    )
    callee = next(op for op in done.program.module.body.ops if op.name == "func.func")
    caller = CALLER.replace("RESULT", str(callee.get("function_type").results[0]))
    caller = opt(caller, "--buffer-deallocation-pipeline")
    assert caller.count("memref.dealloc") == 2
    # The callee takes the place of its declaration.
    joined = done.text.rstrip().removesuffix("}") + caller[caller.index("func.func @main") :]
    runner = Path(llvm._find("mlir-runner")).resolve()
    library = min(runner.parents[1].glob("lib/libmlir_c_runner_utils.*"))
    return subprocess.run(
        [runner, "--entry-point-result=void", f"--shared-libs={library}"],
        input=opt(joined, *TO_LLVM),
        capture_output=True,
        text=True,
        env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1", "JITDUMPDIR": os.devnull},
    )


@pytest.mark.parametrize("kind", RETURNS)
def test_it_runs_against_owned_results_and_crashes_against_the_default(kind):
    done = run_with_caller(kind, results_owned=True)
    assert done.returncode == 0 and list(map(int, done.stdout.split())) == RETURNS[kind][2] * 4
    assert run_with_caller(kind).returncode < 0
