"""A result that is paired with an argument comes back in it, if it has its sizes."""

import pytest

import insitu
from support import verified

D = "tensor<?xi32>"
HEADER = f"func.func @entry(%a: {D} {{tf.aliasing_output = 0 : i32}}, %b: {D}, %v: i32) -> {D}"


@pytest.mark.parametrize("dealloc", [False, True])
@pytest.mark.parametrize("size", [1, 3, 5])
def test_a_result_of_another_size_gets_a_buffer_of_its_own(size, dealloc):
    text = f"{HEADER} {{ %r = arith.addi %b, %b : {D}  return %r : {D} }}"
    done, arguments = verified(text, dealloc=dealloc), [[1, 2, 3], [4] * size, 0]
    ran = insitu.run(done.program, inputs=arguments)
    assert ran.results[0].tolist() == [8] * size
    assert ran.buffers[0].tolist() == ([8] * 3 if size == 3 else [1, 2, 3])


def test_a_dynamic_argument_that_a_loop_updates_needs_no_check():
    output = verified(f"""{HEADER} {{
      %r = affine.for %i = 0 to 1 iter_args(%it = %a) -> {D} {{
        %u = linalg.fill ins(%v : i32) outs(%it : {D}) -> {D}
        affine.yield %u : {D} }}
      return %r : {D} }}""").text
    assert "memref.alloc" not in output and "scf.if" not in output


def test_a_paired_cache_stays_in_place_beside_an_out_parameter():
    text = """func.func @entry(%cache: T {tf.aliasing_output = 1 : i32}, %row: H) -> (H, T) {
      %c = tensor.insert_slice %row into %cache[2] [2] [1] : H into T
      %y = arith.addi %row, %row : H
      return %y, %c : H, T }"""
    done = verified(text, results_to_out_params=True)
    assert done.report.cost.copied == 8 and "tf.aliasing_output = 0" in done.text
