// No one visiting order suits both tensors. Four wide windows of %a are read after a write to it,
// so the write should go to a copy. Only four elements of %b are, so those should be copied.
func.func @entry(%a: tensor<64xi32>, %b: tensor<64xi32>, %v: i32, %i: index) -> (tensor<64xi32>, tensor<64xi32>, i32, tensor<4xi32>) {
  %w0 = tensor.extract_slice %a[0] [60] [1] : tensor<64xi32> to tensor<60xi32>
  %w1 = tensor.extract_slice %a[1] [60] [1] : tensor<64xi32> to tensor<60xi32>
  %w2 = tensor.extract_slice %a[2] [60] [1] : tensor<64xi32> to tensor<60xi32>
  %w3 = tensor.extract_slice %a[3] [60] [1] : tensor<64xi32> to tensor<60xi32>
  %head = tensor.extract_slice %b[0] [4] [1] : tensor<64xi32> to tensor<4xi32>
  %ua = tensor.insert %v into %a[%i] : tensor<64xi32>
  %ub = tensor.insert %v into %b[%i] : tensor<64xi32>
  %wx0 = tensor.extract %w0[%i] : tensor<60xi32>
  %wx1 = tensor.extract %w1[%i] : tensor<60xi32>
  %wx2 = tensor.extract %w2[%i] : tensor<60xi32>
  %wx3 = tensor.extract %w3[%i] : tensor<60xi32>
  %ws1 = arith.addi %wx0, %wx1 : i32
  %ws2 = arith.addi %ws1, %wx2 : i32
  %wsum = arith.addi %ws2, %wx3 : i32
  return %ua, %ub, %wsum, %head : tensor<64xi32>, tensor<64xi32>, i32, tensor<4xi32>
}
