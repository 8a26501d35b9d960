module {
  memref.global "private" constant @__constant_1xindex : memref<1xindex> = dense<4> {alignment = 64 : i64}
  func.func @entry(%arg0: memref<2x2xi32>, %arg1: memref<2x2xi32>) -> (i32, memref<2x4xi32>) {
    %c3 = arith.constant 3 : index
    %alloc = memref.alloc() {alignment = 64 : i64} : memref<2x4xi32>
    %subview = memref.subview %alloc[0, 2] [2, 2] [1, 1] : memref<2x4xi32> to memref<2x2xi32, strided<[4, 1], offset: 2>>
    linalg.add ins(%arg0, %arg0 : memref<2x2xi32>, memref<2x2xi32>) outs(%subview : memref<2x2xi32, strided<[4, 1], offset: 2>>)
    %cast = memref.cast %subview : memref<2x2xi32, strided<[4, 1], offset: 2>> to memref<*xi32>
    %0 = memref.get_global @__constant_1xindex : memref<1xindex>
    %reshape = memref.reshape %cast(%0) : (memref<*xi32>, memref<1xindex>) -> memref<4xi32>
    %1 = memref.load %reshape[%c3] : memref<4xi32>
    %subview_0 = memref.subview %alloc[0, 0] [2, 2] [1, 1] : memref<2x4xi32> to memref<2x2xi32, strided<[4, 1]>>
    memref.copy %arg1, %subview_0 : memref<2x2xi32> to memref<2x2xi32, strided<[4, 1]>>
    return %1, %alloc : i32, memref<2x4xi32>
  }
}
