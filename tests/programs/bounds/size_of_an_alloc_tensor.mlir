func.func @entry(%s1: i64) -> (tensor<?xi64>, tensor<?xi64>) {
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t0 = bufferization.alloc_tensor(%c4) : tensor<?xi64>
  %t2 = linalg.fill ins(%s1 : i64) outs(%t0 : tensor<?xi64>) -> tensor<?xi64>
  %t8 = scf.for %i3 = %c0 to %c5 step %c1 iter_args(%t4 = %t2) -> (tensor<?xi64>) {
    %v5 = tensor.dim %t4, %c0 : tensor<?xi64>
    %t6 = tensor.empty(%v5) : tensor<?xi64>
    %t7 = linalg.copy ins(%t2 : tensor<?xi64>) outs(%t6 : tensor<?xi64>) -> tensor<?xi64>
    scf.yield %t7 : tensor<?xi64>
  }
  func.return %t8, %t2 : tensor<?xi64>, tensor<?xi64>
}
