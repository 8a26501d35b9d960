func.func @entry(%s10: f32, %s14: f32, %i15: index, %i16: index, %t19: tensor<4x4xf32>, %i21: index, %s24: f32, %s26: f32, %s28: f32, %i29: index, %t31: tensor<2x2xf32> {bufferization.writable = true}, %s34: f32, %s38: f32, %i41: index, %i42: index, %i44: index, %i47: index) -> (tensor<3x2x2xf32>, tensor<4x4xf32>, tensor<4x4xf32>, tensor<2x2xf32>, tensor<4x4xf32>, tensor<3x2x2xf32>, tensor<3x2x2xf32>, tensor<1x1x1xf32>) {
  %k1 = arith.constant 2.0 : f32
  %c2 = arith.constant 2 : index
  %k20 = arith.constant 59.0 : f32
  %c1 = arith.constant 1 : index
  %c0 = arith.constant 0 : index
  %t0 = tensor.empty() : tensor<2x2xf32>
  %t2 = linalg.fill ins(%k1 : f32) outs(%t0 : tensor<2x2xf32>) -> tensor<2x2xf32>
  %t3 = bufferization.alloc_tensor() : tensor<3x2x2xf32>
  %t6 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%t2 : tensor<2x2xf32>) outs(%t3 : tensor<3x2x2xf32>) {
  ^bb0(%v4: f32, %v5: f32):
    linalg.yield %v4 : f32
  } -> tensor<3x2x2xf32>
  %t7 = tensor.empty() : tensor<3x2x2xf32>
  %t8 = linalg.add ins(%t6, %t6 : tensor<3x2x2xf32>, tensor<3x2x2xf32>) outs(%t7 : tensor<3x2x2xf32>) -> tensor<3x2x2xf32>
  %t9 = tensor.empty() : tensor<3x2x2xf32>
  %t11 = tensor.splat %s10 : tensor<3x2xf32>
  %t12 = linalg.broadcast ins(%t11 : tensor<3x2xf32>) outs(%t9 : tensor<3x2x2xf32>) dimensions = [1]
  %t13 = linalg.sub ins(%t12, %t8 : tensor<3x2x2xf32>, tensor<3x2x2xf32>) outs(%t12 : tensor<3x2x2xf32>) -> tensor<3x2x2xf32>
  %i17 = arith.remui %i15, %c2 : index
  %t18 = tensor.insert %s14 into %t12[%i15, %i16, %i17] : tensor<3x2x2xf32>
  %t22 = tensor.insert %k20 into %t19[%i21, %i15] : tensor<4x4xf32>
  %t23 = bufferization.alloc_tensor() : tensor<4x4xf32>
  %t25 = linalg.fill ins(%s24 : f32) outs(%t23 : tensor<4x4xf32>) -> tensor<4x4xf32>
  %t27 = tensor.insert %s26 into %t25[%i21, %i21] : tensor<4x4xf32>
  %t30 = tensor.insert %s28 into %t25[%i29, %i15] : tensor<4x4xf32>
  %t32 = tensor.empty() : tensor<2x2xf32>
  %t33 = linalg.transpose ins(%t31 : tensor<2x2xf32>) outs(%t32 : tensor<2x2xf32>) permutation = [1, 0]
  %t37 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%t33 : tensor<2x2xf32>) {
  ^bb0(%v35: f32):
    %v36 = arith.subf %s34, %v35 : f32
    linalg.yield %v36 : f32
  } -> (tensor<2x2xf32>)
  %t39 = tensor.insert %s38 into %t25[%i17, %c2] : tensor<4x4xf32>
  %v40 = memref.alloc() {bufferization.manual_deallocation} : memref<3x2xf32>
  bufferization.materialize_in_destination %t11 in writable %v40 : (tensor<3x2xf32>, memref<3x2xf32>) -> ()
  %v43 = memref.load %v40[%i41, %i42] : memref<3x2xf32>
  memref.dealloc %v40 {bufferization.manual_deallocation} : memref<3x2xf32>
  %t45 = tensor.extract_slice %t8[%i16, %i44, %i16] [1, 1, 1] [1, 1, 1] : tensor<3x2x2xf32> to tensor<1x1x1xf32>
  %i46 = arith.remui %i17, %c1 : index
  %t48 = tensor.insert %v43 into %t45[%i46, %i47, %c0] : tensor<1x1x1xf32>
  %t49 = tensor.insert_slice %t48 into %t13[%i16, %i44, %i16] [1, 1, 1] [1, 1, 1] : tensor<1x1x1xf32> into tensor<3x2x2xf32>
  func.return %t18, %t27, %t30, %t37, %t39, %t49, %t8, %t48 : tensor<3x2x2xf32>, tensor<4x4xf32>, tensor<4x4xf32>, tensor<2x2xf32>, tensor<4x4xf32>, tensor<3x2x2xf32>, tensor<3x2x2xf32>, tensor<1x1x1xf32>
}
