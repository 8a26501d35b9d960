"""A `dense_resource` keeps its blob wherever the output needs it."""

import pytest

import insitu
from support import bufferized, results

BLOB = """{-# dialect_resources: { builtin: { w: "0x040000000100000002000000" } } #-}"""
ENCODED = 'tensor<2xi32, "enc">'


@pytest.mark.parametrize("generic", [False, True])
def test_a_global_under_an_encoding(generic):
    done = bufferized(f"""ml_program.global private @w(dense_resource<w> : {ENCODED}) : {ENCODED}
      func.func @entry(%i: index) -> i32 {{
        %w = ml_program.global_load_const @w : {ENCODED}
        %r = tensor.extract %w[%i] : {ENCODED}
        return %r : i32 }} {BLOB}""")
    assert results(insitu.parse(done.to_text(generic=generic)), [1]) == [2]


def test_an_arguments_attribute_beside_a_new_out_parameter():
    text = "func.func @entry(%t: H {my.default = dense_resource<w> : H}) -> H { return %t : H }"
    output = bufferized(text + BLOB, results_to_out_params=True).text
    assert "dense_resource<w>" in output and "0x040000000100000002000000" in output
