// gelu(x @ w1) @ w2 with x of [batch, token, width], under --lower --fuse.
// Right: --fuse is no slower than without.
module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x32x64xf32>, %arg1: tensor<64x256xf32>, %arg2: tensor<256x64xf32>) -> (tensor<1x32x64xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x32x64xf32>, tensor<64x256xf32>) -> tensor<1x32x256xf32>
    %1 = stablehlo.multiply %0, %0 : tensor<1x32x256xf32>
    %2 = stablehlo.multiply %1, %0 : tensor<1x32x256xf32>
    %cst = stablehlo.constant dense<4.471500e-02> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x32x256xf32>
    %4 = stablehlo.multiply %3, %2 : tensor<1x32x256xf32>
    %5 = stablehlo.add %0, %4 : tensor<1x32x256xf32>
    %cst_0 = stablehlo.constant dense<0.797884583> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<1x32x256xf32>
    %7 = stablehlo.multiply %6, %5 : tensor<1x32x256xf32>
    %8 = stablehlo.tanh %7 : tensor<1x32x256xf32>
    %cst_1 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %9 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<1x32x256xf32>
    %10 = stablehlo.add %9, %8 : tensor<1x32x256xf32>
    %cst_2 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %11 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<1x32x256xf32>
    %12 = stablehlo.multiply %11, %10 : tensor<1x32x256xf32>
    %13 = stablehlo.multiply %0, %12 : tensor<1x32x256xf32>
    %14 = stablehlo.dot_general %13, %arg2, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x32x256xf32>, tensor<256x64xf32>) -> tensor<1x32x64xf32>
    return %14 : tensor<1x32x64xf32>
  }
}
