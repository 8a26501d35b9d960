// Puts a parallel loop innermost in products and convolutions, so that LLVM vectorizes them.
// Otherwise their arithmetic would hide every other cost. Each sum keeps its order.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%module: !op {transform.readonly}) {
    %product = transform.structured.match ops{["linalg.matmul"]} in %module : (!op) -> !op
    %product_loops = transform.structured.generalize %product : (!op) -> !op
    transform.structured.interchange %product_loops iterator_interchange = [0, 2, 1] : (!op) -> !op

    %batch = transform.structured.match ops{["linalg.batch_matmul"]} in %module : (!op) -> !op
    %batch_loops = transform.structured.generalize %batch : (!op) -> !op
    transform.structured.interchange %batch_loops iterator_interchange = [0, 1, 3, 2] : (!op) -> !op

    %convolution = transform.structured.match ops{["linalg.conv_2d_nchw_fchw"]} in %module : (!op) -> !op
    %convolution_loops = transform.structured.generalize %convolution : (!op) -> !op
    transform.structured.interchange %convolution_loops iterator_interchange = [0, 1, 4, 5, 6, 2, 3] : (!op) -> !op

    transform.yield
  }
}
