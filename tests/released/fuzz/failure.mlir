func.func @entry(%t0: tensor<4xi32>) -> (tensor<4xi32>) {
  %t1 = linalg.add ins(%t0, %t0 : tensor<4xi32>, tensor<4xi32>) outs(%t0 : tensor<4xi32>) -> tensor<4xi32>
  func.return %t1 : tensor<4xi32>
}
