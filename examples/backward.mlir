// Six layers forwards, and a backward pass that reads each layer's result again.
!T = tensor<1024xf32>
func.func @step(%x0: !T, %w: !T) -> !T {
  %e = tensor.empty() : !T
  %x1 = linalg.mul ins(%x0, %w : !T, !T) outs(%e : !T) -> !T
  %x2 = linalg.mul ins(%x1, %w : !T, !T) outs(%e : !T) -> !T
  %x3 = linalg.mul ins(%x2, %w : !T, !T) outs(%e : !T) -> !T
  %x4 = linalg.mul ins(%x3, %w : !T, !T) outs(%e : !T) -> !T
  %x5 = linalg.mul ins(%x4, %w : !T, !T) outs(%e : !T) -> !T
  %x6 = linalg.mul ins(%x5, %w : !T, !T) outs(%e : !T) -> !T
  %g5 = linalg.add ins(%x6, %x5 : !T, !T) outs(%e : !T) -> !T
  %g4 = linalg.add ins(%g5, %x4 : !T, !T) outs(%e : !T) -> !T
  %g3 = linalg.add ins(%g4, %x3 : !T, !T) outs(%e : !T) -> !T
  %g2 = linalg.add ins(%g3, %x2 : !T, !T) outs(%e : !T) -> !T
  %g1 = linalg.add ins(%g2, %x1 : !T, !T) outs(%e : !T) -> !T
  return %g1 : !T
}
