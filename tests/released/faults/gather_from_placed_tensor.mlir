module {
  func.func @entry(%arg0: memref<2x2xi32>, %arg1: memref<2x2xi32>, %arg2: memref<4xindex>, %arg3: memref<4xindex>) -> (memref<4xi32>, memref<2x4xi32>) {
    %cst = arith.constant dense<2> : vector<4xindex>
    %cst_0 = arith.constant dense<0> : vector<4xi32>
    %cst_1 = arith.constant dense<true> : vector<4xi1>
    %0 = ub.poison : index
    %c0 = arith.constant 0 : index
    %alloc = memref.alloc() {alignment = 64 : i64} : memref<2x4xi32>
    %subview = memref.subview %alloc[0, 0] [2, 2] [1, 1] : memref<2x4xi32> to memref<2x2xi32, strided<[4, 1]>>
    linalg.add ins(%arg0, %arg0 : memref<2x2xi32>, memref<2x2xi32>) outs(%subview : memref<2x2xi32, strided<[4, 1]>>)
    %1 = vector.transfer_read %arg2[%c0], %0 {in_bounds = [true]} : memref<4xindex>, vector<4xindex>
    %2 = vector.transfer_read %arg3[%c0], %0 {in_bounds = [true]} : memref<4xindex>, vector<4xindex>
    %3 = arith.muli %1, %cst : vector<4xindex>
    %4 = arith.addi %2, %3 : vector<4xindex>
    %5 = vector.gather %subview[%c0, %c0] [%4], %cst_1, %cst_0 : memref<2x2xi32, strided<[4, 1]>>, vector<4xindex>, vector<4xi1>, vector<4xi32> into vector<4xi32>
    %alloc_2 = memref.alloc() {alignment = 64 : i64} : memref<4xi32>
    vector.transfer_write %5, %alloc_2[%c0] {in_bounds = [true]} : vector<4xi32>, memref<4xi32>
    %subview_3 = memref.subview %alloc[0, 2] [2, 2] [1, 1] : memref<2x4xi32> to memref<2x2xi32, strided<[4, 1], offset: 2>>
    memref.copy %arg1, %subview_3 : memref<2x2xi32> to memref<2x2xi32, strided<[4, 1], offset: 2>>
    return %alloc_2, %alloc : memref<4xi32>, memref<2x4xi32>
  }
}
