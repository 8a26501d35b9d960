func.func @entry(%s0: i32, %s10: i32) -> (tensor<?x4xi32>, tensor<?x4xi32>) {
  %c4 = arith.constant 4 : index
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t3 = tensor.generate %c4 {
  ^bb0(%i1: index, %i2: index):
    tensor.yield %s0 : i32
  } : tensor<?x4xi32>
  %t15, %t16 = scf.for %i4 = %c0 to %c4 step %c1 iter_args(%t5 = %t3, %t6 = %t3) -> (tensor<?x4xi32>, tensor<?x4xi32>) {
    %v7 = tensor.dim %t5, %c0 : tensor<?x4xi32>
    %t8 = tensor.empty(%v7) : tensor<?x4xi32>
    %v9 = tensor.dim %t6, %c0 : tensor<?x4xi32>
    %t13 = tensor.generate %v9 {
    ^bb0(%i11: index, %i12: index):
      tensor.yield %s10 : i32
    } : tensor<?x4xi32>
    %t14 = linalg.add ins(%t5, %t13 : tensor<?x4xi32>, tensor<?x4xi32>) outs(%t8 : tensor<?x4xi32>) -> tensor<?x4xi32>
    scf.yield %t14, %t5 : tensor<?x4xi32>, tensor<?x4xi32>
  }
  func.return %t15, %t16 : tensor<?x4xi32>, tensor<?x4xi32>
}
