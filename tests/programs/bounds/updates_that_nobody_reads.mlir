func.func @entry(%t0: tensor<4x4xi32> {bufferization.writable = false}, %s5: i32) -> (tensor<4x4xi32>) {
  %k7 = arith.constant -1 : i2
  %k9 = arith.constant -1 : i1
  %t30 = scf.forall (%i1) in (4) shared_outs(%t2 = %t0) -> (tensor<4x4xi32>) {
    %t3 = tensor.extract_slice %t2[%i1, 0] [1, 4] [1, 1] : tensor<4x4xi32> to tensor<1x4xi32>
    %t4 = tensor.empty() : tensor<4xi32>
    %t6 = linalg.fill ins(%s5 : i32) outs(%t4 : tensor<4xi32>) -> tensor<4xi32>
    %v8 = arith.index_castui %k7 : i2 to index
    %v10 = arith.index_castui %k9 : i1 to index
    %t11 = tensor.extract_slice %t6[%v8] [1] [1] : tensor<4xi32> to tensor<1xi32>
    %t12 = tensor.insert_slice %t11 into %t6[%v10] [1] [1] : tensor<1xi32> into tensor<4xi32>
    %t27 = scf.forall (%i13) in (3) shared_outs(%t14 = %t0) -> (tensor<4x4xi32>) {
      %t15 = tensor.extract_slice %t0[%i13, 0] [1, 4] [1, 1] : tensor<4x4xi32> to tensor<1x4xi32>
      %v16 = arith.index_castui %k7 : i2 to index
      %v17 = arith.index_castui %k9 : i1 to index
      %t18 = tensor.extract_slice %t12[%v16] [1] [1] : tensor<4xi32> to tensor<1xi32>
      %t19 = tensor.insert_slice %t18 into %t12[%v17] [1] [1] : tensor<1xi32> into tensor<4xi32>
      %v20 = arith.index_cast %i13 : index to i32
      %t21 = tensor.splat %v20 : tensor<4x4xi32>
      %t25 = linalg.map ins(%t21 : tensor<4x4xi32>) outs(%t21 : tensor<4x4xi32>) (%v22: i32, %v23: i32) {
        %v24 = arith.xori %v22, %v23 : i32
        linalg.yield %v24 : i32
      }
      %t26 = linalg.add ins(%t15, %t15 : tensor<1x4xi32>, tensor<1x4xi32>) outs(%t15 : tensor<1x4xi32>) -> tensor<1x4xi32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %t26 into %t14[%i13, 0] [1, 4] [1, 1] : tensor<1x4xi32> into tensor<4x4xi32>
      }
    }
    %t28 = tensor.empty() : tensor<1x4xi32>
    %t29 = linalg.add ins(%t3, %t3 : tensor<1x4xi32>, tensor<1x4xi32>) outs(%t28 : tensor<1x4xi32>) -> tensor<1x4xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t29 into %t2[%i1, 0] [1, 4] [1, 1] : tensor<1x4xi32> into tensor<4x4xi32>
    }
  }
  func.return %t30 : tensor<4x4xi32>
}
