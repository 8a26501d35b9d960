#map = affine_map<(d0) -> (d0)>
module {
  func.func @entry(%arg0: memref<1xi32>) -> memref<3xi32> {
    %alloc = memref.alloc() {alignment = 64 : i64} : memref<3xi32>
    linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%alloc : memref<3xi32>) {
    ^bb0(%out: i32):
      %0 = linalg.index 0 : index
      %1 = arith.index_cast %0 : index to i32
      %c1_i32 = arith.constant 1 : i32
      %c100_i32 = arith.constant 100 : i32
      %2 = arith.subi %1, %c1_i32 : i32
      %3 = arith.divsi %c100_i32, %2 : i32
      linalg.yield %3 : i32
    }
    %subview = memref.subview %alloc[1] [1] [1] : memref<3xi32> to memref<1xi32, strided<[1], offset: 1>>
    memref.copy %arg0, %subview : memref<1xi32> to memref<1xi32, strided<[1], offset: 1>>
    return %alloc : memref<3xi32>
  }
}
