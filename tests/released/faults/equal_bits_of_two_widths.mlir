module {
  func.func @entry(%arg0: memref<16xi32>, %arg1: memref<1xi32>) -> memref<16xi32> {
    %c-1_i2 = arith.constant -1 : i2
    %c-1_i3 = arith.constant -1 : i3
    %0 = arith.index_castui %c-1_i2 : i2 to index
    %1 = arith.index_castui %c-1_i3 : i3 to index
    return %arg0 : memref<16xi32>
  }
}
