// With the peak first, the least is 64 bytes, and few of the plans that might reach it do.
func.func @entry(%i3: index, %s7: i32, %s13: i32) -> (tensor<2x4xi32>, tensor<2x4xi32>) {
  %t0 = arith.constant dense<[[2, 5, 8, 11], [14, 17, 20, 23]]> : tensor<2x4xi32>
  %t19 = affine.for %i1 = 0 to 2 iter_args(%t2 = %t0) -> (tensor<2x4xi32>) {
    %t18 = scf.index_switch %i3 -> tensor<2x4xi32>
    case 0 {
      %t4 = tensor.empty() : tensor<2x4xi32>
      %t5 = linalg.add ins(%t2, %t2 : tensor<2x4xi32>, tensor<2x4xi32>) outs(%t4 : tensor<2x4xi32>) -> tensor<2x4xi32>
      %t6 = tensor.empty() : tensor<2x4xi32>
      %t11 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, 3 - d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%t5 : tensor<2x4xi32>) outs(%t6 : tensor<2x4xi32>) {
      ^bb0(%v8: i32, %v9: i32):
        %v10 = arith.addi %v8, %s7 : i32
        linalg.yield %v10 : i32
      } -> (tensor<2x4xi32>)
      %t12 = tensor.empty() : tensor<2x4xi32>
      %t17 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, 3 - d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%t11 : tensor<2x4xi32>) outs(%t12 : tensor<2x4xi32>) {
      ^bb0(%v14: i32, %v15: i32):
        %v16 = arith.addi %v14, %s13 : i32
        linalg.yield %v16 : i32
      } -> (tensor<2x4xi32>)
      scf.yield %t17 : tensor<2x4xi32>
    }
    default {
      scf.yield %t0 : tensor<2x4xi32>
    }
    affine.yield %t18 : tensor<2x4xi32>
  }
  func.return %t19, %t0 : tensor<2x4xi32>, tensor<2x4xi32>
}
