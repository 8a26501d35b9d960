module {
  func.func @entry(%arg0: memref<4xi32>, %arg1: memref<4xi32>, %arg2: index) -> memref<4xi32, strided<[?]>> {
    %alloc = memref.alloc() {alignment = 64 : i64} : memref<4xi32>
    linalg.add ins(%arg0, %arg0 : memref<4xi32>, memref<4xi32>) outs(%alloc : memref<4xi32>)
    %subview = memref.subview %alloc[0] [4] [%arg2] : memref<4xi32> to memref<4xi32, strided<[?]>>
    linalg.add ins(%subview, %arg1 : memref<4xi32, strided<[?]>>, memref<4xi32>) outs(%subview : memref<4xi32, strided<[?]>>)
    return %subview : memref<4xi32, strided<[?]>>
  }
}
