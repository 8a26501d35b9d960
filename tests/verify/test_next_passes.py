"""insitu's output stays right under the passes that usually come next."""

import subprocess

from peers import needs_llvm
from properties.subjects import for_programs

import insitu
from insitu._fuzz.mixing import mixed
from insitu._verify import demands_of
from insitu.verify.check import check

PASSES = ("--canonicalize", "--fold-memref-alias-ops", "--expand-strided-metadata")
VARIED = ("strategy", "dealloc", "arena", "function_boundary_type_conversion")
UNKNOWN_TO_LLVM = "op of a front end"


def assert_right_after(passes, example, options):
    text = insitu.bufferize(example.program, options).text
    command = ["mlir-opt-22", *passes, "--mlir-print-op-generic"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, f"{passes}\n{done.stderr}\n{text}"
    output = insitu.parse(done.stdout, "after.mlir")
    for arguments in example.inputs:
        outcome = check(example.program, output, example.function, arguments, **demands_of(options))
        assert outcome.verdict == "right", f"{passes}\n{outcome.message}\n{text}"


@needs_llvm
@for_programs(30)
def test_a_drawn_program_stays_right(example, random):
    if UNKNOWN_TO_LLVM not in example.hazards:
        options = mixed(insitu.Options(), VARIED, random.random())
        assert_right_after(random.sample(PASSES, random.randint(1, 3)), example, options)
