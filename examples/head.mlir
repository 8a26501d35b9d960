func.func @entry(%a: tensor<64xi32>, %v: i32, %i: index) -> (tensor<64xi32>, i32) {
  %head = tensor.extract_slice %a[0] [4] [1] : tensor<64xi32> to tensor<4xi32>
  %u = tensor.insert %v into %a[%i] : tensor<64xi32>
  %x = tensor.extract %head[%i] : tensor<4xi32>
  return %u, %x : tensor<64xi32>, i32
}
