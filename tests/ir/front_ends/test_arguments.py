"""Which arguments of a lowered program may be written."""

from functools import partial

import pytest

import insitu
from support import PROGRAMS, bufferized, program

UPDATE = """func.func @main(%x: T {ATTRIBUTE}, %v: H, %i: tensor<i32>) -> T {
  %r = stablehlo.dynamic_update_slice %x, %v, %i : (T, H, tensor<i32>) -> T
  return %r : T
}"""


@pytest.mark.parametrize(
    ("attribute", "options", "allocations"),
    [
        ("", {}, 1),
        ("jax.buffer_donor = false", {}, 1),
        ("", {"donate_arguments": True}, 0),
        ("tf.aliasing_output = 0 : i32", {}, 0),
        ("jax.buffer_donor = true", {}, 0),
        ("jax.buffer_donor = true", {"keep_arguments": True}, 0),
        ("bufferization.writable = true", {}, 0),
    ],
)
def test_only_a_donated_argument_is_updated_in_place(attribute, options, allocations):
    done = bufferized(UPDATE.replace("ATTRIBUTE", attribute), lower=True, **options)
    assert done.text.count("memref.alloc") == allocations


@pytest.mark.parametrize(
    "check", [partial(insitu.verify, inputs=[[1, 2, 3, 4], [8, 9], 1]), insitu.prove]
)
def test_the_checkers_hold_a_lowered_program_to_its_arguments(check):
    text = UPDATE.replace("ATTRIBUTE", "")
    in_place = bufferized(text, lower=True, donate_arguments=True).program
    assert check(program(text), insitu.Options(lower=True), against=in_place).verdict == "wrong"


@pytest.mark.parametrize(
    ("check", "verdict"),
    [(partial(insitu.verify, inputs=[[1, 2, 3, 4]]), "right"), (insitu.prove, "proved")],
)
def test_the_checkers_let_a_buffer_donor_be_written(check, verdict):
    path = PROGRAMS / "lowering" / "buffer_donor.mlir"
    output = insitu.bufferize(path)
    assert output.report.cost.allocated == 0
    assert check(path, against=output.program).verdict == verdict
    kept = program(path.read_text().replace("= true", "= false"))
    assert check(kept, against=output.program).verdict == "wrong"
