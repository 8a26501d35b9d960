"""What `--lower` makes of TOSA."""

import insitu
from support import PROGRAMS, bufferized, program, refusal

LOWER = insitu.Options(lower=True)
# As TFLite's converter writes a quantized layer: a dynamic batch, and rounding that needs an extension.
LAYER = """func.func @main(%x: tensor<?x1x1x2xi8>) -> tensor<?x1x1x1xi8> {
  %w = "tosa.const"() <{values = dense<[[[[3, -1]]]]> : tensor<1x1x1x2xi8>}> : () -> tensor<1x1x1x2xi8>
  %bias = "tosa.const"() <{values = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %zero32 = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %half = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
  %shift = "tosa.const"() <{values = dense<31> : tensor<1xi8>}> : () -> tensor<1xi8>
  %sum = tosa.conv2d %x, %w, %bias, %zero, %zero {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>} : (tensor<?x1x1x2xi8>, tensor<1x1x1x2xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<?x1x1x1xi32>
  %r = tosa.rescale %sum, %half, %shift, %zero32, %zero {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = DOUBLE_ROUND, scale32 = true} : (tensor<?x1x1x1xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<?x1x1x1xi8>
  return %r : tensor<?x1x1x1xi8>
}"""


def test_a_quantized_layer_with_a_dynamic_batch_is_lowered_and_proved():
    done = bufferized(LAYER, lower=True)
    (found,) = insitu.run(done.program, inputs=[[[[[10, 4]]], [[[127, -128]]]]]).results
    assert found.ravel().tolist() == [14, 127]
    assert "tosa" not in done.text
    assert insitu.prove(program(LAYER), LOWER).verdict == "proved"


def test_nothing_of_tosa_is_left_on_the_module():
    path = PROGRAMS / "lowering" / "tosa_program_reaches_native_code.mlir"
    assert "tosa" not in insitu.bufferize(path, LOWER).text


def test_an_op_that_breaks_the_specification_is_still_refused():
    text = LAYER.replace("DOUBLE_ROUND, scale32 = true", "DOUBLE_ROUND, scale32 = false")
    text = text.replace(
        "dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>",
        "dense<1> : tensor<1xi16>}> : () -> tensor<1xi16>",
    )
    text = text.replace(
        "(tensor<?x1x1x1xi32>, tensor<1xi32>", "(tensor<?x1x1x1xi32>, tensor<1xi16>"
    )
    assert refusal(text, lower=True).startswith("in.mlir:9:8: error: the lowering of TOSA failed")


def test_unsigned_bytes_are_rescaled():
    text = """func.func @main(%x: tensor<2xui8>) -> tensor<2xi8> {
      %one = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
      %shift = "tosa.const"() <{values = dense<30> : tensor<1xi8>}> : () -> tensor<1xi8>
      %middle = "tosa.const"() <{values = dense<128> : tensor<1xui8>}> : () -> tensor<1xui8>
      %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
      %r = tosa.rescale %x, %one, %shift, %middle, %zero {input_unsigned = true, output_unsigned = false, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true} : (tensor<2xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xui8>, tensor<1xi8>) -> tensor<2xi8>
      return %r : tensor<2xi8>
    }"""
    (found,) = insitu.run(bufferized(text, lower=True).program, inputs=[[200 - 256, 3]]).results
    assert found.tolist() == [72, -125]
