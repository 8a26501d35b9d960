// Two layers with a wide tensor between them, of 256 KiB. The result takes 16 KiB.
!Narrow = tensor<256x16xf32>
!Wide = tensor<256x256xf32>
func.func @mlp(%x: !Narrow, %up: tensor<16x256xf32>, %down: tensor<256x16xf32>) -> !Narrow {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !Wide
  %z = linalg.fill ins(%zero : f32) outs(%e : !Wide) -> !Wide
  %h = linalg.matmul ins(%x, %up : !Narrow, tensor<16x256xf32>) outs(%z : !Wide) -> !Wide
  %a = linalg.tanh ins(%h : !Wide) outs(%e : !Wide) -> !Wide
  %o = tensor.empty() : !Narrow
  %s = linalg.fill ins(%zero : f32) outs(%o : !Narrow) -> !Narrow
  %y = linalg.matmul ins(%a, %down : !Wide, tensor<256x16xf32>) outs(%s : !Narrow) -> !Narrow
  return %y : !Narrow
}
