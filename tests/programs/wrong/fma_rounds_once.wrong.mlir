// A wrong output for fma_rounds_once.mlir.
func.func @entry() -> f64 { %r = arith.constant 0.0 : f64
 return %r : f64 }
