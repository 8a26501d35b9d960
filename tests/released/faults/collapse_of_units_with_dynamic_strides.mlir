#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module {
  func.func @entry(%arg0: memref<?x?x?x?xi32>) -> memref<1x3x2xi32> {
    %subview = memref.subview %arg0[0, 0, 0, 0] [1, 3, 1, 2] [1, 1, 1, 1] : memref<?x?x?x?xi32> to memref<1x3x1x2xi32, strided<[?, ?, ?, 1]>>
    %subview_0 = memref.subview %subview[0, 0, 0, 0] [1, 3, 1, 2] [1, 1, 1, 1] : memref<1x3x1x2xi32, strided<[?, ?, ?, 1]>> to memref<1x3x2xi32, strided<[?, ?, 1]>>
    %alloc = memref.alloc() {alignment = 64 : i64} : memref<1x3x2xi32>
    linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%subview_0, %subview_0 : memref<1x3x2xi32, strided<[?, ?, 1]>>, memref<1x3x2xi32, strided<[?, ?, 1]>>) outs(%alloc : memref<1x3x2xi32>) {
    ^bb0(%in: i32, %in_1: i32, %out: i32):
      %0 = arith.addi %in, %in_1 : i32
      linalg.yield %0 : i32
    }
    return %alloc : memref<1x3x2xi32>
  }
}
