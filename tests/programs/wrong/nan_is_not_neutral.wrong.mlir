// A wrong output for nan_is_not_neutral.mlir.
func.func @entry(%x: f8E4M3FN) -> f8E4M3FN { return %x : f8E4M3FN }
