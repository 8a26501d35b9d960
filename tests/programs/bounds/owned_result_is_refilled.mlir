func.func @entry(%s1: f32, %s2: f32, %s5: f32, %s6: f32) -> (tensor<1x2x3xf32>, tensor<1x2x3xf32>) {
  %k0 = arith.constant 2.0 : f32
  %k3 = arith.constant 11.0 : f32
  %t4 = tensor.from_elements %k0, %s1, %s2, %k3 : tensor<2x2xf32>
  %t7 = tensor.splat %s6 : tensor<1x2x3xf32>
  %t8 = linalg.pack %t4 padding_value(%s5 : f32) inner_dims_pos = [0] inner_tiles = [3] into %t7 : tensor<2x2xf32> -> tensor<1x2x3xf32>
  func.return %t8, %t7 : tensor<1x2x3xf32>, tensor<1x2x3xf32>
}
