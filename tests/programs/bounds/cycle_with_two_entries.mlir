func.func @entry(%t0: tensor<6xi32> {bufferization.buffer_layout = strided<[1], offset: 0>}, %n1: index, %b5: i1, %s14: i32, %n16: index) -> (tensor<6xi32>, tensor<6xi32>, tensor<6xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  cf.cond_br %b5, ^bb2(%c0, %t0, %t0 : index, tensor<6xi32>, tensor<6xi32>), ^bb3(%c0, %t0, %t0 : index, tensor<6xi32>, tensor<6xi32>)
^bb2(%i6: index, %t7: tensor<6xi32>, %t8: tensor<6xi32>):
  %v9 = arith.cmpi ult, %i6, %n1 : index
  cf.cond_br %v9, ^bb3(%i6, %t7, %t8 : index, tensor<6xi32>, tensor<6xi32>), ^bb4
^bb3(%i10: index, %t11: tensor<6xi32>, %t12: tensor<6xi32>):
  %t13 = tensor.empty() : tensor<6xi32>
  %t15 = linalg.fill ins(%s14 : i32) outs(%t13 : tensor<6xi32>) -> tensor<6xi32>
  cf.br ^bb17(%c0, %t15 : index, tensor<6xi32>)
^bb17(%i20: index, %t21: tensor<6xi32>):
  %v22 = arith.cmpi ult, %i20, %n16 : index
  cf.cond_br %v22, ^bb18, ^bb19
^bb18:
  %v23 = arith.index_cast %i20 : index to i32
  %t24 = tensor.insert %v23 into %t21[%i20] : tensor<6xi32>
  %v25 = arith.addi %i20, %c1 : index
  cf.br ^bb17(%v25, %t24 : index, tensor<6xi32>)
^bb19:
  cf.br ^bb26(%c0, %t21 : index, tensor<6xi32>)
^bb26(%i29: index, %t30: tensor<6xi32>):
  %v31 = arith.cmpi ult, %i29, %c2 : index
  cf.cond_br %v31, ^bb27, ^bb28
^bb27:
  %v32 = arith.index_cast %i29 : index to i32
  %t35 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} outs(%t30 : tensor<6xi32>) {
  ^bb0(%v33: i32):
    %v34 = arith.addi %v32, %v33 : i32
    linalg.yield %v34 : i32
  } -> (tensor<6xi32>)
  %v36 = arith.addi %i29, %c1 : index
  cf.br ^bb26(%v36, %t35 : index, tensor<6xi32>)
^bb28:
  %v37 = arith.addi %i10, %c1 : index
  cf.br ^bb2(%v37, %t21, %t30 : index, tensor<6xi32>, tensor<6xi32>)
^bb4:
  func.return %t7, %t8, %t0 : tensor<6xi32>, tensor<6xi32>, tensor<6xi32>
}
