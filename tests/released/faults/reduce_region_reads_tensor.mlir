module {
  func.func @entry(%arg0: memref<4xi32>) -> i32 {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %0 = scf.parallel (%arg1) = (%c0) to (%c4) step (%c1) init (%c0) -> index {
      %2 = bufferization.to_tensor %arg0 : memref<4xi32> to tensor<4xi32>
      %3 = bufferization.to_tensor %arg0 : memref<4xi32> to tensor<4xi32>
      scf.reduce(%arg1 : index) {
      ^bb0(%arg2: index, %arg3: index):
        %extracted = tensor.extract %3[%arg2] : tensor<4xi32>
        %extracted_0 = tensor.extract %3[%arg3] : tensor<4xi32>
        %4 = arith.cmpi sgt, %extracted, %extracted_0 : i32
        %5 = arith.select %4, %arg2, %arg3 : index
        scf.reduce.return %5 : index
      }
    }
    %1 = arith.index_cast %0 : index to i32
    return %1 : i32
  }
}
