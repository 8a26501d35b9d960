func.func @entry(%s3: i32, %s9: i32, %s16: i32) -> (tensor<4xi32>, tensor<4xi32>, i32, tensor<4xi32>) {
  %k1 = arith.constant 2 : i32
  %c0 = arith.constant 0 : index
  %t0 = tensor.empty() : tensor<4xi32>
  %t2 = linalg.fill ins(%k1 : i32) outs(%t0 : tensor<4xi32>) -> tensor<4xi32>
  %t7 = linalg.generic {indexing_maps = [affine_map<(d0) -> (3 - d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%t2 : tensor<4xi32>) outs(%t0 : tensor<4xi32>) {
  ^bb0(%v4: i32, %v5: i32):
    %v6 = arith.xori %v4, %s3 : i32
    linalg.yield %v6 : i32
  } -> (tensor<4xi32>)
  %v8 = "async.runtime.create"() : () -> !async.token
  %v14, %v15 = "async.execute"(%v8) <{operandSegmentSizes = array<i32: 1, 0>}> ({
    %t12 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} outs(%t2 : tensor<4xi32>) {
    ^bb0(%v10: i32):
      %v11 = arith.subi %s9, %v10 : i32
      linalg.yield %v11 : i32
    } -> (tensor<4xi32>)
    %v13 = tensor.extract %t12[%c0] : tensor<4xi32>
    "async.yield"(%v13) : (i32) -> ()
  }) : (!async.token) -> (!async.token, !async.value<i32>)
  %t17 = linalg.fill ins(%s16 : i32) outs(%t2 : tensor<4xi32>) -> tensor<4xi32>
  "async.runtime.set_available"(%v8) : (!async.token) -> ()
  %v18 = "async.await"(%v15) : (!async.value<i32>) -> i32
  func.return %t7, %t17, %v18, %t2 : tensor<4xi32>, tensor<4xi32>, i32, tensor<4xi32>
}
