// Clips a tensor at 100, and returns both the clipped and the original tensor.
func.func @entry(%a: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %most = arith.constant 100.0 : f32
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%a : tensor<4xf32>) {
  ^bb0(%x: f32):
    %m = arith.minimumf %x, %most : f32
    linalg.yield %m : f32
  } -> tensor<4xf32>
  return %r, %a : tensor<4xf32>, tensor<4xf32>
}
