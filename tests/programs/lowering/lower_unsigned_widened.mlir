// Under --lower, unsigned bytes that become floats and go into a product: image.astype(float32) @ w.
// Right: 200 + 3.
func.func @entry(%x: tensor<1x2xi32>, %w: tensor<2x2xf32>) -> tensor<1x2xf32> {
  %u = stablehlo.convert %x : (tensor<1x2xi32>) -> tensor<1x2xui8>
  %f = stablehlo.convert %u : (tensor<1x2xui8>) -> tensor<1x2xf32>
  %r = stablehlo.dot_general %f, %w, contracting_dims = [1] x [0] : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  return %r : tensor<1x2xf32>
}
