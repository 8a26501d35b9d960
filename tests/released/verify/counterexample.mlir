func.func @entry(%t: tensor<?x3xf32>, %z: tensor<2xcomplex<f32>>, %v: vector<2xi8>, %c: i1, %n: index) -> index {
  return %n : index
}
