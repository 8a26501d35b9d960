// Under --lower, an ascending sort with its indices, written as b > a, of which the first two are kept.
// Right: the two smallest, 1 and 2, at 0 and 4.
func.func @entry(%x: tensor<5xf32>) -> (tensor<2xf32>, tensor<2xi32>) {
  %i = stablehlo.iota dim = 0 : tensor<5xi32>
  %s:2 = "stablehlo.sort"(%x, %i) <{dimension = 0 : i64}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %p: tensor<i32>, %q: tensor<i32>):
    %c = stablehlo.compare GT, %b, %a : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<5xf32>, tensor<5xi32>) -> (tensor<5xf32>, tensor<5xi32>)
  %v = stablehlo.slice %s#0 [0:2] : (tensor<5xf32>) -> tensor<2xf32>
  %j = stablehlo.slice %s#1 [0:2] : (tensor<5xi32>) -> tensor<2xi32>
  return %v, %j : tensor<2xf32>, tensor<2xi32>
}
