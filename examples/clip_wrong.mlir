// A wrong bufferization of clip.mlir: it clips in place, so the original is lost.
func.func @entry(%a: memref<4xf32>) -> (memref<4xf32>, memref<4xf32>) {
  %most = arith.constant 100.0 : f32
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%a : memref<4xf32>) {
  ^bb0(%x: f32):
    %m = arith.minimumf %x, %most : f32
    linalg.yield %m : f32
  }
  return %a, %a : memref<4xf32>, memref<4xf32>
}
