module {
  func.func @entry(%arg0: memref<4xi32>, %arg1: index) -> (memref<4xi32>, i32) {
    %c4611686018427387904 = arith.constant 4611686018427387904 : index
    %c4 = arith.constant 4 : index
    %0 = arith.muli %c4611686018427387904, %c4 : index
    %1 = arith.addi %arg1, %0 : index
    %c99_i32 = arith.constant 99 : i32
    memref.store %c99_i32, %arg0[%1] : memref<4xi32>
    %2 = memref.load %arg0[%arg1] : memref<4xi32>
    return %arg0, %2 : memref<4xi32>, i32
  }
}
