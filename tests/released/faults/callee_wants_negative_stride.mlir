module {
  func.func private @last(%arg0: memref<64xi32, strided<[-1], offset: ?>> {bufferization.buffer_layout = strided<[-1], offset: ?>}) -> i32 {
    %c63 = arith.constant 63 : index
    %0 = memref.load %arg0[%c63] : memref<64xi32, strided<[-1], offset: ?>>
    return %0 : i32
  }
  func.func @entry(%arg0: memref<64xi32>) -> i32 {
    %alloc = memref.alloc() {alignment = 64 : i64} : memref<64xi32>
    %c0 = arith.constant 0 : index
    %reinterpret_cast = memref.reinterpret_cast %alloc to offset: [%c0], sizes: [64], strides: [-1] : memref<64xi32> to memref<64xi32, strided<[-1], offset: ?>>
    memref.copy %arg0, %reinterpret_cast : memref<64xi32> to memref<64xi32, strided<[-1], offset: ?>>
    %0 = call @last(%reinterpret_cast) : (memref<64xi32, strided<[-1], offset: ?>>) -> i32
    return %0 : i32
  }
}
