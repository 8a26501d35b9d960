#map = affine_map<(d0) -> (d0 * 3)>
module {
  func.func @entry(%arg0: i64, %arg1: i64, %arg2: tensor<8xi64> {bufferization.buffer_layout = affine_map<(d0) -> ((d0 mod 2) * 4 + d0 floordiv 2)>}, %arg3: tensor<6xi64>, %arg4: i32) -> (tensor<6xi64>, tensor<6xi64>, tensor<6xi64>, tensor<6xi64>) {
    %c2_i64 = arith.constant 2 : i64
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c0 = arith.constant 0 : index
    %c56_i64 = arith.constant 56 : i64
    %splat = tensor.splat %c2_i64 : tensor<6xi64>
    %inserted = tensor.insert %arg0 into %splat[%c1] : tensor<6xi64>
    %0 = tensor.empty() : tensor<6xi64>
    %1 = linalg.add ins(%inserted, %splat : tensor<6xi64>, tensor<6xi64>) outs(%0 : tensor<6xi64>) -> tensor<6xi64>
    %2 = tensor.empty() : tensor<6xi64>
    %3 = linalg.mul ins(%1, %splat : tensor<6xi64>, tensor<6xi64>) outs(%2 : tensor<6xi64>) -> tensor<6xi64>
    %4 = bufferization.alloc_tensor() : tensor<6xi64>
    %5 = linalg.add ins(%3, %1 : tensor<6xi64>, tensor<6xi64>) outs(%4 : tensor<6xi64>) -> tensor<6xi64>
    %6 = tensor.empty() : tensor<6xi64>
    %7 = linalg.sub ins(%5, %inserted : tensor<6xi64>, tensor<6xi64>) outs(%6 : tensor<6xi64>) -> tensor<6xi64>
    %8 = linalg.fill ins(%arg1 : i64) outs(%7 : tensor<6xi64>) -> tensor<6xi64>
    %extracted_slice = tensor.extract_slice %arg2[2] [4] [1] : tensor<8xi64> to tensor<4xi64>
    %9:2 = scf.for %arg5 = %c0 to %c2 step %c1 iter_args(%arg6 = %arg3, %arg7 = %8) -> (tensor<6xi64>, tensor<6xi64>) {
      %11 = linalg.add ins(%arg6, %arg7 : tensor<6xi64>, tensor<6xi64>) outs(%arg6 : tensor<6xi64>) -> tensor<6xi64>
      %12 = linalg.add ins(%arg7, %arg7 : tensor<6xi64>, tensor<6xi64>) outs(%arg7 : tensor<6xi64>) -> tensor<6xi64>
      scf.yield %11, %12 : tensor<6xi64>, tensor<6xi64>
    }
    %10 = scf.forall (%arg5) in (2) shared_outs(%arg6 = %splat) -> (tensor<6xi64>) {
      %11 = affine.apply #map(%arg5)
      %extracted_slice_0 = tensor.extract_slice %splat[%11] [3] [1] : tensor<6xi64> to tensor<3xi64>
      %extracted_slice_1 = tensor.extract_slice %extracted_slice_0[0] [2] [%c2] : tensor<3xi64> to tensor<2xi64>
      %generated = tensor.generate  {
      ^bb0(%arg7: index):
        tensor.yield %arg4 : i32
      } : tensor<2xi32>
      %12:2 = iree_linalg_ext.topk dimension(0) ins(%9#1 : tensor<6xi64>) outs(%extracted_slice_1, %generated : tensor<2xi64>, tensor<2xi32>) {
      ^bb0(%arg7: i64, %arg8: i64):
        %14 = arith.cmpi sgt, %arg7, %arg8 : i64
        iree_linalg_ext.yield %14 : i1
      } -> tensor<2xi64>, tensor<2xi32>
      %inserted_2 = tensor.insert %c56_i64 into %extracted_slice[%11] : tensor<4xi64>
      %13 = arith.remui %11, %c2 : index
      %extracted = tensor.extract %12#0[%13] : tensor<2xi64>
      %inserted_3 = tensor.insert %extracted into %extracted_slice_0[%13] : tensor<3xi64>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %inserted_3 into %arg6[%11] [3] [1] : tensor<3xi64> into tensor<6xi64>
      }
    }
    return %9#0, %10, %9#1, %arg3 : tensor<6xi64>, tensor<6xi64>, tensor<6xi64>, tensor<6xi64>
  }
}
