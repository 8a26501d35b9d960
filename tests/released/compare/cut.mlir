func.func @f(%a: tensor<4xi32>) {
