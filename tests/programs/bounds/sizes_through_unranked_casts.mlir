func.func @entry(%s2: f64, %i4: index, %s6: f64, %i7: index, %i11: index, %t18: tensor<?x?xf64>) -> (tensor<?x?xf64>, tensor<?x?xf64>, tensor<?x?xf64>, tensor<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k10 = arith.constant 32.0 : f64
  %c3 = arith.constant 3 : index
  %t0 = arith.constant dense<[[2.0, 5.0, 8.0, 11.0], [14.0, 17.0, 20.0, 23.0]]> : tensor<2x4xf64>
  %t1 = tensor.cast %t0 : tensor<2x4xf64> to tensor<?x?xf64>
  %v3 = vector.broadcast %s2 : f64 to vector<4xf64>
  %t5 = vector.transfer_write %v3, %t1[%i4, %c0] {in_bounds = [true]} : vector<4xf64>, tensor<?x?xf64>
  %t8 = tensor.insert %s6 into %t5[%c1, %i7] : tensor<?x?xf64>
  %t9 = linalg.add ins(%t8, %t8 : tensor<?x?xf64>, tensor<?x?xf64>) outs(%t8 : tensor<?x?xf64>) -> tensor<?x?xf64>
  %i12 = arith.subi %c3, %i4 : index
  %t13 = tensor.insert %k10 into %t8[%i11, %i12] : tensor<?x?xf64>
  %t17 = scf.forall (%i14) in (2) shared_outs(%t15 = %t13) -> (tensor<?x?xf64>) {
    %t16 = tensor.extract_slice %t15[%i14, 0] [1, 4] [1, 1] : tensor<?x?xf64> to tensor<1x4xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t16 into %t15[%i14, 0] [1, 4] [1, 1] : tensor<1x4xf64> into tensor<?x?xf64>
    }
  }
  %v19 = tensor.cast %t18 : tensor<?x?xf64> to tensor<*xf64>
  %i20 = tensor.rank %v19 : tensor<*xf64>
  %t21 = tensor.cast %v19 : tensor<*xf64> to tensor<?x?xf64>
  %v22 = tensor.cast %t13 : tensor<?x?xf64> to tensor<*xf64>
  %t23 = tensor.bitcast %v22 : tensor<*xf64> to tensor<?x?xf64>
  func.return %t9, %t17, %t21, %t23 : tensor<?x?xf64>, tensor<?x?xf64>, tensor<?x?xf64>, tensor<?x?xf64>
}
